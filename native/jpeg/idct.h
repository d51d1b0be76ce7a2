// The inverse DCT, on one block in each lane. Part of simd/kernels.cpp.
//
// It gives the bits of libjpeg's accurate integer method. That method's butterflies are exact until
// each pass rounds, so they are multiplied out here into pairs of products.
#pragma once

#include "jpeg/values.h"

namespace stoker {
namespace {

inline Vec pair(int first, int second) { return splat32(int(uint32_t(second) << 16 | uint16_t(first))); }

// Four of a lane's eight columns. Each argument interleaves the two rows in its name.
template <int Shift>
inline void transform_half(Vec r04, Vec r26, Vec r13, Vec r57, Vec (&out)[8]) {
  const Vec rounding = splat32(1 << (Shift - 1));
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

template <int Shift>
inline void transform(Vec (&r)[8]) {
  Vec left[8], right[8];
  transform_half<Shift>(low16(r[0], r[4]), low16(r[2], r[6]), low16(r[1], r[3]), low16(r[5], r[7]), left);
  transform_half<Shift>(high16(r[0], r[4]), high16(r[2], r[6]), high16(r[1], r[3]), high16(r[5], r[7]), right);
  for (int i = 0; i < 8; ++i) r[i] = pack32(left[i], right[i]);
}

inline void transpose(Vec (&r)[8]) {
  Vec twos[8], fours[8];
  for (int i = 0; i < 8; i += 2) twos[i] = low16(r[i], r[i + 1]), twos[i + 1] = high16(r[i], r[i + 1]);
  for (int i = 0; i < 4; ++i) {
    const int from = i / 2 * 4 + i % 2;
    fours[2 * i] = low32(twos[from], twos[from + 2]), fours[2 * i + 1] = high32(twos[from], twos[from + 2]);
  }
  for (int i = 0; i < 4; ++i) r[2 * i] = low64(fours[i], fours[i + 4]), r[2 * i + 1] = high64(fours[i], fours[i + 4]);
}

// For each row of a block and each eighth of its zigzag order, the bytes that the one takes from the other.
struct Unzigzag {
  alignas(16) uint8_t choices[8][8][16] = {};
  bool used[8][8] = {};

  constexpr Unzigzag() {
    for (int row = 0; row < 8; ++row) {
      for (int byte = 0; byte < 16; ++byte) {
        const int k = zigzag(row, byte / 2);
        for (int part = 0; part < 8; ++part) choices[row][part][byte] = part == k / 8 ? k % 8 * 2 + byte % 2 : 0x80;
        used[row][k / 8] = true;
      }
    }
  }
};
constexpr Unzigzag kUnzigzag;

inline void load_rows(const int16_t* from, const Blocks& blocks, const int16_t* steps, Vec (&rows)[8]) {
  Vec parts[8];
  STOKER_UNROLL for (int i = 0; i < 8; ++i) parts[i] =
      mul16(load_lanes(from + 8 * i, 2 * blocks.stride, 2 * blocks.pair_stride), repeat_lane(steps + 8 * i));
  STOKER_UNROLL for (int row = 0; row < 8; ++row) {
    rows[row] = splat32(0);
    STOKER_UNROLL for (int i = 0; i < 8; ++i) {
      if (kUnzigzag.used[row][i])
        rows[row] = bit_or(rows[row], shuffle16(parts[i], repeat_lane(kUnzigzag.choices[row][i])));
    }
  }
}

inline void store_columns(const Vec (&columns)[8], Rows to) {
  Vec bytes[4];
  for (int i = 0; i < 4; ++i) bytes[i] = add8(pack16(columns[i], columns[i + 4]), splat16(0x8080));
  const Vec c01 = low8(bytes[0], bytes[1]), c45 = high8(bytes[0], bytes[1]);
  const Vec c23 = low8(bytes[2], bytes[3]), c67 = high8(bytes[2], bytes[3]);
  const Vec left[2] = {low16(c01, c23), high16(c01, c23)}, right[2] = {low16(c45, c67), high16(c45, c67)};
  for (int i = 0; i < 2; ++i) {
    store_halves(to[4 * i], to[4 * i + 1], low32(left[i], right[i]));
    store_halves(to[4 * i + 2], to[4 * i + 3], high32(left[i], right[i]));
  }
}

// One row of blocks to eight rows of pixels. `steps` is the quantisation
// table, in zigzag order. False for values that no picture has, on which libjpeg's own versions disagree.
bool inverse_dct(const Blocks& row, const int16_t* steps, int count, Rows to) {
  const Blocks blocks = row;
  Vec excess = splat32(0);
  for (int block = 0; block < count; block += kBytes / 16) {
    int16_t* from = blocks[block];
    Vec r[8];
    load_rows(from, blocks, steps, r);
    for (int lane = 0; blocks.clears && lane < kBytes / 16; ++lane) {
      for (int k = 0; k < 64; k += kBytes / 2)
        store(from + lane / 2 * blocks.pair_stride + lane % 2 * blocks.stride + k, splat32(0));
    }
    transform<11>(r);
    for (int i = 0; i < 8; ++i) excess = bit_or(excess, add16(r[i], splat16(1 << 14)));
    transpose(r);
    transform<18>(r);
    store_columns(r, {to.data + 8 * block, to.stride});
  }
  int16_t seen[kBytes / 2], all = 0;
  store(seen, excess);
  for (const int16_t value : seen) all |= value;
  return all >= 0;
}

}  // namespace
}  // namespace stoker
