#include "resize/resampler.h"

#include <algorithm>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

namespace stoker {
namespace {

// Plain loads are quicker here than vector gathers.
void look_up(const uint8_t* __restrict from, size_t count, const float* __restrict table, float* __restrict to,
             size_t step) {
  size_t x = 0;
#ifdef __SSE2__
  // As in `to_floats`, whole lines are written past the cache.
  if (step == 1 && reinterpret_cast<uintptr_t>(to) % 64 == 0 && count % 16 == 0) {
    STOKER_UNROLL
    for (uint32_t four; x < count; x += 4) {
      std::memcpy(&four, from + x, 4);
      _mm_stream_ps(to + x,
                    _mm_setr_ps(table[four & 255], table[four >> 8 & 255], table[four >> 16 & 255], table[four >> 24]));
    }
  }
#endif
  STOKER_UNROLL
  for (; x < count; ++x) to[x * step] = table[from[x]];
}

}  // namespace

void Resampler::begin(const Geometry& geometry, Filter filter, int channels, int reduction, bool transposed) {
  down_.plan(geometry.vertical, filter, reduction);
  if (across_.plan(geometry.horizontal, filter, reduction)) filter_ = {};
  channels_ = channels;
  transposed_ = transposed;

  // Each pass rounds, so their order matters. This is Pillow 13's, for the upright picture.
  const Taps &heights = transposed ? across_ : down_, &widths = transposed ? down_ : across_;
  const bool heights_first = heights.shrinkage > std::max(0, 2 * widths.shrinkage);
  filters_early_ = !across_.copies && heights_first == transposed;
  filters_late_ = !across_.copies && !filters_early_;
  if (!across_.copies && !filter_.steps) filter_ = plan_.plan(across_, kernels_.vector_bytes, kernels_.window_bytes);

  const size_t source = round_up(columns().size(), kSlack);
  const size_t result = round_up(across_.outputs(), kernels_.vector_bytes >= 16 ? kernels_.vector_bytes : kSlack);
  const size_t kept = filters_early_ ? result : source;
  const size_t sizes[] = {source * (kRowsAtOnce + 1), kept * rows().size(), kept, result};
  // Taps of weight zero are read too, so the filter may look this far past a row.
  const size_t overread = across_.most + 2 * kSlack;
  uint8_t* memory = memory_.reserve((sizes[0] + sizes[1] + sizes[2] + sizes[3]) * channels + overread);
  staged_ = {memory, source};
  kept_ = {staged_.data + sizes[0] * channels, kept};
  blended_ = {kept_.data + sizes[1] * channels, kept};
  filtered_ = {blended_.data + sizes[2] * channels, result};
}

Rows Resampler::stage(int row) const {
  return filters_early_ ? staged_ : kept_.from(size_t(row - rows().begin) * channels_);
}

void Resampler::commit(int row, int count) {
  if (filters_early_)
    kernels_.filter_rows(filter_, staged_, kept_.from(size_t(row - rows().begin) * channels_), count * channels_);
}

Rows Resampler::output_row(int row) {
  const Span<const int32_t> weights = down_.weights(row);
  Rows planes = kept_.from(size_t(down_.first(row)) * channels_);
  if (!weights.size || !columns().size()) {
    std::memset(filtered_.data, 0, filtered_.stride * channels_);
    return filtered_;
  }
  if (weights.size > 1) {
    const size_t bytes = kept_.stride * channels_;
    kernels_.blend_rows({planes.data, bytes}, weights, {blended_.data, bytes});
    planes = blended_;
  }
  if (!filters_late_) return planes;
  kernels_.filter_rows(filter_, planes, filtered_, channels_);
  return filtered_;
}

void Resampler::finish(const Output& output) {
  const int rows = down_.outputs(), columns = across_.outputs();
  spread_tones(transposed_ ? rows : columns, output);
  if (!transposed_) {
    for (int row = 0; row < rows; ++row) write(output_row(row), row, rows, columns, output);
  } else {
    const Rows turned{whole_.reserve(size_t(rows) * columns * channels_), size_t(rows)};
    for (int row = 0; row < rows; ++row) {
      const Rows planes = output_row(row);
      for (int channel = 0; channel < channels_; ++channel) {
        for (size_t x = 0; x < size_t(columns); ++x) turned[x * channels_ + channel][row] = planes[channel][x];
      }
    }
    for (int row = 0; row < columns; ++row) write(turned.from(size_t(row) * channels_), row, columns, rows, output);
  }
  kernels_.end_floats();
}

// A scale, then a bias, for each value of an output row, in the order that they are written.
void Resampler::spread_tones(int width, const Output& output) {
  if (!output.scale) return;
  const size_t count = size_t(width) * output.channels;
  float* tones = tones_.reserve(2 * count);
  for (int channel = 0; channel < output.channels; ++channel) {
    for (size_t x = 0; x < size_t(width); ++x) {
      const size_t place = output.channels_first ? size_t(channel) * width + x : x * output.channels + channel;
      tones[place] = output.scale[channel];
      tones[count + place] = output.bias[channel];
    }
  }
}

void Resampler::write(Rows planes, int row, int height, int width, const Output& output) {
  if (channels_ < output.channels) planes.stride = 0;
  const size_t count = size_t(width) * output.channels;
  if (output.lookup) {
    for (size_t channel = 0; channel < size_t(output.channels); ++channel) {
      const float* table = output.lookup + 256 * channel;
      float* to = static_cast<float*>(output.data);
      if (output.channels_first) {
        look_up(planes[channel], width, table, to + (channel * height + row) * width, 1);
      } else {
        look_up(planes[channel], width, table, to + row * count + channel, output.channels);
      }
    }
    return;
  }
  uint8_t* bytes = static_cast<uint8_t*>(output.data);
  const auto floats = [&](Bytes from, size_t tone, size_t place) {
    kernels_.to_floats(from, tones_.data() + tone, tones_.data() + count + tone,
                       static_cast<float*>(output.data) + place);
  };
  if (!output.channels_first) {
    uint8_t* joined = output.scale ? joined_.reserve(count) : bytes + row * count;
    kernels_.join_channels(planes, output.channels, width, joined);
    if (output.scale) floats({joined, count}, 0, row * count);
    return;
  }
  for (size_t channel = 0; channel < size_t(output.channels); ++channel) {
    const size_t place = (channel * height + row) * width;
    if (output.scale) {
      floats({planes[channel], size_t(width)}, channel * width, place);
    } else {
      std::memcpy(bytes + place, planes[channel], width);
    }
  }
}

void Resampler::split_row(const Picture& picture, const uint8_t* from, Rows to) {
  const int width = columns().size();
  if (picture.pixel_stride == channels_ && (picture.channel_stride == 1 || channels_ == 1))
    return kernels_.split_channels(from, channels_, width, to);
  if (picture.pixel_stride == 3 && picture.channel_stride == -1 && channels_ == 3) {
    // Blue first, as in a BMP.
    kernels_.split_channels(from - 2, 3, width, to);
    std::swap_ranges(to[0], to[0] + width, to[2]);
    return;
  }
  int done = 0;
  if (picture.pixel_stride == 4 && picture.channel_stride == 1 && channels_ == 3) {
    // Pillow's layout. The fourth plane lands where the next row will. The last pixel may have no fourth byte.
    done = width - 1;
    kernels_.split_channels(from, 4, done, to);
  }
  for (int channel = 0; channel < channels_; ++channel) {
    const uint8_t* plane = from + channel * picture.channel_stride;
    if (picture.pixel_stride == 1) {
      std::memcpy(to[channel], plane, width);
    } else {
      for (int x = done; x < width; ++x) to[channel][x] = plane[x * picture.pixel_stride];
    }
  }
}

void Resampler::render(const Picture& picture, const Geometry& geometry, Filter filter, const Output& output) {
  begin(geometry, filter, picture.channels);
  const uint8_t* left = picture.data + columns().begin * picture.pixel_stride;
  for (int row = rows().begin; row < rows().end && columns().size(); row += kRowsAtOnce) {
    const int count = std::min(kRowsAtOnce, rows().end - row);
    for (int i = 0; i < count; ++i)
      split_row(picture, left + (row + i) * picture.row_stride, stage(row).from(i * channels_));
    commit(row, count);
  }
  finish(output);
}

}  // namespace stoker
