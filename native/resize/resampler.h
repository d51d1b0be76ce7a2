// The fused kernel: crop, resize, flip, pad, normalise and lay out one picture, fed a few rows at a time.
#pragma once

#include "resize/taps.h"
#include "simd/kernels.h"

namespace stoker {

// A uint8 picture in memory. Strides are in bytes, and may be negative.
struct Picture {
  const uint8_t* data;
  int height, width, channels;
  ptrdiff_t row_stride, pixel_stride, channel_stride;
};

class Resampler {
 public:
  // The most rows between `stage` and `commit`.
  static constexpr int kRowsAtOnce = 8;

  explicit Resampler(const Kernels& kernels) : kernels_(kernels) {}

  // `geometry` is in the source's stored orientation; if `transposed`, the output's rows are its columns.
  void begin(const Geometry& geometry, Filter filter, int channels, int reduction = 1, bool transposed = false);
  // The part of the source that the output depends on.
  Range rows() const { return down_.needed; }
  Range columns() const { return across_.needed; }
  // Where to write the needed columns of source rows from `row` on, each as one plane a channel.
  Rows stage(int row) const;
  void commit(int row, int count);
  // A source of one channel is repeated for an output of more.
  void finish(const Output& output);

  void render(const Picture& picture, const Geometry& geometry, Filter filter, const Output& output);

 private:
  void split_row(const Picture& picture, const uint8_t* from, Rows to);
  Rows output_row(int row);
  void write(Rows planes, int row, int height, int width, const Output& output);
  void spread_tones(int width, const Output& output);

  const Kernels& kernels_;
  Taps down_, across_;
  RowFilterPlan plan_;
  RowFilter filter_{};
  int channels_ = 0;
  bool transposed_ = false;
  // Whether rows are filtered as they come, or after the vertical pass.
  bool filters_early_ = false, filters_late_ = false;
  Rows staged_, kept_, blended_, filtered_;
  Scratch<uint8_t> memory_, whole_, joined_;
  Scratch<float> tones_;
};

}  // namespace stoker
