// The augmentation loops, compiled once for each instruction set. All give the bytes of their plain twins.
#pragma once

#include "spans.h"

namespace stoker::augment {

// Rows of `width` pixels of `depth` bytes each, with no gaps.
template <class Byte>
struct Pixels {
  Byte* data;
  int height, width, depth;

  STOKER_INLINE size_t stride() const { return size_t(width) * depth; }
  STOKER_INLINE size_t count() const { return size_t(height) * width; }
  STOKER_INLINE size_t size() const { return count() * depth; }
  STOKER_INLINE Byte* operator[](size_t row) const { return data + row * stride(); }
};
using In = Pixels<const uint8_t>;
using Out = Pixels<uint8_t>;

// These follow WARP_FILTERS, FILL_MODES and ADJUSTMENTS in stoker/kernels.
enum class Filter { kNearest, kBilinear, kBicubic };
enum class Outside { kConstant, kNearest, kReflect, kWrap };
enum class Adjustment {
  kBrightness,
  kContrast,
  kSaturation,
  kHue,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutocontrast,
  kEqualize,
  kGrey,
  kSolarizeAdd,
  kPillowAutocontrast,
  kPillowHue
};

// A picture is warped from a copy with a border this wide, so that no tap needs a test of its own.
constexpr int kBorder = 4;

// Of `box_blur`, whose box is never wider than its sigma.
constexpr int kWidestSigma = 16;

struct Warp {
  const double* matrix;
  Filter filter;
  Outside outside;
  const uint8_t* fill;
  // The channels are float32, not uint8.
  bool floats;
  // The row and column of the whole result at which the output begins.
  int top = 0, left = 0;
};

struct Kernels {
  // `bordered` has room for the picture with its border, and kSlack.
  void (*warp)(In from, const Warp&, uint8_t* bordered, Out to);
  void (*adjust)(In from, Adjustment, float amount, Out to);
  // Grey, saturation or hue of uint16 or float32 pixels. Any other adjustment blends them with `base`.
  void (*adjust_deep)(In from, bool floats, Adjustment, float amount, float base, Out to);
  // A channel has 1, 2 or 4 `bytes`. Weights run from the middle outwards. `rows` has room for two rows with margins
  // for `across`.
  void (*blur)(In from, int bytes, Span<const float> down, Span<const float> across, float* rows, Out to);
  // Three interleaved channels to planes that are `count` long.
  void (*to_planes)(const float* from, size_t count, float* to);
  void (*mix)(Span<float> to, const float* other, float kept, float taken);

  // These have Pillow as their twin.
  // `sums` has room for a row, and `memory` for the picture and a row with margins of kWidestSigma + 1 pixels.
  void (*box_blur)(In from, float sigma, uint16_t* sums, uint8_t* memory, Out to);
  // `bordered` is as for `warp`. Pixels that would be read from outside the picture are left as they are.
  void (*affine)(In from, const double* matrix, Filter, uint8_t* bordered, Out to);
};

}  // namespace stoker::augment
