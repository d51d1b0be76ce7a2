// Arithmetic in the forms that compilers vectorise. Part of kernels.cpp.
#pragma once

#include <cstdint>
#include <cstring>

namespace stoker::augment {
namespace {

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

inline float between(float from, float to, float share) { return from + (to - from) * share; }

// Pillow keeps RGB in four bytes, of which the last is padding.
constexpr uint32_t kPadding = 0xFF000000;

inline int band(uint32_t pixel, int channel) { return int(pixel >> 8 * channel & 255); }

template <class T>
inline T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

}  // namespace
}  // namespace stoker::augment
