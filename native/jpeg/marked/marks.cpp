#include "jpeg/marked/marks.h"

#include "jpeg/stream.h"

namespace stoker {
namespace {

// A mark takes about six bytes, so marks take at most a sixtieth of what their file does.
constexpr size_t kFileBytesPerMark = 360;
// Within that, a row has this many, or more if they would lie further apart than this.
constexpr size_t kPerRow = 8, kWidestSpacing = 16;

uint8_t width_of(uint32_t number) {
  uint8_t width = 1;
  while (number >>= 1) ++width;
  return width;
}

}  // namespace

int Marks::spacing(const Header& header) {
  const size_t most = std::max(kPerRow, (header.mcus_across() - 1) / kWidestSpacing + 1);
  const size_t marks = std::clamp<size_t>(header.scan.size / kFileBytesPerMark / header.mcus_down(), 1, most);
  return (header.mcus_across() - 1) / int(marks) + 1;
}

void Marks::pack(const Header& header, Span<const Mark> marks, std::vector<uint8_t>& packed) {
  Head head{{}, {width_of(marks[marks.size - 1].position)}};
  for (int c = 0; c < header.channels; ++c) {
    int16_t least = INT16_MAX, most = INT16_MIN;
    for (const Mark& mark : marks)
      least = std::min(least, mark.predictions[c]), most = std::max(most, mark.predictions[c]);
    head.least[c] = least, head.widths[1 + c] = width_of(most - least);
  }
  packed.assign(head.packed_size(marks.size), 0);
  std::memcpy(packed.data(), &head, sizeof head);
  uint8_t* to = packed.data() + sizeof head;
  uint64_t held = 0;
  int count = 0;
  const auto put = [&](uint32_t number, int width) {
    held = held << width | number, count += width;
    if (count < 32) return;
    const uint32_t word = uint32_t(held >> (count -= 32));
    to[0] = uint8_t(word >> 24), to[1] = uint8_t(word >> 16), to[2] = uint8_t(word >> 8), to[3] = uint8_t(word);
    to += 4;
  };
  for (const Mark& mark : marks) {
    put(mark.position, head.widths[0]);
    for (int c = 0; c < header.channels; ++c) put(mark.predictions[c] - head.least[c], head.widths[1 + c]);
  }
  put(0, 31);
}

bool Marks::open(const Header& header, Bytes packed) {
  if (packed.size < sizeof head_) return false;
  std::memcpy(&head_, packed.data, sizeof head_);
  numbers_ = packed.data + sizeof head_;
  spacing_ = spacing(header), per_row_ = per_row(header);
  return *std::max_element(head_.widths, head_.widths + 4) <= 32 && packed.size == head_.packed_size(count(header));
}

Mark Marks::at(int row, int column) const {
  uint32_t bit = uint32_t(row * per_row_ + column / spacing_) * head_.bits();
  const auto take = [&](int width) {
    const uint64_t bits = peek(numbers_, bit);
    bit += width;
    return uint32_t(bits >> 32 >> (32 - width));
  };
  Mark mark{take(head_.widths[0]), {}};
  for (int c = 0; c < 3; ++c) mark.predictions[c] = int16_t(head_.least[c] + take(head_.widths[1 + c]));
  return mark;
}

}  // namespace stoker
