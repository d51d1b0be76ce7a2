// libFuzzer's target: any bytes, through the parser, the decoder and the resampler.
//
// The input's last bytes choose the geometry. Beyond not crashing, every instruction set has to give
// the same verdict and the same pixels. Each run has fresh scratch memory of just the size it asks for,
// so that the address sanitizer sees any access past it.
//
// Each file then goes through an index: empty, filled, damaged, and holding an entry that is wrong but whose checksum
// is right. Only that last may change the outcome, and even it must not lead out of bounds.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "jpeg/decoder.h"

namespace stoker {
namespace {

constexpr uint64_t kPixelLimit = 1 << 20;

class Dice {
 public:
  explicit Dice(Bytes input) {
    for (const uint8_t byte : input.from(input.size - std::min<size_t>(input.size, 4))) state_ = state_ << 8 | byte;
  }
  int below(int bound) { return int(((state_ = state_ * 6364136223846793005u + 1442695040888963407u) >> 33) % bound); }

 private:
  uint64_t state_ = 0;
};

Axis any_axis(Dice& dice, int pixels) {
  Axis axis;
  axis.start = dice.below(2) ? dice.below(pixels) : 0;
  axis.length = pixels - axis.start - (dice.below(2) ? dice.below(pixels - axis.start) : 0);
  axis.size = dice.below(4) ? 1 + dice.below(80) : axis.length;
  axis.offset = dice.below(4) ? 0 : dice.below(axis.size);
  axis.extent = dice.below(4) ? axis.size - axis.offset : dice.below(axis.size - axis.offset + 1);
  axis.before = dice.below(4) ? 0 : dice.below(20);
  axis.total = std::max(1, axis.before + axis.extent + (dice.below(4) ? 0 : dice.below(20)));
  axis.mirror = dice.below(2);
  axis.flip = dice.below(2);
  return axis;
}

// An empty index, in files that have no names.
struct Trial {
  const int slots = nameless(0), entries = nameless(O_APPEND);
  Index index{slots, entries, {1, 2}, 1 << 24};
  std::vector<uint8_t> memory;

  static int nameless(int flags) {
    std::FILE* file = std::tmpfile();
    const int descriptor = dup(fileno(file));
    std::fclose(file);
    fcntl(descriptor, F_SETFL, flags);
    return descriptor;
  }

  static std::vector<uint8_t> content_of(int descriptor) {
    std::vector<uint8_t> bytes(lseek(descriptor, 0, SEEK_END));
    if (pread(descriptor, bytes.data(), bytes.size(), 0) < 0) std::abort();
    return bytes;
  }

  static void replace(int descriptor, const std::vector<uint8_t>& bytes) {
    if (ftruncate(descriptor, 0) || pwrite(descriptor, bytes.data(), bytes.size(), 0) < 0) std::abort();
  }
};

void damage(std::vector<uint8_t>& bytes, Dice& dice) {
  // Nearly all of a table of slots is zero.
  const auto used = std::find_if(bytes.begin(), bytes.end(), [](uint8_t byte) { return byte; });
  if (used == bytes.end()) return;
  for (int count = 1 + dice.below(dice.below(2) ? 2 : 40); count; --count)
    used[dice.below(int(bytes.end() - used))] ^= uint8_t(dice.below(2) ? 1 << dice.below(8) : dice.below(256));
  if (!dice.below(8)) bytes.resize(dice.below(int(bytes.size()) + 9));
}

// `render` gives the pixels, or none for an irregular stream.
template <class Render>
void through_an_index(Bytes input, Dice& dice, const std::vector<uint8_t>& expected, Render render) {
  const auto decoder = std::make_unique<Decoder>(*available_kernels()[0]);
  Trial trial;
  // The first sight may only note the file.
  for (int sight = 0; sight < 2; ++sight) {
    if (render(*decoder, &trial.index) != expected) std::abort();
  }
  const Bytes found = trial.index.find(input, trial.memory).found;
  std::vector<uint8_t> marks(found.begin(), found.end());
  if (marks.empty()) return;
  for (const Kernels* kernels : available_kernels()) {
    if (render(*std::make_unique<Decoder>(*kernels), &trial.index) != expected) std::abort();
  }

  Trial forged;
  damage(marks, dice);
  forged.index.add(forged.index.find(input, forged.memory), {marks.data(), marks.size()}, forged.memory);
  render(*decoder, &forged.index);
  // Whatever that left in the decoder's memory must not reach the next picture.
  if (render(*decoder, &trial.index) != expected) std::abort();

  const int file = dice.below(2) ? trial.slots : trial.entries;
  std::vector<uint8_t> bytes = Trial::content_of(file);
  damage(bytes, dice);
  Trial::replace(file, bytes);
  if (render(*decoder, &trial.index) != expected) std::abort();
}

void try_file(Bytes input) {
  const std::optional<Header> header = parse_header(input, kPixelLimit);
  if (!header) return;
  Dice dice(input);
  const Geometry geometry{any_axis(dice, header->upright_height()), any_axis(dice, header->upright_width())};
  const Filter filter = Filter(dice.below(3));
  const int reduction = dice.below(2) ? 1 : 1 << dice.below(4), channels = dice.below(4) ? 3 : 1;
  const bool channels_first = dice.below(2), floats = dice.below(2);
  const float tone[] = {0.5f, 0.25f, 2};

  const auto render = [&](Decoder& decoder, Index* index, const Kernels& kernels = * available_kernels()[0]) {
    std::vector<uint8_t> pixels(size_t(geometry.vertical.total) * geometry.horizontal.total * channels *
                                (floats ? 4 : 1));
    const Output output{pixels.data(), channels, channels_first, floats ? tone : nullptr, tone};
    Resampler resampler(kernels);
    Stopwatch clock;
    if (!decoder.render(*header, geometry, filter, reduction, output, resampler, clock, index)) pixels.clear();
    return pixels;
  };

  std::optional<std::vector<uint8_t>> first;
  for (const Kernels* kernels : available_kernels()) {
    const std::vector<uint8_t> pixels = render(*std::make_unique<Decoder>(*kernels), nullptr, *kernels);
    if (first && *first != pixels) std::abort();
    first = pixels;
  }
  if (Decoder::is_worth_marking(*header)) through_an_index(input, dice, *first, render);
}

}  // namespace
}  // namespace stoker

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stoker::try_file({data, size});
  return 0;
}
