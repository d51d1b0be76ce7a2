// Arithmetic in the forms that compilers vectorise. Part of kernels.cpp.
#pragma once

#include <cstdint>
#include <cstring>

#include "hints.h"

namespace stoker::augment {
namespace {

// How many pixels go through the stages of a loop together.
constexpr int kRun = 128;

template <class T>
inline T least(T a, T b) {
  return a < b ? a : b;
}

template <class T>
inline T most(T a, T b) {
  return a > b ? a : b;
}

// A NaN comes out as `low`.
template <class T>
inline T clamp(T value, T low, T high) {
  return least(most(value, low), high);
}

// Rounds down.
inline uint8_t level(float value) { return uint8_t(int(clamp(value, 0.f, 255.f))); }

// Rounds down to an integer type, whose range the value is within.
template <class T>
inline T narrowed(float value) {
  if constexpr (sizeof(T) == sizeof(float)) return value;
  return T(int(value));
}

inline float between(float from, float to, float share) { return from + (to - from) * share; }

inline int band(uint32_t pixel, int channel) { return int(pixel >> 8 * channel & 255); }

template <class T>
inline T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Writes the low `Depth` bytes of each word. A whole word is quicker than three bytes, and the next overwrites the
// excess.
template <int Depth>
inline void store_words(const uint32_t* __restrict words, int count, uint8_t* __restrict to) {
  STOKER_UNROLL
  for (int i = 0; i < count - 1; ++i) std::memcpy(to + i * Depth, words + i, Depth == 3 ? 4 : Depth);
  std::memcpy(to + (count - 1) * Depth, words + count - 1, Depth);
}

}  // namespace
}  // namespace stoker::augment
