// Changes of colour on uint8 pixels of one or three channels. Part of kernels.cpp; stoker/kernels/colour.py
// is its twin.
#pragma once

#include <math.h>

#include "kernels.h"
#include "numbers.h"
#include "pillow/hue.h"

namespace stoker::augment {
namespace {

// (19595 r + 38470 g + 7471 b) / 65536, rounded. The weights' high and low bytes are summed apart, in 16 bits.
inline int luma(const uint8_t* rgb) {
  const uint16_t high = uint16_t(rgb[0] * 76 + rgb[1] * 150 + rgb[2] * 29);
  const uint16_t low = uint16_t(rgb[0] * 139 + rgb[1] * 70 + rgb[2] * 47);
  return uint16_t(high + (low >> 8) + 128) >> 8;
}

// Any larger factor gives only black and white too, and this one cannot overflow an int.
inline float bounded(float factor) { return clamp(factor, -1e3f, 1e3f); }

// As `level(between(...))` for a `bounded` factor. Integers are clamped sooner than floats.
inline uint8_t blended(float base, float value, float factor) {
  return uint8_t(clamp(int(between(base, value, factor)), 0, 255));
}

// `change` gets a pixel and where its result goes.
template <int From, int To, class Change>
inline void each(const uint8_t* __restrict from, size_t count, uint8_t* __restrict to, Change change) {
  for (size_t i = 0; i < count; ++i) change(from + i * From, to + i * To);
}

void blend_with(float base, In from, float factor, Out to) {
  each<1, 1>(from.data, from.size(), to.data, [=](auto in, auto out) { *out = blended(base, *in, factor); });
}

float mean_grey(In from) {
  uint64_t total = 0;
  for (int y = 0; y < from.height; ++y) {
    const uint8_t* row = from[y];
    uint32_t sum = 0;
    if (from.depth == 3) {
      for (size_t x = 0; x < size_t(from.width); ++x) sum += luma(row + 3 * x);
    } else {
      for (int x = 0; x < from.width; ++x) sum += row[x];
    }
    total += sum;
  }
  return float(int(double(total) / double(from.count()) + 0.5));
}

void saturate(In from, float factor, Out to) {
  each<3, 3>(from.data, from.count(), to.data, [=](auto in, auto out) {
    const float grey = float(luma(in));
    for (int channel = 0; channel < 3; ++channel) out[channel] = blended(grey, in[channel], factor);
  });
}

// The hue is measured in sixths of a turn. A channel falls from the highest level to the lowest as the
// hue goes from one sixth to two away from that channel's own.
void turn_hue(In from, float turn, Out to) {
  each<3, 3>(from.data, from.count(), to.data, [sixths = 6 * turn](auto in, auto out) {
    const int r = in[0], g = in[1], b = in[2], top = most(most(r, g), b);
    // Products stand for choices, which would keep the loop scalar.
    const int red = top == r, green = (top == g) & ~red, blue = 1 - red - green;
    const float high = float(top), range = float(top - least(least(r, g), b));
    const float lean = float(red * (g - b) + green * (b - r) + blue * (r - g));
    const float hue = lean / most(range, 1.f) + float(2 * green + 4 * blue) + sixths;
    for (int channel = 0; channel < 3; ++channel) {
      const float away = fabsf(hue - 2.f * channel);
      out[channel] = uint8_t(int(high - range * clamp(least(away, fabsf(6 - away)) - 1, 0.f, 1.f) + 0.5f));
    }
  });
}

void sharpen_row(const uint8_t* __restrict row, ptrdiff_t stride, ptrdiff_t depth, float factor,
                 uint8_t* __restrict to) {
  for (ptrdiff_t x = depth; x < stride - depth; ++x) {
    const auto column = [&](ptrdiff_t at) { return row[at - stride] + row[at] + row[at + stride]; };
    const uint16_t sum = uint16_t(column(x - depth) + column(x) + column(x + depth) + 4 * row[x]);
    to[x] = blended(float(uint16_t(sum + 6) / 13), row[x], factor);
  }
}

void sharpen(In from, float factor, Out to) {
  std::memcpy(to.data, from.data, from.size());
  for (int y = 1; y < from.height - 1; ++y) sharpen_row(from[y], from.stride(), from.depth, factor, to[y]);
}

using Histogram = uint32_t[256];
using Table = uint8_t[256];

void stretch(const Histogram& counts, int low, int high, size_t total, Table& table) {
  for (int value = low; value <= high; ++value)
    table[value] = uint8_t(low < high ? (value - low) * 255 / (high - low) : value);
}

void stretch_as_pillow(const Histogram& counts, int low, int high, size_t total, Table& table) {
  const double scale = 255. / most(high - low, 1);
  for (int value = low; value <= high; ++value)
    table[value] = uint8_t(low < high ? int(value * scale - low * scale) : value);
}

void equalize(const Histogram& counts, int low, int high, size_t total, Table& table) {
  const size_t step = (total - counts[high]) / 255;
  size_t below = step / 2;
  for (int value = low; value <= high; below += counts[value++]) {
    table[value] = uint8_t(step ? least<size_t>(below / step, 255) : value);
  }
}

// Maps each channel through the table that `plan` makes of its histogram.
template <int Channels>
void remap(In from, decltype(&stretch) plan, Out to) {
  Histogram counts[Channels] = {};
  Table tables[Channels] = {};
  for (const uint8_t *pixel = from.data, *end = pixel + from.size(); pixel < end; pixel += Channels) {
    for (int channel = 0; channel < Channels; ++channel) ++counts[channel][pixel[channel]];
  }
  for (int channel = 0; channel < Channels; ++channel) {
    int low = 0, high = 255;
    while (low < 255 && !counts[channel][low]) ++low;
    while (high > low && !counts[channel][high]) --high;
    plan(counts[channel], low, high, from.count(), tables[channel]);
  }
  each<Channels, Channels>(from.data, from.count(), to.data, [&](auto in, auto out) {
    for (int channel = 0; channel < Channels; ++channel) out[channel] = tables[channel][in[channel]];
  });
}

void adjust(In from, Adjustment adjustment, float amount, Out to) {
  const auto levels = [&](auto change) {
    each<1, 1>(from.data, from.size(), to.data, [=](auto in, auto out) { *out = uint8_t(change(*in)); });
  };
  const auto by_histogram = from.depth == 3 ? remap<3> : remap<1>;
  switch (adjustment) {
    case Adjustment::kBrightness:
      return blend_with(0, from, bounded(amount), to);
    case Adjustment::kContrast:
      return blend_with(mean_grey(from), from, bounded(amount), to);
    case Adjustment::kSaturation:
      return saturate(from, bounded(amount), to);
    case Adjustment::kHue:
      return turn_hue(from, amount, to);
    case Adjustment::kSharpness:
      return sharpen(from, bounded(amount), to);
    case Adjustment::kPosterize:
      return levels([mask = uint8_t(0xFF00 >> int(clamp(amount, 0.f, 8.f)))](uint8_t value) { return value & mask; });
    case Adjustment::kSolarize:
      return levels([first = level(ceilf(amount * 255)), mask = uint8_t(amount * 255 > 255 ? 0 : 255)](uint8_t value) {
        return value >= first ? value ^ mask : value;
      });
    case Adjustment::kAutocontrast:
      return by_histogram(from, stretch, to);
    case Adjustment::kEqualize:
      return by_histogram(from, equalize, to);
    case Adjustment::kGrey:
      return each<3, 1>(from.data, from.count(), to.data, [](auto in, auto out) { *out = uint8_t(luma(in)); });
    case Adjustment::kSolarizeAdd:
      return levels([added = int16_t(rintf(clamp(amount, -1.f, 1.f) * 255))](uint8_t value) {
        return clamp<int16_t>(value + (value < 128 ? added : 0), 0, 255);
      });
    case Adjustment::kPillowAutocontrast:
      return by_histogram(from, stretch_as_pillow, to);
    case Adjustment::kPillowHue:
      return turn_hue_as_pillow(from, amount, to);
  }
}

}  // namespace
}  // namespace stoker::augment
