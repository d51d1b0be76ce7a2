// The lookup table that turns a block's bits into coefficients, up to two symbols at a time.
#pragma once

#include "jpeg/codes.h"

namespace stoker {

constexpr int kReadingLanes = 4;

// A lane that reads a block is one 64-bit number:
//
//   bits 0-23   its position in the stream
//   bits 24-31  the next coefficient, in zigzag order; 64 or more once the block is done
//   bits 32-63  which block it is
//
// So bits 24 and up index an array with 256 places a block. Those past the 64th are never read.
namespace job {
constexpr int kPlaceShift = 24, kBlockShift = 32;
constexpr uint32_t kPositionMask = (1 << kPlaceShift) - 1, kDone = 64 << kPlaceShift;
}  // namespace job
constexpr int kBlockPlaces = 256;

struct Symbol {
  // What to add to the lane: the bits that it takes, and how far it moves within the block.
  uint32_t step;
  int16_t value;
};

struct ValueTable {
  void build(const Codes& codes, Bytes stored);
  Symbol slowly(uint64_t bits) const;

  // Zero where the lookup does not hold the first symbol's code and sign; then `slowly` decodes it.
  uint32_t step[kLookups];
  // Added to all the bits that the step takes, it gives the last symbol's value.
  int16_t bias[kLookups];
  // Where the step takes two symbols, the next two coefficients, which hold the first.
  int16_t leading[kLookups][2];
  // For each length, the first code after those of that length, and what gives a code's index in `symbols`.
  int32_t limit[17], offset[17];
  uint8_t symbols[256];
};

// One component's blocks in some MCUs: `own` of every `all`.
struct DcRun {
  uint32_t* starts;
  int16_t* values;
  int mcus, own, all;
};

// Where the coefficients of a row of blocks are, each block's in zigzag order.
struct Blocks {
  int16_t* first;
  // In coefficients: from an even block to the next block, and to the next even one.
  int stride, pair_stride;

  STOKER_INLINE int16_t* operator[](size_t block) const { return first + block / 2 * pair_stride + block % 2 * stride; }
};

// T.81 figure A.6: each coefficient's place in the order of the stream, which walks the diagonals.
static constexpr int zigzag(int row, int column) {
  const int diagonal = row + column, along = diagonal % 2 ? row : column;
  if (diagonal < 8) return diagonal * (diagonal + 1) / 2 + along;
  return 64 - (15 - diagonal) * (16 - diagonal) / 2 + along - (diagonal - 7);
}

}  // namespace stoker
