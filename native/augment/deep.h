// Changes of colour on uint16 and float32 pixels. Part of kernels.cpp; stoker/kernels/colour.py is its twin.
#pragma once

#include <math.h>

#include "kernels.h"
#include "numbers.h"

namespace stoker::augment {
namespace {

template <class T>
struct Deep {
  static constexpr bool kIsFloat = sizeof(T) == sizeof(float);
  static constexpr float kWhite = kIsFloat ? 1 : 65535;

  static T blended(float base, float value, float factor) {
    return narrowed<T>(clamp(between(base, value, factor), 0.f, kWhite));
  }

  static float luma(float r, float g, float b) {
    const double sum = (r * 19595. + g * 38470. + b * 7471.) * (1. / 65536);
    return kIsFloat ? float(sum) : float(int(sum + 0.5));
  }

  // `change` gets a run of pixels as three planes, which vectorise better than pixels do, and changes them in place.
  template <int Channels, class Change>
  static void in_planes(const T* __restrict from, size_t count, T* __restrict to, Change change) {
    alignas(64) float planes[3][kRun];
    for (size_t first = 0; first < count; first += kRun, from += 3 * kRun, to += Channels * kRun) {
      const size_t run = least<size_t>(kRun, count - first);
      for (size_t i = 0; i < run; ++i) {
        for (int channel = 0; channel < 3; ++channel) planes[channel][i] = from[3 * i + channel];
      }
      for (size_t i = 0; i < run; ++i) change(planes[0][i], planes[1][i], planes[2][i]);
      for (size_t i = 0; i < run; ++i) {
        for (int channel = 0; channel < Channels; ++channel)
          to[Channels * i + channel] = narrowed<T>(planes[channel][i]);
      }
    }
  }

  static void adjust(In picture, Adjustment adjustment, float amount, float base, Out out) {
    const T* __restrict from = reinterpret_cast<const T*>(picture.data);
    T* __restrict to = reinterpret_cast<T*>(out.data);
    if (adjustment == Adjustment::kGrey) {
      in_planes<1>(from, picture.count(), to, [](float& r, float& g, float& b) { r = luma(r, g, b); });
    } else if (adjustment == Adjustment::kSaturation) {
      in_planes<3>(from, picture.count(), to, [=](float& r, float& g, float& b) {
        const float grey = luma(r, g, b);
        const auto blend = [=](float value) { return clamp(between(grey, value, amount), 0.f, kWhite); };
        r = blend(r), g = blend(g), b = blend(b);
      });
    } else if (adjustment == Adjustment::kHue) {
      in_planes<3>(from, picture.count(), to, [sixths = 6 * amount](float& r, float& g, float& b) {
        const float high = most(most(r, g), b), range = high - least(least(r, g), b);
        // Products stand for choices, which would keep the loop scalar.
        const int red = high == r, green = (high == g) & ~red, blue = 1 - red - green;
        const float lean = float(red) * (g - b) + float(green) * (b - r) + float(blue) * (r - g);
        const float hue = lean / (range + float(int(range == 0))) + float(2 * green + 4 * blue) + sixths;
        const auto turned = [=](float own) {
          const float away = fabsf(hue - own);
          const float value = high - range * clamp(least(away, fabsf(6 - away)) - 1, 0.f, 1.f);
          return kIsFloat ? value : value + 0.5f;
        };
        r = turned(0), g = turned(2), b = turned(4);
      });
    } else {
      for (size_t i = 0, count = picture.size() / sizeof(T); i < count; ++i) to[i] = blended(base, from[i], amount);
    }
  }
};

void to_planes(const float* __restrict from, size_t count, float* __restrict to) {
  float* __restrict r = to, * __restrict g = r + count, * __restrict b = g + count;
  for (size_t i = 0; i < count; ++i) r[i] = from[3 * i], g[i] = from[3 * i + 1], b[i] = from[3 * i + 2];
}

void adjust_deep(In from, bool floats, Adjustment adjustment, float amount, float base, Out to) {
  (floats ? Deep<float>::adjust : Deep<uint16_t>::adjust)(from, adjustment, amount, base, to);
}

}  // namespace
}  // namespace stoker::augment
