// The arithmetic kernels as plain loops, for processors without a vector path. Part of simd/kernels.cpp.
//
// Each gives the bytes of its namesake in resize/passes.h, jpeg/idct.h or jpeg/colour.h.
#pragma once

#include "jpeg/values.h"
#include "resize/taps.h"

#define STOKER_PORTABLE

namespace stoker {
namespace {

constexpr char kInstructionSet[] = "portable";
// A "vector" is one slot of a RowFilter.
constexpr int kBytes = 4, kWindow = 4;

inline uint8_t level(int32_t value) { return uint8_t(std::clamp(value, 0, 255)); }

template <bool Stream>
inline void scale_to_floats(const uint8_t* __restrict from, const float* scale, const float* bias,
                            float* __restrict to) {
  for (int i = 0; i < 16; ++i) to[i] = float(from[i]) * scale[i] + bias[i];
}
void end_streaming() {}

void filter_rows(const RowFilter& filter, Rows from, Rows to, int rows) {
  const int steps = filter.steps;
  for (int row = 0; row < rows; ++row) {
    const int16_t* weights = reinterpret_cast<const int16_t*>(filter.vectors);
    for (int x = 0; x < filter.outputs; ++x) {
      const uint8_t* pixels = from[row] + filter.starts[x];
      int32_t sum = 1 << (kWeightBits - 1);
      weights += 2;
      for (int step = 0; step < steps; ++step, weights += 4, pixels += 2) {
        sum += pixels[0] * (weights[0] * 256 + weights[2]) + pixels[1] * (weights[1] * 256 + weights[3]);
      }
      to[row][x] = level(sum >> kWeightBits);
    }
  }
}

void blend_rows(Rows from, Span<const int32_t> weights, Span<uint8_t> to) {
  for (size_t x = 0; x < to.size; x += kSlack) {
    int32_t sums[kSlack];
    std::fill_n(sums, kSlack, 1 << (kWeightBits - 1));
    for (size_t tap = 0; tap < weights.size; ++tap) {
      for (size_t i = 0; i < kSlack; ++i) sums[i] += from[tap][x + i] * weights[tap];
    }
    for (size_t i = 0; i < kSlack; ++i) to[x + i] = level(sums[i] >> kWeightBits);
  }
}

// Stream::load does it all.
Bytes unstuff(Bytes from, uint8_t*& to) { return from; }

// Transforms the columns of `in`, and writes them as the rows of `out`.
template <int Shift>
inline void transform(const int16_t (&in)[8][8], int16_t (&out)[8][8]) {
  int32_t sums[8][8];
  for (int x = 0; x < 8; ++x) {
    const auto odd = [&](int a, int b, int c, int d) {
      return a * in[1][x] + b * in[3][x] + c * in[5][x] + d * in[7][x];
    };
    const int32_t sum = 8192 * in[0][x] + 8192 * in[4][x] + (1 << (Shift - 1)), difference = sum - 16384 * in[4][x];
    const int32_t outer = 10703 * in[2][x] + 4433 * in[6][x], inner = 4433 * in[2][x] - 10704 * in[6][x];
    const int32_t evens[4] = {sum + outer, difference + inner, difference - inner, sum - outer};
    const int32_t odds[4] = {odd(11363, 9633, 6437, 2260), odd(9633, -2259, -11362, -6436),
                             odd(6437, -11362, 2261, 9633), odd(2260, -6436, 9633, -11363)};
    STOKER_UNROLL for (int i = 0; i < 4; ++i) sums[i][x] = evens[i] + odds[i], sums[7 - i][x] = evens[i] - odds[i];
  }
  int16_t narrow[8][8];
  for (int i = 0; i < 8; ++i) {
    for (int x = 0; x < 8; ++x) narrow[i][x] = int16_t(std::clamp(sums[i][x] >> Shift, -32768, 32767));
  }
  for (int i = 0; i < 64; ++i) out[i / 8][i % 8] = narrow[i % 8][i / 8];
}

bool inverse_dct(const Blocks& blocks, const int16_t* steps, int count, Rows to) {
  int16_t excess = 0;
  for (int block = 0; block < count; ++block) {
    int16_t* const coefficients = blocks[block];
    int16_t scaled[64], first[8][8], second[8][8];
    for (int k = 0; k < 64; ++k) scaled[k] = int16_t(coefficients[k] * steps[k]);
    std::fill_n(coefficients, 64, 0);
    STOKER_UNROLL for (int row = 0; row < 8; ++row) {
      STOKER_UNROLL for (int x = 0; x < 8; ++x) first[row][x] = scaled[zigzag(row, x)];
    }
    transform<11>(first, second);
    for (const auto& row : second) {
      for (const int16_t value : row) excess |= int16_t(value + (1 << 14));
    }
    transform<18>(second, first);
    for (int row = 0; row < 8; ++row) {
      for (int x = 0; x < 8; ++x) to[row][8 * block + x] = level(first[row][x] + 128);
    }
  }
  return excess >= 0;
}

void upsample(const uint8_t* __restrict near, const uint8_t* __restrict far, int across, int down, bool lower,
              Span<uint8_t> to) {
  const auto column = [&](ptrdiff_t x) { return 3 * near[x] + far[x]; };
  for (size_t x = 0; across == 1 && x < to.size; ++x) to[x] = uint8_t((column(x) + 1 + lower) >> 2);
  for (ptrdiff_t x = 0; across == 2 && x < ptrdiff_t(to.size + 1) / 2; ++x) {
    to[2 * x] = uint8_t((3 * column(x) + column(x - 1) + (down == 2 ? 8 : 4)) >> 4);
    to[2 * x + 1] = uint8_t((3 * column(x) + column(x + 1) + (down == 2 ? 7 : 8)) >> 4);
  }
}

void shrink(Rows from, int across, int down, Span<uint8_t> to) {
  const int share = 32768 / (across * down);
  for (size_t x = 0; x < to.size; ++x) {
    int sum = 0;
    for (int row = 0; row < down; ++row) {
      for (int i = 0; i < across; ++i) sum += from[row][x * across + i];
    }
    to[x] = uint8_t((sum * share + 16384) >> 15);
  }
}

void to_rgb(const uint8_t* y, const uint8_t* cb, const uint8_t* cr, int width, Rows to) {
  for (int x = 0; x < width; ++x) to[0][x] = level(y[x] + ((91881 * (cr[x] - 128) + 32768) >> 16));
  for (int x = 0; x < width; ++x)
    to[1][x] = level(y[x] + ((-22554 * (cb[x] - 128) - 46802 * (cr[x] - 128) + 32768) >> 16));
  for (int x = 0; x < width; ++x) to[2][x] = level(y[x] + ((116130 * (cb[x] - 128) + 32768) >> 16));
}

}  // namespace
}  // namespace stoker
