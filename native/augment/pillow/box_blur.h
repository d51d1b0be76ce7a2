// Pillow's Gaussian blur: three box blurs across and three down, each rounded to bytes. Part of kernels.cpp.
//
// Pillow slides a sum along each row. Adding up a narrow box afresh for each pixel gives the same whole numbers,
// and vectorises.
#pragma once

#include <math.h>

#include "../kernels.h"
#include "../numbers.h"

namespace stoker::augment {
namespace {

constexpr int kPasses = 3;

// Pixels within `radius` weigh `inner`, and the two just beyond it `outer`, out of 2^24.
struct Box {
  int radius;
  uint32_t inner, outer;
};

// The extended box of Gwosdek and others (2011), rounded where Pillow rounds.
Box box_for(float sigma) {
  const float variance = sigma * sigma / kPasses;
  const float whole = float(floor((float(sqrt(12. * variance + 1)) - 1.) / 2)), next = whole + 1;
  const float reach = whole + (2 * whole + 1) * (whole * next - 3 * variance) / (6 * (variance - next * next));
  const uint32_t inner = uint32_t(float(1 << 24) / (2 * reach + 1));
  return {int(reach), inner, ((1u << 24) - (2 * int(reach) + 1) * inner) / 2};
}

// `line(k)` is the row of pixels that lie k steps along from those being made.
template <class Line>
inline void box_row(Line line, Box box, size_t count, uint16_t* __restrict sums, uint8_t* __restrict to) {
  const uint8_t *middle = line(0), *first = line(-box.radius - 1), *last = line(box.radius + 1);
  const auto weigh = [&](auto inside) {
    for (size_t i = 0; i < count; ++i) {
      to[i] = uint8_t((uint16_t(inside(i)) * box.inner + uint16_t(first[i] + last[i]) * box.outer + (1 << 23)) >> 24);
    }
  };
  if (box.radius == 0) return weigh([&](size_t i) { return middle[i]; });
  const uint8_t *before = line(-1), *after = line(1);
  const auto three = [&](size_t i) { return uint16_t(before[i] + middle[i] + after[i]); };
  if (box.radius == 1) return weigh(three);
  for (size_t i = 0; i < count; ++i) sums[i] = three(i);
  for (int step = 2; step <= box.radius; ++step) {
    const uint8_t *a = line(-step), *b = line(step);
    for (size_t i = 0; i < count; ++i) sums[i] += a[i] + b[i];
  }
  weigh([&](size_t i) { return sums[i]; });
}

void box_across(In from, Box box, uint16_t* sums, uint8_t* row, Out to) {
  const ptrdiff_t depth = from.depth, stride = from.stride(), margin = (box.radius + 1) * depth;
  for (int y = 0; y < from.height; ++y) {
    std::memcpy(row + margin, from[y], stride);
    for (ptrdiff_t i = 0; i < margin; ++i) {
      row[margin - 1 - i] = row[margin - 1 - i + depth];
      row[margin + stride + i] = row[margin + stride + i - depth];
    }
    box_row([&](int step) { return row + margin + step * depth; }, box, stride, sums, to[y]);
  }
}

void box_down(In from, Box box, uint16_t* sums, Out to) {
  for (int y = 0; y < from.height; ++y) {
    box_row([&](int step) { return from[clamp(y + step, 0, from.height - 1)]; }, box, from.stride(), sums, to[y]);
  }
}

void box_blur(In from, float sigma, uint16_t* sums, uint8_t* memory, Out to) {
  const Box box = box_for(sigma);
  // The passes take turns to write here and to the output, where the last one ends.
  const Out sides[] = {{memory, to.height, to.width, to.depth}, to};
  for (int pass = 0; pass < 2 * kPasses; ++pass) {
    const Out next = sides[pass % 2];
    pass < kPasses ? box_across(from, box, sums, memory + to.size(), next) : box_down(from, box, sums, next);
    from.data = next.data;
  }
}

}  // namespace
}  // namespace stoker::augment
