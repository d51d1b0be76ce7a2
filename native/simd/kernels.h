// The hot loops, compiled once for each instruction set and chosen at run time. All give the same bytes.
#pragma once

#include <vector>

#include "spans.h"

namespace stoker {

struct RowFilter;
struct Machine;
struct Segment;
struct DcRun;
struct ValueTable;
struct Run;
struct RunMachine;
struct Blocks;
struct Runs;
struct FloatTaps;

struct Kernels {
  const char* name;
  int vector_bytes, window_bytes;

  // resize/passes.h
  void (*filter_rows)(const RowFilter&, Rows from, Rows to, int rows);
  void (*blend_rows)(Rows from, Span<const int32_t> weights, Span<uint8_t> to);
  // resize/layout.h
  void (*split_channels)(const uint8_t* from, int channels, int width, Rows to);
  void (*join_channels)(Rows from, int channels, int width, uint8_t* to);
  void (*to_floats)(Bytes from, const float* scale, const float* bias, float* to);
  void (*end_floats)();
  // jpeg/unstuff.h
  Bytes (*unstuff)(Bytes from, uint8_t*& to);
  // jpeg/lockstep.h
  void (*find_blocks)(const Machine&, const uint8_t* stream, Span<Segment>, uint32_t* records);
  void (*read_blocks)(const ValueTable&, const uint8_t* stream, Span<uint64_t> jobs, int16_t* coefficients);
  int16_t (*read_dcs)(const ValueTable&, const uint8_t* stream, const DcRun&, int16_t prediction);
  bool (*read_runs)(const RunMachine&, Span<Run>, const uint8_t* stream_end, int16_t* coefficients);
  // jpeg/idct.h
  bool (*inverse_dct)(const Blocks&, const int16_t* steps, int count, Rows to);
  // jpeg/colour.h
  void (*upsample)(const uint8_t* near, const uint8_t* far, int across, int down, bool lower, Span<uint8_t> to);
  void (*shrink)(Rows from, int across, int down, Span<uint8_t> to);
  void (*to_rgb)(const uint8_t* y, const uint8_t* cb, const uint8_t* cr, int width, Rows to);
  // resize/float_passes.h
  void (*filter_floats)(const float* from, Runs shape, const FloatTaps&, float* to);
};

// Those that this processor runs, fastest first.
std::vector<const Kernels*> available_kernels();

}  // namespace stoker
