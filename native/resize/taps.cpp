#include "resize/taps.h"

#include <climits>
#include <cmath>

namespace stoker {
namespace {

constexpr double kPi = 3.14159265358979323846;

double support(Filter filter) { return filter == Filter::kLanczos ? 3 : filter == Filter::kBicubic ? 2 : 1; }

double sinc(double x) { return x ? std::sin(x * kPi) / (x * kPi) : 1; }

// The order of the operations is Pillow's, since it decides the last bit.
double response(Filter filter, double distance) {
  const double x = std::fabs(distance);
  if (filter == Filter::kBilinear) return x < 1 ? 1 - x : 0;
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

bool reaches(const Taps& taps, int split, int window_bytes) {
  const int sharing = window_bytes / 4 / split;
  for (int output = 0; output < taps.outputs(); output += sharing) {
    if (firsts(taps, output, sharing).size() + 2 * split > window_bytes) return false;
  }
  return true;
}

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

int Taps::weigh(Filter filter, double centre, double width, int pixels, int32_t* weights, int& first) {
  const Range taps = exact_weights(filter, centre, width, pixels, exact_.data());
  int count = taps.size();
  first = taps.begin;
  for (int i = 0; i < count; ++i) weights[i] = int32_t((exact_[i] < 0 ? -0.5 : 0.5) + exact_[i] * (1 << kWeightBits));
  while (count > 1 && weights[count - 1] == 0) --count;
  return count;
}

void Taps::plan(const Axis& axis, Filter filter, int reduction) {
  const int low = axis.start / reduction, high = (axis.start + axis.length + reduction - 1) / reduction;
  const int pixels = high - low;
  const double length = double(axis.length) / reduction, start = double(axis.start) / reduction;
  const double origin = axis.mirror ? high - (start + length) : start - low;
  const double step = length / axis.size, width = std::max(step, 1.0);
  const bool single = filter == Filter::kNearest || (origin == 0 && length == axis.size);

  shrinkage = pixels - axis.size;
  pitch_ = single ? 1 : most_taps(filter, width);
  exact_.resize(pitch_);
  weights_.resize(pitch_ * axis.total);
  first_.resize(axis.total);
  count_.assign(axis.total, 0);
  needed = {axis.extent ? INT_MAX : 0, 0};
  most = 0;

  // Pillow finds the nearest pixel by adding up steps, and its rounding decides the ties.
  double nearest = origin + step / 2;
  for (int i = 0; single && i < axis.offset; ++i) nearest += step;
  for (int i = 0; i < axis.extent; ++i, nearest += step) {
    const int output = axis.before + (axis.flip ? axis.extent - 1 - i : i);
    int32_t* weights = &weights_[output * pitch_];
    int first = std::min(int(nearest), pixels - 1), count = 1;
    weights[0] = 1 << kWeightBits;
    if (!single) count = weigh(filter, origin + (axis.offset + i + 0.5) * step, width, pixels, weights, first);
    if (axis.mirror) std::reverse(weights, weights + count);
    first = axis.mirror ? high - first - count : low + first;
    first_[output] = first;
    count_[output] = count;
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
}

RowFilter RowFilterPlan::plan(const Taps& taps, int vector_bytes, int window_bytes) {
  int split = 1;
  while (!reaches(taps, split, window_bytes)) split *= 2;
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
  return {split, steps, outputs, starts, reinterpret_cast<const uint8_t*>(vectors_.data())};
}

}  // namespace stoker
