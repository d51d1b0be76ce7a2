// The inverse DCT, on one block in each lane. Part of simd/kernels.cpp.
//
// It gives the bits of libjpeg's accurate integer method. That method's butterflies are exact until
// each pass rounds, so they are multiplied out here into pairs of products.
#pragma once

#include "jpeg/values.h"

namespace stoker {
namespace {

inline Vec pair(int first, int second) { return splat32(int(uint32_t(second) << 16 | uint16_t(first))); }

// Four of a lane's eight columns. Each argument interleaves the two rows in its name. `Level` is added to the results.
template <int Shift, int Level>
inline void transform_half(Vec r04, Vec r26, Vec r13, Vec r57, Vec (&out)[8]) {
  const Vec rounding = splat32((2 * Level + 1) << (Shift - 1));
  const Vec sum = add_dot16(rounding, r04, pair(8192, 8192)), difference = add_dot16(rounding, r04, pair(8192, -8192));
  const Vec outer = dot16(r26, pair(10703, 4433)), inner = dot16(r26, pair(4433, -10704));
  const Vec even[4] = {add32(sum, outer), add32(difference, inner), sub32(difference, inner), sub32(sum, outer)};
  const Vec odd[4] = {
      add_dot16(dot16(r13, pair(11363, 9633)), r57, pair(6437, 2260)),
      add_dot16(dot16(r13, pair(9633, -2259)), r57, pair(-11362, -6436)),
      add_dot16(dot16(r13, pair(6437, -11362)), r57, pair(2261, 9633)),
      add_dot16(dot16(r13, pair(2260, -6436)), r57, pair(9633, -11363)),
  };
  for (int i = 0; i < 4; ++i) {
    out[i] = right32<Shift>(add32(even[i], odd[i]));
    out[7 - i] = right32<Shift>(sub32(even[i], odd[i]));
  }
}

// The pairs that `transform_half` takes. The first pass takes its columns in this order too, the first and third pair
// in one half and the others in the other, so that its results need only be moved in pairs.
constexpr int kPairs[4][2] = {{0, 4}, {2, 6}, {1, 3}, {5, 7}};

// For each argument of each half and each eighth of a block's zigzag order, the bytes that the one takes from the
// other.
struct Unzigzag {
  alignas(64) uint8_t choices[2][4][8][kBytes] = {};
  bool used[2][4][8] = {};

  constexpr Unzigzag() {
    for (int half = 0; half < 2; ++half) {
      for (int rows = 0; rows < 4; ++rows) {
        for (int byte = 0; byte < kBytes; ++byte) {
          const int k = zigzag(kPairs[rows][byte / 2 % 2], kPairs[half + byte / 8 % 2 * 2][byte / 4 % 2]);
          for (int part = 0; part < 8; ++part)
            choices[half][rows][part][byte] = part == k / 8 ? k % 8 * 2 + byte % 2 : 0x80;
          used[half][rows][k / 8] = true;
        }
      }
    }
  }
};
constexpr Unzigzag kUnzigzag;

// Down the columns. Each row that it gives holds the pairs of columns 04, 13, 26 and 57.
inline void first_pass(const int16_t* from, const Blocks& blocks, const int16_t* steps, Vec (&rows)[8]) {
  Vec parts[8], halves[2][8];
  STOKER_UNROLL for (int i = 0; i < 8; ++i) parts[i] =
      mul16(load_lanes(from + 8 * i, 2 * blocks.stride, 2 * blocks.pair_stride), repeat_lane(steps + 8 * i));
  Vec in[2][4];
  STOKER_UNROLL for (int n = 0; n < 8; ++n) {
    Vec& pairs = in[n / 4][n % 4] = splat32(0);
    STOKER_UNROLL for (int i = 0; i < 8; ++i) {
      if (kUnzigzag.used[n / 4][n % 4][i])
        pairs = bit_or(pairs, shuffle16(parts[i], load(kUnzigzag.choices[n / 4][n % 4][i])));
    }
  }
  STOKER_UNROLL for (int half = 0; half < 2; ++half)
      transform_half<11, 0>(in[half][0], in[half][1], in[half][2], in[half][3], halves[half]);
  STOKER_UNROLL for (int i = 0; i < 8; ++i) rows[i] = pack32(halves[0][i], halves[1][i]);
}

// Along four of those rows.
inline void second_pass(const Vec* rows, Rows to) {
  const Vec a = low32(rows[0], rows[1]), b = low32(rows[2], rows[3]);
  const Vec c = high32(rows[0], rows[1]), d = high32(rows[2], rows[3]);
  Vec columns[8];
  transform_half<18, 128>(low64(a, b), low64(c, d), high64(a, b), high64(c, d), columns);
  alignas(16) static constexpr uint8_t kByRows[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const auto square = [](const Vec* four) {
    return shuffle16(pack16_unsigned(pack32(four[0], four[1]), pack32(four[2], four[3])), repeat_lane(kByRows));
  };
  const Vec left = square(columns), right = square(columns + 4);
  store_halves(to[0], to[1], low32(left, right));
  store_halves(to[2], to[3], high32(left, right));
}

// One row of blocks to eight rows of pixels, leaving the coefficients zero. `steps` is the quantisation table, in
// zigzag order. False for values that no picture has, on which libjpeg's own versions disagree.
bool inverse_dct(const Blocks& row, const int16_t* steps, int count, Rows to) {
  // Both passes in one loop would be too long a chain for the processor to overlap it with the next.
  constexpr int kAtOnce = kBytes / 16, kRounds = 8;
  const Blocks blocks = row;
  Vec excess = splat32(0), between[kRounds][8];
  for (int first = 0; first < count; first += kRounds * kAtOnce) {
    int rounds = 0;
    for (int block = first; block < count && rounds < kRounds; block += kAtOnce, ++rounds) {
      int16_t* const from = blocks[block];
      first_pass(from, blocks, steps, between[rounds]);
      STOKER_UNROLL for (int i = 0; i < 8; ++i) excess = bit_or(excess, add16(between[rounds][i], splat16(1 << 14)));
      STOKER_UNROLL for (int lane = 0; lane < kAtOnce; ++lane) {
        int16_t* const used = from + lane / 2 * blocks.pair_stride + lane % 2 * blocks.stride;
        STOKER_UNROLL for (int k = 0; k < 64; k += kBytes / 2) store(used + k, splat32(0));
      }
    }
    for (int top = 0; top < 8; top += 4) {
      for (int round = 0; round < rounds; ++round)
        second_pass(between[round] + top, {to[top] + 8 * (first + round * kAtOnce), to.stride});
    }
  }
  int16_t seen[kBytes / 2], all = 0;
  store(seen, excess);
  for (const int16_t value : seen) all |= value;
  return all >= 0;
}

}  // namespace
}  // namespace stoker
