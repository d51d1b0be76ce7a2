#include "png/unfilter.h"

#include <cstdlib>

namespace stoker {
namespace {

enum RowFilter : uint8_t { kNone, kLeft, kUp, kAverage, kPaeth };

uint8_t filter_of(const Scanlines& lines, size_t row) { return lines.data[row * lines.stride]; }

uint8_t* bytes_of(const Scanlines& lines, size_t row) { return lines.data + row * lines.stride + 1; }

bool knows_every_filter(const Scanlines& lines) {
  for (size_t row = 0; row < lines.height; ++row) {
    if (filter_of(lines, row) > kPaeth) return false;
  }
  return true;
}

// The nearest row from `row` upwards that does not depend on the one above it.
size_t independent_row(const Scanlines& lines, size_t row) {
  while (row && filter_of(lines, row) > kLeft) --row;
  return row;
}

int predicted(uint8_t filter, int left, int up, int corner) {
  if (filter != kPaeth) return filter == kLeft ? left : filter == kUp ? up : filter == kAverage ? (left + up) / 2 : 0;
  const int to_left = std::abs(up - corner), to_up = std::abs(left - corner);
  const int to_corner = std::abs(left + up - 2 * corner);
  return to_left <= std::min(to_up, to_corner) ? left : to_up <= to_corner ? up : corner;
}

#ifdef __GNUC__

// A byte needs its left neighbour's result, so a row cannot be vectorised along its length. Instead each lane
// takes one of 16 rows, and runs one pixel behind the lane above it, whose latest result is then the byte above.
// The compiler's own vectors become SSE2 or NEON, which every 64-bit processor has.
constexpr int kLanes = 16;
using Lanes = uint8_t __attribute__((vector_size(kLanes)));

#ifdef __clang__
#define STOKER_SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define STOKER_SHUFFLE(a, b, ...) __builtin_shuffle(a, b, Lanes{__VA_ARGS__})
#endif

inline Lanes least(Lanes a, Lanes b) { return a < b ? a : b; }
inline Lanes most(Lanes a, Lanes b) { return a < b ? b : a; }
inline Lanes excess(Lanes a, Lanes b) { return a - least(a, b); }
inline Lanes choose(Lanes mask, Lanes a, Lanes b) { return b ^ ((a ^ b) & mask); }

// Each lane gets the value of the one before it, and the first gets `first`.
inline Lanes lowered(Lanes v, uint8_t first) {
  return STOKER_SHUFFLE(Lanes{}, v, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30) | Lanes{first};
}

STOKER_INLINE inline void transpose(Lanes (&block)[kLanes]) {
#pragma GCC unroll 4
  for (int round = 0; round < 4; ++round) {
    Lanes mixed[kLanes];
#pragma GCC unroll 8
    for (int i = 0; i < kLanes / 2; ++i) {
      const Lanes a = block[i], b = block[i + kLanes / 2];
      mixed[2 * i] = STOKER_SHUFFLE(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      mixed[2 * i + 1] = STOKER_SHUFFLE(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) block[i] = mixed[i];
  }
}

// Paeth's choice within 8 bits: the neighbour that is twice as far from the corner as the other, or else the corner.
STOKER_INLINE inline Lanes paeth(Lanes left, Lanes up, Lanes corner) {
  const Lanes low = least(left, up), high = most(left, up);
  const Lanes above = excess(high, corner), below = excess(corner, low);
  const Lanes nearer = least(above, below);
  const Lanes is_far = Lanes(least(nearer, most(above, below) - nearer) == nearer);
  return choose(is_far, choose(Lanes(nearer == below), high, low), corner);
}

// The 16 bytes from `at` on of a row of `size`, with zeros outside it.
inline Lanes load(const uint8_t* row, ptrdiff_t at, ptrdiff_t size) {
  Lanes v{};
  if (at >= 0 && at + kLanes <= size) {
    std::memcpy(&v, row + at, kLanes);
  } else if (const ptrdiff_t from = std::max<ptrdiff_t>(at, 0), to = std::min(at + kLanes, size); from < to) {
    uint8_t part[kLanes] = {};
    std::memcpy(part + (from - at), row + from, to - from);
    std::memcpy(&v, part, kLanes);
  }
  return v;
}

inline void store(uint8_t* row, ptrdiff_t at, ptrdiff_t size, Lanes v) {
  if (at >= 0 && at + kLanes <= size) {
    std::memcpy(row + at, &v, kLanes);
  } else if (const ptrdiff_t from = std::max<ptrdiff_t>(at, 0), to = std::min(at + kLanes, size); from < to) {
    uint8_t part[kLanes];
    std::memcpy(part, &v, kLanes);
    std::memcpy(row + from, part + (from - at), to - from);
  }
}

// Up to 16 rows. Those above them are restored already, or else not looked at.
template <int Pixel>
void unfilter_band(const Scanlines& lines, size_t top, int rows, ptrdiff_t bytes) {
  Lanes filters{};
  for (int lane = 0; lane < rows; ++lane) filters[lane] = filter_of(lines, top + lane);
  if (const Lanes none{}; !std::memcmp(&filters, &none, kLanes)) return;
  const Lanes is_average = Lanes(filters == uint8_t{kAverage}), is_paeth = Lanes(filters == uint8_t{kPaeth});
  // With zeros for the neighbours that they ignore, None, Left and Up are cases of Paeth.
  const Lanes sees_left = is_paeth | Lanes(filters == uint8_t{kLeft});
  const Lanes sees_up = is_paeth | Lanes(filters == uint8_t{kUp});

  uint8_t* const first = bytes_of(lines, top);
  const size_t stride = lines.stride;
  Lanes lefts[Pixel] = {}, corners[Pixel] = {};
  for (ptrdiff_t x = 0; x < bytes + (rows - 1) * Pixel; x += kLanes) {
    const bool is_inside = rows == kLanes && x >= (kLanes - 1) * Pixel && x + kLanes <= bytes;
    Lanes block[kLanes];
    if (is_inside) {
      for (int lane = 0; lane < kLanes; ++lane) std::memcpy(block + lane, first + lane * (stride - Pixel) + x, kLanes);
    } else {
      for (int lane = 0; lane < kLanes; ++lane)
        block[lane] = lane < rows ? load(first + lane * stride, x - lane * Pixel, bytes) : Lanes{};
    }
    const Lanes above = top ? load(first - stride, x, bytes) : Lanes{};
    transpose(block);
#pragma GCC unroll 16
    for (int i = 0; i < kLanes; ++i) {
      const Lanes left = lefts[0], up = lowered(left, above[i]);
      const Lanes average = (left & up) + ((left ^ up) >> 1);
      block[i] += paeth(left & sees_left, up & sees_up, corners[0] & is_paeth) | (average & is_average);
      for (int k = 1; k < Pixel; ++k) lefts[k - 1] = lefts[k], corners[k - 1] = corners[k];
      lefts[Pixel - 1] = block[i], corners[Pixel - 1] = up;
    }
    transpose(block);
    if (is_inside) {
      for (int lane = 0; lane < kLanes; ++lane) std::memcpy(first + lane * (stride - Pixel) + x, block + lane, kLanes);
    } else {
      for (int lane = 0; lane < rows; ++lane) store(first + lane * stride, x - lane * Pixel, bytes, block[lane]);
    }
  }
}

#endif

}  // namespace

bool unfilter(const Scanlines& lines, size_t top, size_t bottom, size_t bytes) {
#ifdef __GNUC__
  if (!knows_every_filter(lines)) return false;
  constexpr decltype(&unfilter_band<1>) kBands[] = {unfilter_band<1>, unfilter_band<2>, unfilter_band<3>,
                                                    unfilter_band<4>};
  for (size_t row = top < bottom ? independent_row(lines, top) : bottom; row < bottom; row += kLanes)
    kBands[lines.pixel_bytes - 1](lines, row, int(std::min<size_t>(kLanes, bottom - row)), bytes);
  return true;
#else
  return unfilter_bytewise(lines, top, bottom, bytes);
#endif
}

bool unfilter_bytewise(const Scanlines& lines, size_t top, size_t bottom, size_t bytes) {
  if (!knows_every_filter(lines)) return false;
  const size_t pixel = lines.pixel_bytes;
  for (size_t row = top < bottom ? independent_row(lines, top) : bottom; row < bottom; ++row) {
    const uint8_t filter = filter_of(lines, row);
    uint8_t* own = bytes_of(lines, row);
    const uint8_t* above = row ? own - lines.stride : nullptr;
    for (size_t x = 0; x < bytes && filter != kNone; ++x) {
      const bool has_left = x >= pixel;
      own[x] += predicted(filter, has_left ? own[x - pixel] : 0, above ? above[x] : 0,
                          above && has_left ? above[x - pixel] : 0);
    }
  }
  return true;
}

}  // namespace stoker
