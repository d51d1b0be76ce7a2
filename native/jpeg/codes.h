// A Huffman table's codes, in order.
#pragma once

#include "spans.h"

namespace stoker {

constexpr int kLookupBits = 11;
constexpr int kLookups = 1 << kLookupBits;
constexpr int kStepsPerPeek = 3;

// Codes longer than a lookup are the last in the code space, so in practice they begin with five ones.
// Any that does not is a fault, which sends the file to Pillow.
constexpr int kLongPrefix = 16 - kLookupBits;

struct Code {
  uint32_t bits;
  int length;
  // How many bits of value follow, and how many coefficients it moves on; 0 ends the block.
  int size, advance;
  bool valid;
};

inline Code code_of(uint32_t bits, int length, int symbol, bool is_dc) {
  const int size = symbol & 15, run = symbol >> 4;
  if (is_dc) return {bits, length, size, 1, size <= 11};
  return {bits, length, size, symbol ? run + 1 : 0, size ? size <= 10 : run == 0 || run == 15};
}

// T.81 F.2.2.1: a value whose first bit is 0 is negative.
inline int16_t value_of(int bits, int size) { return int16_t(2 * bits >> size ? bits : bits + 1 - (1 << size)); }

struct Codes {
  Code codes[256];
  int count = 0;
  bool is_dc;

  // `stored` is 16 counts and then the symbols, already checked.
  Codes(Bytes stored, bool dc) : is_dc(dc) {
    uint32_t bits = 0;
    for (int length = 1; length <= 16; ++length, bits *= 2) {
      for (int i = 0; i < stored[length - 1]; ++i, ++count)
        codes[count] = code_of(bits++, length, stored[16 + count], dc);
    }
  }
  const Code* begin() const { return codes; }
  const Code* end() const { return codes + count; }
};

}  // namespace stoker
