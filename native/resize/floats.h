// One pass of a resize on float32 pixels, which serves 16-bit and float pictures.
#pragma once

#include "resize/axis.h"
#include "simd/kernels.h"
#include "spans.h"

namespace stoker {

// An array seen from the axis that is resized: `outer` runs of `length` steps of `inner` values.
struct Runs {
  size_t outer;
  int length;
  size_t inner;
  // In the source, from one run to the next, and from one step to the next.
  size_t apart, step;
};

// For each of `size` outputs, the steps that it is made of, and their weights, `pitch` apart.
struct FloatTaps {
  int size;
  size_t pitch;
  const Range* ranges;
  const double* weights;
};

// Resizes the part from `first` to `last` to `size` steps. Sums are in double and in Pillow's order.
void resize_floats(const Kernels& kernels, const float* from, Runs shape, double first, double last, int size,
                   Filter filter, float* to);

}  // namespace stoker
