// libFuzzer's target: any scanlines, in any box, give what the bytewise twin gives for the whole picture.
#include <cstdlib>
#include <random>
#include <vector>

#include "png/unfilter.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace stoker;
  constexpr size_t kChoices = 6;
  if (size < kChoices) return 0;
  const int pixel_bytes = 1 + data[0] % 4;
  const size_t stride = 2 + data[1], height = (size - kChoices) / stride;
  const size_t top = data[2] % (height + 1), bottom = height - data[3] % (height + 1);
  const size_t bytes = stride - 1 - data[4] % stride;
  // Each is just as large as the picture, so that the sanitizer sees any step outside.
  std::vector<uint8_t> ours(data + kChoices, data + kChoices + height * stride);
  for (size_t row = 0; row < height && data[5] % 8; ++row) ours[row * stride] %= 5;
  std::vector<uint8_t> twin = ours;

  const bool known = unfilter({ours.data(), height, stride, pixel_bytes}, top, bottom, bytes);
  if (known != unfilter_bytewise({twin.data(), height, stride, pixel_bytes}, 0, height, stride - 1)) std::abort();
  for (size_t row = top; row < bottom && known; ++row) {
    if (std::memcmp(&ours[row * stride + 1], &twin[row * stride + 1], bytes)) std::abort();
  }
  return 0;
}

#ifdef STOKER_WITHOUT_FUZZER
// For another processor, under an emulator.
int main() {
  std::mt19937 random(1);
  for (int run = 0; run < 2000; ++run) {
    std::vector<uint8_t> input(random() % 12000);
    for (uint8_t& byte : input) byte = random();
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
#endif
