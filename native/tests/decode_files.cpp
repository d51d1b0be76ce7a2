// Runs the decoder where Python cannot, such as under an emulator.
//
// Usage: decode_files KERNELS < requests > pixels. A request is a line: the filter's number, the
// reduction, 1 for normalised channels-first floats or 0 for RGB bytes, the 18 numbers of a geometry,
// and a path. Each is decoded thrice, at last from an index if it is large enough, and all have to agree.
#include <cstdio>
#include <iostream>
#include <string>

#include "files.h"
#include "jpeg/decoder.h"

int main(int count, char** arguments) {
  using namespace stoker;
  const Kernels* kernels = nullptr;
  for (const Kernels* candidate : available_kernels()) {
    if (count == 2 && std::string(arguments[1]) == candidate->name) kernels = candidate;
  }
  if (!kernels) return std::cerr << "name kernels that this processor runs\n", 2;

  const auto decoder = std::make_unique<Decoder>(*kernels);
  Resampler resampler(*kernels);
  Files files;
  Index index(fileno(std::tmpfile()), fileno(std::tmpfile()), {1, 2}, 1 << 30);
  const float scale[] = {0.017f, 0.018f, 0.019f}, bias[] = {-2.1f, -2.0f, -1.8f};
  for (int filter, reduction, floats; std::cin >> filter >> reduction >> floats;) {
    Geometry geometry;
    for (Axis* a : {&geometry.vertical, &geometry.horizontal}) {
      std::cin >> a->start >> a->length >> a->mirror >> a->size >> a->offset >> a->extent >> a->flip >> a->before >>
          a->total;
    }
    std::string path;
    std::getline(std::cin >> std::ws, path);
    files.reset(0);
    files.read(path.c_str());
    const std::optional<Header> header = parse_header(files[0], UINT64_MAX);
    const size_t values = size_t(3) * geometry.vertical.total * geometry.horizontal.total;
    std::vector<float> pixels(values);
    const Output output{pixels.data(), 3, floats == 1, floats ? scale : nullptr, bias};
    Stopwatch clock;
    const auto render = [&] {
      return decoder->render(*header, geometry, Filter(filter), reduction, output, resampler, clock, &index);
    };
    if (!header || !render()) return std::cerr << "declined " << path << "\n", 1;
    const std::vector<float> first = pixels;
    for (int again = 0; again < 2; ++again) {
      if (!render() || std::memcmp(first.data(), pixels.data(), values * sizeof(float)))
        return std::cerr << "the index changed " << path << "\n", 1;
    }
    std::cout.write(reinterpret_cast<const char*>(pixels.data()), values * (floats ? sizeof(float) : 1));
  }
  if (!decoder->marked) return std::cerr << "nothing was read from the index\n", 1;
}
