// A symmetric blur of uint8, uint16 or float32 pixels, down and then across. Part of kernels.cpp;
// stoker/kernels/blur.py is its twin.
#pragma once

#include "kernels.h"
#include "numbers.h"

namespace stoker::augment {
namespace {

// Past its ends, abcd goes on as dcb|abcd|cba.
inline int mirrored(int index, int length) {
  if (index >= 0 && index < length) return index;
  const int period = most(2 * length - 2, 1);
  index = (index % period + period) % period;
  return index < length ? index : period - index;
}

// The middle and the nearest `Pairs` pairs of lines, in one pass. `line` gives the one at a distance.
template <int Pairs, class Line>
void start_sums(Line line, const float* weights, size_t count, float* __restrict sums) {
  const auto *middle = line(0), *a = line(-(Pairs > 0)), *b = line(Pairs > 0);
  const auto *c = line(-2 * (Pairs > 1)), *d = line(2 * (Pairs > 1));
  const float own = weights[0], first = weights[Pairs > 0], second = weights[2 * (Pairs > 1)];
  for (size_t i = 0; i < count; ++i) {
    float sum = float(middle[i]) * own;
    if (Pairs > 0) sum += float(a[i] + b[i]) * first;
    if (Pairs > 1) sum += float(c[i] + d[i]) * second;
    sums[i] = sum;
  }
}

template <class T>
void add_pair(const T* __restrict a, const T* __restrict b, float weight, size_t count, float* __restrict sums) {
  for (size_t i = 0; i < count; ++i) sums[i] += float(a[i] + b[i]) * weight;
}

template <class Line>
void weigh(Line line, Span<const float> weights, size_t count, float* sums) {
  (weights.size > 2   ? start_sums<2, Line>
   : weights.size > 1 ? start_sums<1, Line>
                      : start_sums<0, Line>)(line, weights.data, count, sums);
  for (int tap = 3; tap < int(weights.size); ++tap) add_pair(line(-tap), line(tap), weights[tap], count, sums);
}

template <class T>
void round_sums(const float* __restrict sums, size_t count, T* __restrict to) {
  for (size_t i = 0; i < count; ++i) to[i] = T(least(int(sums[i] + 0.5f), int(T(-1))));
}

template <class T>
void blur_as(In from, Span<const float> down, Span<const float> across, float* rows, Out to) {
  const size_t count = from.stride() / sizeof(T);
  const ptrdiff_t depth = from.depth / sizeof(T);
  const int reach = int(across.size) - 1;
  float *sums = rows, *row = rows + count + reach * depth;
  for (int y = 0; y < from.height; ++y) {
    weigh([&](int tap) { return reinterpret_cast<const T*>(from[mirrored(y + tap, from.height)]); }, down, count, row);
    for (int tap = 1; tap <= reach; ++tap) {
      const int last = from.width - 1 + tap;
      const float *left = row + mirrored(-tap, from.width) * depth, *right = row + mirrored(last, from.width) * depth;
      for (int channel = 0; channel < depth; ++channel) {
        row[channel - tap * depth] = left[channel];
        row[channel + last * depth] = right[channel];
      }
    }
    T* result = reinterpret_cast<T*>(to[y]);
    if constexpr (sizeof(T) == sizeof(float)) sums = result;
    weigh([&](int tap) { return row + tap * depth; }, across, count, sums);
    if constexpr (sizeof(T) < sizeof(float)) round_sums(sums, count, result);
  }
}

void blur(In from, int bytes, Span<const float> down, Span<const float> across, float* rows, Out to) {
  (bytes == 1 ? blur_as<uint8_t> : bytes == 2 ? blur_as<uint16_t> : blur_as<float>)(from, down, across, rows, to);
}

}  // namespace
}  // namespace stoker::augment
