#include "resize/taps.h"

#include <climits>
#include <cmath>

namespace stoker {
namespace {

constexpr double kPi = 3.14159265358979323846;

double support(Filter filter) { return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1; }

double sinc(double x) { return x ? std::sin(x * kPi) / (x * kPi) : 1; }

// The order of the operations is Pillow's, since it decides the last bit.
inline double response(Filter filter, double distance) {
  const double x = std::fabs(distance);
  if (filter == Filter::kBilinear) return std::max(1 - x, 0.0);
  if (filter == Filter::kLanczos) return -3 <= distance && distance < 3 ? sinc(x) * sinc(x / 3) : 0;
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

// The lowest and the highest first tap among some outputs. Those past the end repeat the last.
Range firsts(const Taps& taps, int output, int count) {
  Range range{INT_MAX, 0};
  for (int i = output; i < output + count; ++i) {
    const int first = taps.first(std::min(i, taps.outputs() - 1));
    range = {std::min(range.begin, first), std::max(range.end, first)};
  }
  return range;
}

// The furthest that first taps lie apart, among outputs that share a window.
int widest(const Taps& taps, int sharing) {
  int widest = 0;
  for (int output = 0; output < taps.outputs(); output += sharing)
    widest = std::max(widest, firsts(taps, output, sharing).size());
  return widest;
}

// Which output a kept pixel is.
int place(const Axis& axis, int kept) { return axis.before + (axis.flip ? axis.extent - 1 - kept : kept); }

}  // namespace

size_t most_taps(Filter filter, double width) { return size_t(std::ceil(support(filter) * width)) * 2 + 1; }

Range exact_weights(Filter filter, double centre, double width, int pixels, double* weights) {
  const double reach = support(filter) * width, inverse = 1 / width;
  const Range taps{std::max(int(centre - reach + 0.5), 0), std::min(int(centre + reach + 0.5), pixels)};
  double sum = 0;
  for (int i = 0; i < taps.size(); ++i) sum += weights[i] = response(filter, (i + taps.begin - centre + 0.5) * inverse);
  for (int i = 0; i < taps.size(); ++i) weights[i] /= sum;
  return taps;
}

// As `exact_weights` for each kept output, but a tap at a time, so that the loops have no branches and are vectorised.
template <Filter filter>
void Taps::weigh(const Axis& axis, double origin, double step, int pixels) {
  const double width = std::max(step, 1.0), reach = support(filter) * width, inverse = 1 / width;
  constexpr int kRun = 32;
  exact_.resize(pitch_ * kRun);
  for (int done = 0; done < axis.extent; done += kRun) {
    double centres[kRun], begins[kRun], ends[kRun], sums[kRun] = {};
    int firsts[kRun], counts[kRun], fixed[kRun], most = 0;
    for (int i = 0; i < kRun; ++i) {
      centres[i] = origin + (axis.offset + std::min(done + i, axis.extent - 1) + 0.5) * step;
      const int end = std::min(int(centres[i] + reach + 0.5), pixels);
      firsts[i] = std::max(int(centres[i] - reach + 0.5), 0);
      begins[i] = firsts[i], ends[i] = end, counts[i] = 1;
      most = std::max(most, end - firsts[i]);
    }
    for (int tap = 0; tap < most; ++tap) {
      double* __restrict exact = &exact_[size_t(tap) * kRun];
      for (int i = 0; i < kRun; ++i) {
        const double pixel = begins[i] + tap, weight = response(filter, (pixel - centres[i] + 0.5) * inverse);
        sums[i] += exact[i] = pixel < ends[i] ? weight : 0;
      }
    }
    const int run = std::min(kRun, axis.extent - done), output = place(axis, done), next = axis.flip ? -1 : 1;
    for (int tap = 0; tap < most; ++tap) {
      for (int i = 0; i < kRun; ++i) {
        const double weight = exact_[size_t(tap) * kRun + i] / sums[i];
        fixed[i] = int32_t(std::copysign(0.5, weight) + weight * (1 << kWeightBits));
      }
      for (int i = 0; i < kRun; ++i) counts[i] = fixed[i] ? tap + 1 : counts[i];
      for (int i = 0; i < run; ++i) weights_[(output + next * i) * pitch_ + tap] = fixed[i];
    }
    for (int i = 0; i < run; ++i) first_[output + next * i] = firsts[i], count_[output + next * i] = counts[i];
  }
}

bool Taps::plan(const Axis& axis, Filter filter, int reduction) {
  if (!std::memcmp(&axis, &axis_, sizeof axis) && filter == filter_ && reduction == reduction_) return false;
  reduction_ = 0;
  const int low = axis.start / reduction, high = (axis.start + axis.length + reduction - 1) / reduction;
  const int pixels = high - low;
  const double length = double(axis.length) / reduction, start = double(axis.start) / reduction;
  const double origin = axis.mirror ? high - (start + length) : start - low;
  const double step = length / axis.size, width = std::max(step, 1.0);
  const bool single = filter == Filter::kNearest || (origin == 0 && length == axis.size);

  shrinkage = pixels - axis.size;
  pitch_ = single ? 1 : most_taps(filter, width);
  weights_.resize(pitch_ * axis.total);
  first_.resize(axis.total);
  count_.assign(axis.total, 0);
  needed = {axis.extent ? INT_MAX : 0, 0};
  most = 0;

  if (single) {
    // Pillow finds the nearest pixel by adding up steps, and its rounding decides the ties.
    double nearest = origin + step / 2;
    for (int i = 0; i < axis.offset; ++i) nearest += step;
    for (int i = 0; i < axis.extent; ++i, nearest += step) {
      const int output = place(axis, i);
      first_[output] = std::min(int(nearest), pixels - 1), count_[output] = 1, weights_[output] = 1 << kWeightBits;
    }
  } else {
    (this->*(filter == Filter::kBilinear  ? &Taps::weigh<Filter::kBilinear>
             : filter == Filter::kBicubic ? &Taps::weigh<Filter::kBicubic>
                                          : &Taps::weigh<Filter::kLanczos>))(axis, origin, step, pixels);
  }
  for (int output = axis.before; output < axis.before + axis.extent; ++output) {
    int32_t* weights = &weights_[output * pitch_];
    const int count = count_[output], first = axis.mirror ? high - first_[output] - count : low + first_[output];
    if (axis.mirror) std::reverse(weights, weights + count);
    first_[output] = first;
    needed = {std::min(needed.begin, first), std::max(needed.end, first + count)};
    most = std::max(most, count);
  }

  copies = most == 1 && axis.extent == axis.total;
  for (int output = 0; output < axis.total; ++output) {
    // Padding points at its neighbour's pixels, so that it fits the same window.
    if (!count_[output])
      first_[output] = axis.extent ? first_[std::clamp(output, axis.before, axis.before + axis.extent - 1)] : 0;
    copies &= first(output) == output;
  }
  axis_ = axis, filter_ = filter, reduction_ = reduction;
  return true;
}

RowFilter RowFilterPlan::plan(const Taps& taps, int vector_bytes, int window_bytes) {
  int split = 1;
  int apart;
  while ((apart = widest(taps, window_bytes / 4 / split)) + 2 * split > window_bytes) split *= 2;
  const int steps = std::max(1, (taps.most + 2 * split - 1) / (2 * split));
  const int outputs = int(round_up(taps.outputs(), vector_bytes)), sharing = window_bytes / 4 / split;
  const size_t words = vector_bytes / 2, per_vector = words * (1 + 2 * steps), per_output = 2 * split;
  const size_t size = outputs * per_output / words * per_vector;
  int32_t* starts = starts_.reserve(outputs / sharing);
  uint16_t* vector = vectors_.reserve(size);
  std::memset(vector, 0, size * 2);

  size_t word = 0;
  for (int window = 0; window < outputs / sharing; ++window) {
    starts[window] = firsts(taps, window * sharing, sharing).begin;
    for (int output = window * sharing; output < (window + 1) * sharing; ++output, word += per_output) {
      if (output >= taps.outputs()) continue;
      for (size_t i = 0; i < per_output; ++i)
        vector[word + i] = uint16_t(0x8000 + taps.first(output) - starts[window] + i);
      uint16_t* step = vector + words + word;
      size_t i = 0;
      for (const int32_t weight : taps.weights(output)) {
        step[i] = uint16_t(weight >> 8);
        step[i + words] = uint16_t(weight & 255);
        if (++i == per_output) i = 0, step += 2 * words;
      }
    }
    if (word == words) word = 0, vector += per_vector;
  }
  return {split,   steps,
          outputs, apart + 2 * split * steps <= window_bytes,
          starts,  reinterpret_cast<const uint8_t*>(vectors_.data())};
}

}  // namespace stoker
