// Affine resampling. Part of kernels.cpp; stoker/kernels/warp.py is its twin.
//
// A row is made in runs, and a run in stages: where each pixel is read, fetching its taps, and blending
// them. Only the fetching is scalar, and it has no branches.
#pragma once

#include <math.h>

#include "kernels.h"
#include "numbers.h"

namespace stoker::augment {
namespace {

// Where a run's pixels are read: the byte offset of the tap at or before each, and how far past it they lie.
struct Run {
  alignas(64) uint32_t offsets[kRun];
  alignas(64) float across[kRun], down[kRun];
};

// The pixel that stands at `index`, which may be outside the picture.
inline int folded(int index, int length, Outside outside) {
  if (outside == Outside::kNearest) return clamp(index, 0, length - 1);
  const int period = outside == Outside::kReflect ? 2 * length : length;
  index = (index % period + period) % period;
  return index < length ? index : period - 1 - index;
}

In add_border(In from, const Warp& warp, uint8_t* memory) {
  const Out to{memory, from.height + 2 * kBorder, from.width + 2 * kBorder, from.depth};
  const size_t depth = from.depth, margin = kBorder * depth;
  const bool constant = warp.outside == Outside::kConstant;
  for (int x = 0; x < to.width && constant; ++x) std::memcpy(to[0] + x * depth, warp.fill, depth);
  for (int y = 0; y < from.height; ++y) std::memcpy(to[y + kBorder] + margin, from[y], from.stride());
  for (int step = 0; step < kBorder; ++step) {
    for (int side = 0; side < 2; ++side) {
      const int x = side ? from.width + step : -1 - step;
      const uint8_t* source = constant ? warp.fill : to[kBorder] + margin + folded(x, from.width, warp.outside) * depth;
      const size_t advance = constant ? 0 : to.stride();
      uint8_t* target = to[kBorder] + (x + kBorder) * depth;
      for (size_t byte = 0; byte < depth; ++byte) {
        for (int y = 0; y < from.height; ++y) target[y * to.stride() + byte] = source[y * advance + byte];
      }
    }
  }
  for (int step = 0; step < 2 * kBorder; ++step) {
    const int y = step < kBorder ? step - kBorder : from.height + step - kBorder;
    const int source = constant ? 0 : folded(y, from.height, warp.outside) + kBorder;
    std::memmove(to[y + kBorder], to[source], to.stride());
  }
  return {to.data, to.height, to.width, to.depth};
}

template <Outside Mode>
inline float position(float place, float length) {
  if (Mode == Outside::kReflect || Mode == Outside::kWrap) {
    const float period = Mode == Outside::kReflect ? 2 * length : length;
    place -= floorf(place * (1 / period)) * period;
    if (Mode == Outside::kReflect) place = least(place, period - place);
  }
  return clamp(place, -1.5f, length + 1.5f);
}

template <Outside Mode, bool Blends>
void locate(In bordered, const Warp& warp, int row, int first, int count, Run& run) {
  const double* m = warp.matrix;
  const float dx = float(m[0]), x0 = float(m[1] * row + m[2]), dy = float(m[3]), y0 = float(m[4] * row + m[5]);
  const float width = float(bordered.width - 2 * kBorder), height = float(bordered.height - 2 * kBorder);
  const float origin = Blends ? kBorder - 0.5f : kBorder;
  const uint32_t stride = uint32_t(bordered.stride()), depth = bordered.depth;
  for (int i = 0; i < count; ++i) {
    const float x = position<Mode>(dx * float(first + i) + x0, width) + origin;
    const float y = position<Mode>(dy * float(first + i) + y0, height) + origin;
    run.offsets[i] = uint32_t(int(y)) * stride + uint32_t(int(x)) * depth;
    if (Blends) run.across[i] = x - float(int(x));
    if (Blends) run.down[i] = y - float(int(y));
  }
}

template <bool Blends>
auto locator(Outside outside) {
  if (outside == Outside::kReflect) return locate<Outside::kReflect, Blends>;
  return outside == Outside::kWrap ? locate<Outside::kWrap, Blends> : locate<Outside::kNearest, Blends>;
}

// A depth of zero stands for any.
template <size_t Depth>
void nearest(In from, const Run& run, int count, uint8_t* __restrict to) {
  const size_t depth = Depth ? Depth : from.depth;
  int i = 0;
  // One move of four bytes is quicker than two for three, and the next pixel overwrites the excess.
  for (; i + 8 < count; i += 8) {
    for (size_t j = 0; j < 8; ++j)
      std::memcpy(to + (i + j) * depth, from.data + run.offsets[i + j], Depth == 3 ? 4 : depth);
  }
  for (; i < count; ++i) std::memcpy(to + i * depth, from.data + run.offsets[i], depth);
}

// One `Pair` holds two neighbouring pixels, the first in its low bytes.
template <int Channels, class Pair>
void bilinear(In from, const Run& run, int count, uint8_t* __restrict to) {
  alignas(64) Pair upper[kRun], lower[kRun];
  alignas(64) uint8_t blended[kRun * Channels];
  const uint8_t* below = from[1];
  const int padded = (count + 63) / 64 * 64;
  for (int i = 0; i < padded; ++i) {
    upper[i] = load<Pair>(from.data + run.offsets[i]);
    lower[i] = load<Pair>(below + run.offsets[i]);
  }
  for (int i = 0; i < padded; ++i) {
    const uint32_t a = uint32_t(upper[i]), b = uint32_t(upper[i] >> 8 * Channels);
    const uint32_t c = uint32_t(lower[i]), d = uint32_t(lower[i] >> 8 * Channels);
    for (int channel = 0; channel < Channels; ++channel) {
      const auto value = [channel](uint32_t pixel) { return float(band(pixel, channel)); };
      const float top = between(value(a), value(b), run.across[i]);
      const float bottom = between(value(c), value(d), run.across[i]);
      blended[i * Channels + channel] = uint8_t(int(between(top, bottom, run.down[i]) + 0.5f));
    }
  }
  std::memcpy(to, blended, size_t(count) * Channels);
}

inline float cubic(float a, float b, float c, float d, float share) {
  const float before = a - b, after = c - b, third = (d - a) - 3 * after;
  return b + 0.5f * share * ((after - before) + share * (((before + after) - third) + share * third));
}

template <int Channels>
void bicubic(In from, const Run& run, int count, uint8_t* __restrict to) {
  alignas(64) uint32_t taps[4][kRun];
  alignas(64) float rows[Channels][4][kRun];
  alignas(64) uint8_t blended[kRun * Channels];
  const int padded = (count + 63) / 64 * 64;
  for (int row = 0; row < 4; ++row) {
    const ptrdiff_t first = (row - 1) * ptrdiff_t(from.stride()) - Channels;
    for (int i = 0; i < padded; ++i) {
      const uint8_t* pixel = from.data + run.offsets[i] + first;
      for (int tap = 0; tap < 4; ++tap) taps[tap][i] = load<uint32_t>(pixel + tap * Channels);
    }
    for (int channel = 0; channel < Channels; ++channel) {
      for (int i = 0; i < padded; ++i) {
        const auto value = [&](int tap) { return float(band(taps[tap][i], channel)); };
        rows[channel][row][i] = cubic(value(0), value(1), value(2), value(3), run.across[i]);
      }
    }
  }
  for (int i = 0; i < padded; ++i) {
    for (int channel = 0; channel < Channels; ++channel) {
      const auto& own = rows[channel];
      blended[i * Channels + channel] = level(cubic(own[0][i], own[1][i], own[2][i], own[3][i], run.down[i]) + 0.5f);
    }
  }
  std::memcpy(to, blended, size_t(count) * Channels);
}

template <int Taps>
inline float interpolate(const float (&taps)[Taps][kRun], int i, float share) {
  if constexpr (Taps == 2) {
    return between(taps[0][i], taps[1][i], share);
  } else {
    return cubic(taps[0][i], taps[1][i], taps[2][i], taps[3][i], share);
  }
}

template <int Taps>
void floats(In from, const Run& run, int count, uint8_t* __restrict to) {
  alignas(64) float taps[Taps][kRun], rows[Taps][kRun], blended[kRun];
  const ptrdiff_t depth = from.depth, stride = from.stride(), back = Taps / 2 - 1;
  for (int byte = 0; byte < depth; byte += sizeof(float)) {
    for (int row = 0; row < Taps; ++row) {
      const ptrdiff_t first = (row - back) * stride - back * depth + byte;
      for (int i = 0; i < count; ++i) {
        for (int tap = 0; tap < Taps; ++tap)
          taps[tap][i] = load<float>(from.data + run.offsets[i] + first + tap * depth);
      }
      for (int i = 0; i < count; ++i) rows[row][i] = interpolate(taps, i, run.across[i]);
    }
    for (int i = 0; i < count; ++i) blended[i] = interpolate(rows, i, run.down[i]);
    for (int i = 0; i < count; ++i) std::memcpy(to + i * depth + byte, blended + i, sizeof(float));
  }
}

using Sample = void (*)(In, const Run&, int, uint8_t*);

Sample sampler(const Warp& warp, int depth) {
  constexpr Sample kNearest[] = {nearest<0>, nearest<1>, nearest<2>, nearest<3>, nearest<4>,
                                 nearest<0>, nearest<6>, nearest<0>, nearest<8>};
  constexpr Sample kBilinear[] = {bilinear<1, uint32_t>, bilinear<2, uint32_t>, bilinear<3, uint64_t>,
                                  bilinear<4, uint64_t>};
  constexpr Sample kBicubic[] = {bicubic<1>, bicubic<2>, bicubic<3>, bicubic<4>};
  if (warp.filter == Filter::kNearest) return kNearest[depth <= 8 ? depth : 0];
  if (!warp.floats) return (warp.filter == Filter::kBilinear ? kBilinear : kBicubic)[depth - 1];
  return warp.filter == Filter::kBilinear ? floats<2> : floats<4>;
}

void warp(In from, const Warp& warp, uint8_t* memory, Out to) {
  const In bordered = add_border(from, warp, memory);
  const Sample sample = sampler(warp, from.depth);
  const auto find = warp.filter == Filter::kNearest ? locator<false>(warp.outside) : locator<true>(warp.outside);
  Run run{};
  // Blending goes on past a short run's end, and must find all its taps there too.
  for (uint32_t& offset : run.offsets) offset = uint32_t(kBorder * (bordered.stride() + bordered.depth));
  for (int row = 0; row < to.height; ++row) {
    for (int first = 0; first < to.width; first += kRun) {
      const int count = least(kRun, to.width - first);
      find(bordered, warp, warp.top + row, warp.left + first, (count + 15) / 16 * 16, run);
      sample(bordered, run, count, to[row] + size_t(first) * to.depth);
    }
  }
}

}  // namespace
}  // namespace stoker::augment
