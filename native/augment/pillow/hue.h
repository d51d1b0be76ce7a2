// A turn of the hue by way of Pillow's HSV, which has a byte for each of its three. Part of kernels.cpp.
//
// Which steps are float and which are double decides a few of the 16 million results, so each has Pillow's type.
#pragma once

#include <math.h>

#include "../kernels.h"
#include "../numbers.h"

namespace stoker::augment {
namespace {

inline uint32_t packed(int first, int second, int third) { return uint32_t(first | second << 8 | third << 16); }

// A choice that is made with bits, since one with branches would keep the loop scalar.
inline int pick(bool condition, int yes, int no) { return no ^ ((yes ^ no) & -int(condition)); }

// The whole part of the exact product. 256 times a float is exact, and shows whether the product was rounded up.
inline int of_255(float share) {
  const int whole = int(share * 255);
  return whole - (share * 256 - float(whole) < share);
}

inline uint32_t to_hsv(int r, int g, int b) {
  const int top = most(most(r, g), b), low = least(least(r, g), b), middle = r + g + b - top - low;
  const float range = float(top - low), fall = float(top - middle) / most(range, 1.f);
  // In sixths of a turn, the hue lies up to one before or after that of the highest channel.
  const int own = pick(top == r, 0, pick(top == g, 2, 4));
  const int side = pick(pick(top == r, b, pick(top == g, r, g)) == low, 1, -1) & -int(top != low);
  const float sixths = float(own + side) - float(side) * fall;
  const float turn = float(double(sixths) * (1. / 6) + double(int(sixths < 0)));
  return packed(of_255(turn), of_255(range / most(float(top), 1.f)), top);
}

// The highest byte holds anything.
inline uint32_t to_rgb(int hue, int saturation, int top) {
  const int sector = (hue * 6 * 257 + 257) >> 16, odd = sector & 1;
  const float depth = float(saturation) / 255, along = float(hue * 6 - sector * 255) / 255;
  // The middle channel falls through odd sectors, and rises through even ones.
  const int falling = int(top * (1. - depth * along) + 0.5), rising = int(top * (1 - depth * (1. - along)) + 0.5);
  const int middle = pick(odd, falling, rising), low = int(float(top) * (1 - depth) + 0.5f);
  const uint32_t red = pick(odd, packed(middle, top, low), packed(top, middle, low));
  // Each third of a turn moves the channels on by one place. The last hue is the first again.
  const uint32_t green = red << 8 | red >> 16, blue = red << 16 | red >> 8;
  return pick(sector >> 1 == 1, green, pick(sector >> 1 == 2, blue, red));
}

// In stages over a word for each pixel: as one loop over bytes, it would need many more registers than there are.
void turn_hue_as_pillow(In from, float turn, Out to) {
  const int shift = int(rintf(clamp(turn, -1.f, 1.f) * 255));
  alignas(64) uint32_t words[kRun];
  for (size_t first = 0; first < from.count(); first += kRun) {
    const int count = int(least<size_t>(kRun, from.count() - first));
    const uint8_t* rgb = from.data + 3 * first;
    for (int i = 0; i < count; ++i) words[i] = packed(rgb[3 * i], rgb[3 * i + 1], rgb[3 * i + 2]);
    for (int i = 0; i < count; ++i) words[i] = to_hsv(band(words[i], 0), band(words[i], 1), band(words[i], 2));
    for (int i = 0; i < count; ++i) words[i] = to_rgb((words[i] + shift) & 255, band(words[i], 1), band(words[i], 2));
    store_words<3>(words, count, to.data + 3 * first);
  }
}

}  // namespace
}  // namespace stoker::augment
