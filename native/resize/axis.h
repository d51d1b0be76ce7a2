// What to make of a picture.
#pragma once

#include <cstdint>

namespace stoker {

// One axis of a geometry table; stoker/kernels/geometry.py explains the fields.
struct Axis {
  int32_t start, length, mirror, size, offset, extent, flip, before, total;

  bool fits(int32_t pixels) const {
    return start >= 0 && length > 0 && length <= pixels - start && size > 0 && offset >= 0 && extent >= 0 &&
           extent <= size - offset && total > 0 && before >= 0 && extent <= total - before;
  }

  // The same result, from a source of `pixels` that is stored back to front.
  Axis reversed(int32_t pixels) const {
    Axis axis = *this;
    axis.start = pixels - start - length;
    axis.mirror = !mirror;
    return axis;
  }
};

struct Geometry {
  Axis vertical, horizontal;
};

enum class Filter { kNearest, kBilinear, kBicubic, kLanczos };

// A contiguous output: float32 `pixel * scale + bias` if there is a scale, float32 `lookup[channel][pixel]`
// if there is a table of 256 values a channel, else uint8.
struct Output {
  void* data;
  int channels;
  bool channels_first;
  const float* scale;
  const float* bias;
  const float* lookup = nullptr;
};

}  // namespace stoker
