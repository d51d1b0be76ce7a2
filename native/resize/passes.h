// The two passes of a resize. Part of simd/kernels.cpp.
//
// A weight has 22 bits and the multiplier takes 16, so its high bits and its low 8 are summed apart.
#pragma once

#include "resize/taps.h"

namespace stoker {
namespace {

inline Vec half() { return splat32(1 << (kWeightBits - 1)); }

inline Vec to_levels(Vec a, Vec b, Vec c, Vec d) {
  return pack16_unsigned(pack32(right32<kWeightBits>(a), right32<kWeightBits>(b)),
                         pack32(right32<kWeightBits>(c), right32<kWeightBits>(d)));
}

template <int Count>
struct Vecs {
  Vec of[Count];
};

// Walks a RowFilter's stream for `Count` rows at once, which share the loads of its weights. `Steps` is 0 when it is
// known only at run time. With `OneWindow`, all the steps pick from the same load of pixels.
template <int Count, int Split, int Steps, bool OneWindow>
struct RowSums {
  Rows rows;
  const int32_t* starts;
  const uint8_t* vectors;
  int steps;

  // Each row's next vector of whole outputs, folded together from `Vectors` vectors of slots.
  template <int Vectors = Split>
  STOKER_INLINE Vecs<Count> next() {
    Vecs<Count> sums;
    if constexpr (Vectors > 1) {
      const Vecs<Count> first = next<Vectors / 2>(), second = next<Vectors / 2>();
      for (int i = 0; i < Count; ++i) sums.of[i] = fold32(first.of[i], second.of[i]);
    } else {
      Vec choice = load(vectors), high[Count];
      for (int i = 0; i < Count; ++i) {
        const Vec pixels = pick(rows[i], starts, choice);
        high[i] = dot16(pixels, load(vectors + kBytes));
        sums.of[i] = add_dot16(splat32((1 << (kWeightBits - 1)) / Split), pixels, load(vectors + 2 * kBytes));
      }
      vectors += 3 * kBytes;
      for (int step = 1; step < (Steps ? Steps : steps); ++step, vectors += 2 * kBytes) {
        if (OneWindow) choice = add16(choice, splat16(2 * Split));
        for (int i = 0; i < Count; ++i) {
          const Vec pixels = pick(rows[i] + (OneWindow ? 0 : 2 * Split * step), starts, choice);
          high[i] = add_dot16(high[i], pixels, load(vectors));
          sums.of[i] = add_dot16(sums.of[i], pixels, load(vectors + kBytes));
        }
      }
      starts += kBytes / kWindow;
      for (int i = 0; i < Count; ++i) sums.of[i] = add32(left32<8>(high[i]), sums.of[i]);
    }
    return sums;
  }

  // Two of those, as 16-bit levels.
  STOKER_INLINE Vecs<Count> next_levels() {
    Vecs<Count> a = next();
    const Vecs<Count> b = next();
    for (int i = 0; i < Count; ++i) a.of[i] = pack32(right32<kWeightBits>(a.of[i]), right32<kWeightBits>(b.of[i]));
    return a;
  }
};

template <int Split, int Steps, bool OneWindow, int Count = (Split > 2 ? 1 : 3)>
void filter_rows_as(const RowFilter filter, Rows from, Rows to, int rows) {
  int row = 0;
  for (; row + Count <= rows; row += Count) {
    RowSums<Count, Split, Steps, OneWindow> sums{from.from(row), filter.starts, filter.vectors, filter.steps};
    for (int x = 0; x < filter.outputs; x += kBytes) {
      const Vecs<Count> a = sums.next_levels(), b = sums.next_levels();
      for (int i = 0; i < Count; ++i) store(to[row + i] + x, in_order(pack16_unsigned(a.of[i], b.of[i])));
    }
  }
  if (Count > 1 && row < rows)
    filter_rows_as<Split, Steps, OneWindow, 1>(filter, from.from(row), to.from(row), rows - row);
}

// The horizontal pass.
void filter_rows(const RowFilter& filter, Rows from, Rows to, int rows) {
  constexpr decltype(&filter_rows_as<1, 0, true>) kBySteps[] = {filter_rows_as<1, 0, true>, filter_rows_as<1, 1, true>,
                                                                filter_rows_as<1, 2, true>, filter_rows_as<1, 3, true>};
  if (filter.split == 1 && filter.one_window)
    return kBySteps[filter.steps < 4 ? filter.steps : 0](filter, from, to, rows);
  if (filter.split == 1) return filter_rows_as<1, 0, false>(filter, from, to, rows);
  if (filter.split == 2) return filter_rows_as<2, 0, false>(filter, from, to, rows);
  if (filter.split == 4) return filter_rows_as<4, 0, false>(filter, from, to, rows);
  if constexpr (kWindow > 16)
    (filter.split == 8 ? filter_rows_as<8, 0, false> : filter_rows_as<16, 0, false>)(filter, from, to, rows);
}

struct WeightPair {
  Vec high, low;

  WeightPair() = default;
  WeightPair(Span<const int32_t> weights, size_t tap) {
    const int32_t first = weights[tap], second = tap + 1 < weights.size ? weights[tap + 1] : 0;
    high = splat32(int(uint32_t(second >> 8) << 16 | uint16_t(first >> 8)));
    low = splat32((second & 255) << 16 | (first & 255));
  }
};

template <int Pairs>
void blend_rows_as(Rows from, Span<const int32_t> weights, Span<uint8_t> to) {
  WeightPair fixed[Pairs + 1];
  for (int pair = 0; pair < Pairs; ++pair) fixed[pair] = WeightPair(weights, 2 * pair);
  const Vec zero = splat32(0);
  for (size_t x = 0; x < to.size; x += kBytes) {
    Vec high[4] = {zero, zero, zero, zero}, low[4] = {half(), half(), half(), half()};
    for (size_t tap = 0; tap < (Pairs ? 2 * Pairs : weights.size); tap += 2) {
      const WeightPair pair = Pairs ? fixed[tap / 2] : WeightPair(weights, tap);
      const Vec above = load(from[tap] + x), below = load(from[tap + (tap + 1 < weights.size)] + x);
      const Vec left = low8(above, below), right = high8(above, below);
      const Vec pixels[4] = {low8(left, zero), high8(left, zero), low8(right, zero), high8(right, zero)};
      for (int i = 0; i < 4; ++i) {
        high[i] = add_dot16(high[i], pixels[i], pair.high);
        low[i] = add_dot16(low[i], pixels[i], pair.low);
      }
    }
    for (int i = 0; i < 4; ++i) low[i] = add32(left32<8>(high[i]), low[i]);
    store(to.data + x, to_levels(low[0], low[1], low[2], low[3]));
  }
}

// The vertical pass, for one output row.
void blend_rows(Rows from, Span<const int32_t> weights, Span<uint8_t> to) {
  const size_t pairs = (weights.size + 1) / 2;
  (pairs == 1   ? blend_rows_as<1>
   : pairs == 2 ? blend_rows_as<2>
   : pairs == 3 ? blend_rows_as<3>
                : blend_rows_as<0>)(from, weights, to);
}

}  // namespace
}  // namespace stoker
