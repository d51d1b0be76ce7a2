#include "resize/floats.h"

#include <vector>

#include "resize/taps.h"

namespace stoker {

void resize_floats(const Kernels& kernels, const float* from, Runs shape, double first, double last, int size,
                   Filter filter, float* to) {
  const double step = (last - first) / size, width = std::max(step, 1.0);
  const size_t pitch = most_taps(filter, width);
  std::vector<double> weights(pitch * size);
  std::vector<Range> taps(size);
  for (int x = 0; x < size; ++x)
    taps[x] = exact_weights(filter, first + (x + 0.5) * step, width, shape.length, &weights[x * pitch]);

  kernels.filter_floats(from, shape, {size, pitch, taps.data(), weights.data()}, to);
}

}  // namespace stoker
