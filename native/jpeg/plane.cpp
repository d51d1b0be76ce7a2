#include "jpeg/plane.h"

namespace stoker {
namespace {

int divide_up(int size, int by) { return (size + by - 1) / by; }

// The blocks under some pixels. Upsampling also looks at each sample's neighbours.
Range blocks_under(Range pixels, int grow, int samples, int samples_per_block) {
  const int first = std::max((pixels.begin - (grow - 1)) / grow, 0);
  const int last = std::min((pixels.end - 1 + (grow - 1)) / grow, samples - 1);
  return {first / samples_per_block, last / samples_per_block + 1};
}

}  // namespace

void Plane::plan(const Kernels& kernels, const Header& header, int component, int reduction, Range rows,
                 Range columns) {
  kernels_ = &kernels;
  const Component& own = header.components[component];
  const int across = header.components[0].across / own.across, down = header.components[0].down / own.down;
  // In a reduced picture, halved chroma is reduced less instead of being upsampled.
  grow_across_ = reduction > 1 ? 1 : across, shrink_across_ = std::max(reduction / across, 1);
  grow_down_ = reduction > 1 ? 1 : down, shrink_down_ = std::max(reduction / down, 1);
  width_ = divide_up(header.width, across * shrink_across_);
  height_ = divide_up(header.height, down * shrink_down_);
  block_rows = blocks_under(rows, grow_down_, height_, 8 / shrink_down_);
  block_columns = blocks_under(columns, grow_across_, width_, 8 / shrink_across_);
  // The inverse DCT takes blocks in pairs, which must not straddle MCUs.
  block_columns.begin -= block_columns.begin % own.across;
  columns_ = columns;
  skipped_ = columns.begin / grow_across_ - block_columns.begin * (8 / shrink_across_);
  done_ = 0;

  for (int k = 0; k < 64; ++k) {
    steps_[k] = int16_t(own.steps.size == 64 ? own.steps[k] : own.steps[2 * k] << 8 | own.steps[2 * k + 1]);
  }
  const size_t full = round_up(8 * block_columns.size(), kSlack), kept = round_up(full / shrink_across_ + 2, kSlack);
  const size_t upsampled = columns.size() + 2 * kSlack, overread = 8 * kSlack;
  kept_ = {memory_.reserve(kSlack + kept * kKeptRows + full * 8 + upsampled + overread) + kSlack, kept};
  blocks_ = {kept_[kKeptRows], full};
  upsampled_ = blocks_[8];
}

bool Plane::add_blocks(int block_row, const Blocks& coefficients) {
  const int blocks = block_columns.size(), rows = 8 / shrink_down_, first = block_row * rows;
  done_ = first + rows;
  if (is_dc_only()) {
    uint8_t* to = samples(first);
    for (int block = 0; block < blocks; ++block) {
      int16_t& dc = *coefficients[block];
      to[block] = uint8_t(std::clamp(((dc * steps_[0] + 4) >> 3) + 128, 0, 255));
      dc = 0;
    }
    return true;
  }
  const bool shrinks = shrink_across_ * shrink_down_ > 1;
  const bool regular =
      kernels_->inverse_dct(coefficients, steps_, blocks, shrinks ? blocks_ : Rows{samples(first), kept_.stride});
  for (int row = 0; row < rows && shrinks; ++row) {
    kernels_->shrink(blocks_.from(row * shrink_down_), shrink_across_, shrink_down_,
                     {samples(first + row), size_t(8 * blocks / shrink_across_)});
  }
  // Past the picture's edges, upsampling repeats the edge.
  const int end = width_ - 8 * block_columns.begin;
  for (int row = 0; row < rows && grow_across_ > 1; ++row) {
    uint8_t* line = samples(first + row);
    if (block_columns.begin == 0) line[-1] = line[0];
    if (end <= 8 * blocks) line[end] = line[end - 1];
  }
  return regular;
}

int Plane::rows_ready() const { return done_ * grow_down_ - (done_ < height_ ? grow_down_ - 1 : 0); }

const uint8_t* Plane::row(int y) {
  const uint8_t* near = samples(grow_down_ > 1 ? y / 2 : y) + skipped_;
  if (grow_across_ * grow_down_ == 1) return near;
  const int odd = columns_.begin & (grow_across_ - 1);
  const Span<uint8_t> to{upsampled_, size_t(columns_.size() + odd)};
  if (grow_across_ > 1 && width_ <= 2) {
    // libjpeg does not smooth so narrow a picture.
    for (size_t x = 0; x < to.size; ++x) to[x] = near[x / 2];
  } else {
    const int far = grow_down_ > 1 ? std::clamp(y / 2 + (y % 2 ? 1 : -1), 0, height_ - 1) : y;
    kernels_->upsample(near, samples(far) + skipped_, grow_across_, grow_down_, y % 2, to);
  }
  return upsampled_ + odd;
}

}  // namespace stoker
