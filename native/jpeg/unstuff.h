// Removing the zero that follows each 0xFF of a stream. Part of simd/kernels.cpp.
#pragma once

#include "spans.h"

namespace stoker {
namespace {

inline void copy_chunk(const uint8_t* from, uint8_t* to) {
  for (int i = 0; i < 64; i += kBytes) store(to + i, load(from + i));
}

// Stops short of a marker or of the end, and gives what is left. The byte before `from` is read, and is not 0xFF.
// Up to 128 bytes after the copy are overwritten.
Bytes unstuff(Bytes from, uint8_t*& end) {
  uint8_t* to = end;
  for (; from.size > 128; from = from.from(64)) {
    uint64_t stuffed = full_bytes(from.data - 1);
    copy_chunk(from.data, to);
    // A quarter of chunks have one and few have more, so the first is removed without asking whether it is there.
    int dropped = 0, marker = 0;
    do {
      const int is_there = stuffed != 0, at = __builtin_ctzll(stuffed | uint64_t(1) << 63) + !is_there;
      marker |= from[at] & -is_there;
      copy_chunk(from.data + at + 1, to + at - dropped);
      dropped += is_there;
    } while (STOKER_RARELY((stuffed &= stuffed - 1) != 0));
    if (STOKER_RARELY(marker)) break;
    to += 64 - dropped;
  }
  const size_t is_halfway = from.data[-1] == 0xFF;
  end = to - is_halfway;
  return {from.data - is_halfway, from.size + is_halfway};
}

}  // namespace
}  // namespace stoker
