// Undoing PNG's row filters, in place. Section 9 of the PNG specification defines them.
#pragma once

#include "spans.h"

namespace stoker {

// An inflated picture: rows of `stride` bytes, of which the first names the row's filter.
struct Scanlines {
  uint8_t* data;
  size_t height, stride;
  // The distance to the byte on the left, from 1 to 4.
  int pixel_bytes;
};

// Restores at least the first `bytes` bytes of the rows from `top` up to `bottom`. The rest may hold anything.
// False if any row, also outside those, names an unknown filter.
bool unfilter(const Scanlines& lines, size_t top, size_t bottom, size_t bytes);

// The same, a byte at a time, for compilers without vectors.
bool unfilter_bytewise(const Scanlines& lines, size_t top, size_t bottom, size_t bytes);

}  // namespace stoker
