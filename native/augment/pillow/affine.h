// Pillow's affine transform, on grey or RGB pixels. Part of kernels.cpp.
//
// It goes in the stages of warp.h, but Pillow's pixels are other ones: it sums in doubles, rounds down, has a
// sharper cubic, and does not blend the picture's edge with the fill.
#pragma once

#include <type_traits>

#include "../warp.h"

namespace stoker::augment {
namespace {

struct ExactRun {
  alignas(64) uint32_t offsets[kRun];
  alignas(64) double across[kRun], down[kRun];
};

// `tap(k)` is a level or a double. With one tap, the position is that of a pixel's centre.
template <int Taps, class Tap>
inline auto curve(Tap tap, double share) {
  if constexpr (Taps == 1) {
    return tap(0);
  } else if constexpr (Taps == 2) {
    return tap(0) + (tap(1) - tap(0)) * share;
  } else {
    const auto a = tap(0), b = tap(1), c = tap(2), d = tap(3);
    return b + share * ((c - a) + share * ((2 * (a - b) + c - d) + share * (b - a - c + d)));
  }
}

template <int Depth, int Across, int Down>
void sample_exactly(In from, const ExactRun& run, int count, uint8_t* __restrict to) {
  alignas(64) uint32_t taps[Across][kRun], blended[kRun];
  // Levels stay whole numbers for as long as they can, since twice as many of those fit in a vector.
  alignas(64) std::conditional_t<Across == 1, int, double> rows[Depth][Down][kRun];
  const int padded = (count + 15) / 16 * 16;
  for (int row = 0; row < Down; ++row) {
    const uint8_t* corner = from.data + (row - Down / 4) * ptrdiff_t(from.stride()) - Across / 4 * Depth;
    for (int i = 0; i < padded; ++i) {
      for (int tap = 0; tap < Across; ++tap) taps[tap][i] = load<uint32_t>(corner + run.offsets[i] + tap * Depth);
    }
    for (int channel = 0; channel < Depth; ++channel) {
      for (int i = 0; i < padded; ++i) {
        rows[channel][row][i] = curve<Across>([&](int tap) { return band(taps[tap][i], channel); }, run.across[i]);
      }
    }
  }
  for (int i = 0; i < padded; ++i) {
    blended[i] = 0;
    for (int channel = 0; channel < Depth; ++channel) {
      const double value = curve<Down>([&](int row) { return rows[channel][row][i]; }, run.down[i]);
      blended[i] |= clamp(int(value), 0, 255) << 8 * channel;
    }
  }
  store_words<Depth>(blended, count, to);
}

template <int Depth, int Taps>
void affine_rows(In bordered, const double* m, Out to) {
  const double width = bordered.width - 2 * kBorder, height = bordered.height - 2 * kBorder;
  const uint32_t stride = uint32_t(bordered.stride());
  // A shear or a shift mostly leaves one axis on the pixels' centres, where one tap is the whole sum.
  const auto still = [](double zero, double one, double shift) { return zero == 0 && one == 1 && shift == 0; };
  const auto sample = still(m[3], m[4], m[5])   ? sample_exactly<Depth, Taps, 1>
                      : still(m[1], m[0], m[2]) ? sample_exactly<Depth, 1, Taps>
                                                : sample_exactly<Depth, Taps, Taps>;
  ExactRun run;
  for (int row = 0; row < to.height; ++row) {
    const auto x_at = [a = m[0], b = m[1] * (row + 0.5), c = m[2]](int column) { return a * (column + 0.5) + b + c; };
    const auto y_at = [a = m[3], b = m[4] * (row + 0.5), c = m[5]](int column) { return a * (column + 0.5) + b + c; };
    const auto inside = [&](int i) { return x_at(i) >= 0 && x_at(i) < width && y_at(i) >= 0 && y_at(i) < height; };
    // Rounding keeps the positions in order, so those inside the picture have no gaps.
    int first = 0, end = to.width;
    while (first < end && !inside(first)) ++first;
    while (first < end && !inside(end - 1)) --end;
    for (; first < end; first += kRun) {
      const int count = least(kRun, end - first), padded = (count + 15) / 16 * 16;
      for (int i = 0; i < padded; ++i) {
        const double x = clamp(x_at(first + i), 0., width) - 0.5, y = clamp(y_at(first + i), 0., height) - 0.5;
        const double left = floor(x), top = floor(y);
        run.offsets[i] = uint32_t(int(top) + kBorder) * stride + uint32_t(int(left) + kBorder) * Depth;
        run.across[i] = x - left;
        run.down[i] = y - top;
      }
      sample(bordered, run, count, to[row] + size_t(first) * Depth);
    }
  }
}

// A position's pixel. Before the picture's edge, it is one far past its end.
inline uint32_t pixel_at(int64_t fixed) { return uint32_t(fixed >> 16); }
inline uint32_t pixel_at(double position) { return position >= 0 && position < 1e9 ? uint32_t(position) : UINT32_MAX; }

// Positions advance by adding up, as Pillow's do.
template <int Depth, class Number>
void nearest_rows(In from, const Number (&m)[6], Out to) {
  const uint32_t width = from.width, height = from.height;
  const Number across = m[0], down = m[3];
  Number left = m[2], top = m[5];
  for (int row = 0; row < to.height; ++row, left += m[1], top += m[4]) {
    Number x = left, y = top;
    for (uint8_t *pixel = to[row], *end = pixel + to.stride(); pixel < end; pixel += Depth, x += across, y += down) {
      const uint32_t column = pixel_at(x), line = pixel_at(y);
      if (column < width && line < height) memcpy(pixel, from.data + (line * width + column) * Depth, Depth);
    }
  }
}

template <int Depth>
void affine_nearest(In from, const double* m, Out to) {
  // Pillow turns and shears in 16.16 fixed point, if the corners fit.
  bool fixed = m[1] != 0 || m[3] != 0;
  for (int corner = 0; corner < 8; ++corner) {
    const double* line = m + corner / 4 * 3;
    fixed &= fabs(corner % 2 * to.width * line[0] + corner / 2 % 2 * to.height * line[1] + line[2]) < 32768;
  }
  if (!fixed) {
    const double x = m[2] + m[1] * 0.5 + m[0] * 0.5, y = m[5] + m[4] * 0.5 + m[3] * 0.5;
    return nearest_rows<Depth, double>(from, {m[0], m[1], x, m[3], m[4], y}, to);
  }
  const auto fix = [](double value) { return int64_t(floor(value * 65536 + 0.5)); };
  const int64_t x = fix(m[2] + m[0] * 0.5 + m[1] * 0.5), y = fix(m[5] + m[3] * 0.5 + m[4] * 0.5);
  nearest_rows<Depth, int64_t>(from, {fix(m[0]), fix(m[1]), x, fix(m[3]), fix(m[4]), y}, to);
}

void affine(In from, const double* matrix, Filter filter, uint8_t* memory, Out to) {
  if (filter == Filter::kNearest) return (from.depth == 3 ? affine_nearest<3> : affine_nearest<1>)(from, matrix, to);
  const bool bicubic = filter == Filter::kBicubic;
  const In bordered = add_border(from, {matrix, Filter::kNearest, Outside::kNearest, nullptr, false}, memory);
  if (from.depth == 3) return (bicubic ? affine_rows<3, 4> : affine_rows<3, 2>)(bordered, matrix, to);
  (bicubic ? affine_rows<1, 4> : affine_rows<1, 2>)(bordered, matrix, to);
}

}  // namespace
}  // namespace stoker::augment
