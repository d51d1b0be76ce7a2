// The passes of a resize on float32 pixels. Part of simd/kernels.cpp.
#pragma once

#include "resize/floats.h"

namespace stoker {
namespace {

// `Lanes` neighbouring values in each of `Count` runs at once, so that their additions overlap. `Kept` are written.
template <int Count, int Lanes, int Kept = Lanes>
inline void weigh_floats(const float* __restrict from, size_t apart, size_t step, Span<const double> weights,
                         float* __restrict to, size_t to_apart) {
  double sums[Count][Lanes] = {};
  for (size_t tap = 0; tap < weights.size; ++tap, from += step) {
    const double weight = weights[tap];
    for (int i = 0; i < Count; ++i) {
      for (int lane = 0; lane < Lanes; ++lane) sums[i][lane] += from[i * apart + lane] * weight;
    }
  }
  for (int i = 0; i < Count; ++i) {
    for (int lane = 0; lane < Kept; ++lane) to[i * to_apart + lane] = float(sums[i][lane]);
  }
}

template <int Count>
void weigh_runs(const float* from, Runs shape, const FloatTaps& taps, float* to) {
  const size_t inner = shape.inner, run = shape.apart, step = shape.step, to_run = taps.size * inner;
  for (int x = 0; x < taps.size; ++x) {
    const Range range = taps.ranges[x];
    const Span<const double> own{taps.weights + x * taps.pitch, size_t(range.end - range.begin)};
    const float* source = from + range.begin * step;
    float* result = to + x * inner;
    if (inner == 3 && range.end < shape.length) {
      // A vector holds four, and the fourth is the next pixel's.
      weigh_floats<Count, 4, 3>(source, run, step, own, result, to_run);
      continue;
    }
    size_t i = 0;
    for (; Count == 1 && i + 32 <= inner; i += 32) weigh_floats<1, 32>(source + i, 0, step, own, result + i, 0);
    for (; i + 4 <= inner; i += 4) weigh_floats<Count, 4>(source + i, run, step, own, result + i, to_run);
    for (; i < inner; ++i) weigh_floats<Count, 1>(source + i, run, step, own, result + i, to_run);
  }
}

void filter_floats(const float* from, Runs shape, const FloatTaps& taps, float* to) {
  constexpr size_t kAtOnce = 8;
  for (size_t outer = 0; outer < shape.outer;) {
    const bool are_many = outer + kAtOnce <= shape.outer;
    (are_many ? weigh_runs<kAtOnce> : weigh_runs<1>)(from + outer * shape.apart, shape, taps,
                                                     to + outer * taps.size * shape.inner);
    outer += are_many ? kAtOnce : 1;
  }
}

}  // namespace
}  // namespace stoker
