// The source pixels that make each output pixel along one axis, and their weights.
#pragma once

#include <vector>

#include "resize/axis.h"
#include "spans.h"

namespace stoker {

// Pillow's fixed point, so that results are equal to the bit.
constexpr int kWeightBits = 22;

// A filter stretched to `width` source pixels: how many it can cover, and those around `centre` with their weights.
size_t most_taps(Filter filter, double width);
Range exact_weights(Filter filter, double centre, double width, int pixels, double* weights);

class Taps {
 public:
  // The source is `reduction` times smaller than the axis assumes. Returns whether the taps have changed.
  bool plan(const Axis& axis, Filter filter, int reduction);

  int outputs() const { return int(first_.size()); }
  // Counted from `needed.begin`.
  int first(int output) const { return first_[output] - needed.begin; }
  // Empty for padding.
  Span<const int32_t> weights(int output) const { return {&weights_[size_t(output) * pitch_], size_t(count_[output])}; }

  Range needed;
  int most = 0;
  // How many pixels the resize takes away.
  int shrinkage = 0;
  // The output is the needed pixels as they are.
  bool copies = false;

 private:
  template <Filter filter>
  void weigh(const Axis& axis, double origin, double step, int pixels);

  // What the taps are for. Pictures of one size often follow one another.
  Axis axis_{};
  Filter filter_{};
  int reduction_ = 0;
  std::vector<int> first_, count_;
  std::vector<int32_t> weights_;
  std::vector<double> exact_;
  size_t pitch_ = 0;
};

// Taps laid out for `filter_rows`, as one stream in the order of use.
//
// A 32-bit slot takes two neighbouring pixels a step. An output has `split` slots: as few as let the
// outputs that share a window reach their pixels within it.
struct RowFilter {
  int split, steps, outputs;
  // Whether the first step's window holds the pixels of all the steps.
  bool one_window;
  const int32_t* starts;
  // For each vector: the choice of bytes, then for each step the weights' high bits and their low 8.
  const uint8_t* vectors;
};

class RowFilterPlan {
 public:
  RowFilter plan(const Taps& taps, int vector_bytes, int window_bytes);

 private:
  Scratch<int32_t> starts_;
  Scratch<uint16_t> vectors_;
};

}  // namespace stoker
