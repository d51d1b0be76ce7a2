// A scan's bits, without their byte stuffing and restart markers.
#pragma once

#include <vector>

#include "jpeg/header.h"
#include "simd/kernels.h"

namespace stoker {

class Stream {
 public:
  // Zeros after the end, which lanes that overrun may read.
  static constexpr size_t kPadding = 1024;
  // Bit positions have 32 bits.
  static constexpr size_t kLongest = size_t(1) << 28;

  // False unless the restart markers are all there in order, and the end marker follows. This reads the
  // whole file, so one that is cut short fails whichever part of it is wanted.
  bool load(const Kernels& kernels, const Header& header);

  const uint8_t* data() const { return bytes_.data(); }
  const uint8_t* end() const { return data() + edges_.back() / 8; }
  size_t intervals() const { return edges_.size() - 1; }
  // The bit at which an interval begins, and so the one before it ends.
  uint32_t edge(size_t interval) const { return edges_[interval]; }

 private:
  Scratch<uint8_t> bytes_;
  std::vector<uint32_t> edges_;
};

// At least 57 bits from this position on, the first of them at the top.
static inline uint64_t peek(const uint8_t* stream, uint32_t position) {
  const uint8_t* b = stream + (position >> 3);
  const uint64_t bits = uint64_t(b[0]) << 56 | uint64_t(b[1]) << 48 | uint64_t(b[2]) << 40 | uint64_t(b[3]) << 32 |
                        uint64_t(b[4]) << 24 | uint64_t(b[5]) << 16 | uint64_t(b[6]) << 8 | uint64_t(b[7]);
  return bits << (position & 7);
}

}  // namespace stoker
