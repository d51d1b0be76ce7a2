#include "jpeg/stream.h"

namespace stoker {

bool Stream::load(const Kernels& kernels, const Header& header) {
  constexpr int kFirstRestart = 0xD0, kEndOfImage = 0xD9;
  if (header.scan.size > kLongest) return false;
  const size_t expected = header.restart_interval ? (header.mcus() - 1) / header.restart_interval + 1 : 1;
  uint8_t* const begin = bytes_.reserve(header.scan.size + kPadding);
  uint8_t* to = begin;
  edges_.assign(1, 0);
  for (Bytes rest = header.scan; rest.size >= 2;) {
    rest = kernels.unstuff(rest, to);
    const void* found = std::memchr(rest.data, 0xFF, rest.size - 1);
    if (!found) return false;
    const size_t plain = static_cast<const uint8_t*>(found) - rest.data;
    std::memcpy(to, rest.data, plain + 1);
    const int marker = rest[plain + 1];
    to += plain + (marker == 0);
    rest = rest.from(plain + 2);
    if (marker == 0) continue;
    edges_.push_back(uint32_t(to - begin) * 8);
    if (intervals() == expected) {
      std::memset(to, 0, kPadding);
      return marker == kEndOfImage;
    }
    if (marker != kFirstRestart + int((intervals() - 1) % 8)) return false;
  }
  return false;
}

}  // namespace stoker
