// Huffman decoding on several lanes at once. Part of simd/kernels.cpp.
//
// Each symbol's position depends on the one before, so one stream leaves a core mostly waiting on
// loads. These loops advance independent lanes in turn, with no branch that depends on the data, so
// the waits overlap. tables.h, values.h and runs.h describe the lanes.
#pragma once

#include "jpeg/marked/runs.h"
#include "jpeg/stream.h"
#include "jpeg/tables.h"

namespace stoker {
namespace {

template <int Lanes>
inline void burst(const Machine& machine, const uint8_t* stream, uint64_t (&saved)[Lanes], uint32_t* records) {
  uint64_t lanes[Lanes], bits[Lanes];
  STOKER_UNROLL for (int i = 0; i < Lanes; ++i) lanes[i] = saved[i];
  for (int round = 0; round < kPeeksPerBurst; ++round) {
    STOKER_UNROLL for (int i = 0; i < Lanes; ++i) bits[i] = peek(stream, uint32_t(lanes[i]) >> state::kPositionShift);
    STOKER_UNROLL for (int step = 0; step < kStepsPerPeek; ++step) {
      STOKER_UNROLL for (int i = 0; i < Lanes; ++i) {
        const uint32_t now = lanes[i] & state::kMask;
        const uint64_t entry = machine.table[now][bits[i] >> (64 - kLookupBits)];
        lanes[i] += machine.fix[now] + entry;
        bits[i] <<= entry >> state::kPositionShift;
        records[lanes[i] >> state::kRecordShift] = uint32_t(lanes[i]);
      }
    }
  }
  STOKER_UNROLL for (int i = 0; i < Lanes; ++i) saved[i] = lanes[i];
}

inline bool is_done(const Segment& segment) {
  return uint32_t(segment.lane) >> state::kPositionShift >= segment.end &&
         segment.lane >> state::kRecordShift > segment.first_record;
}

// A lane that finishes takes the next segment. Once there is none, the rest go on in a narrower loop.
template <int Lanes>
void find_blocks_on(const Machine& machine, const uint8_t* stream, Segment** running, int count, Span<Segment> waiting,
                    uint32_t* records) {
  for (;;) {
    for (; count < Lanes && waiting.size; waiting = waiting.from(1)) running[count++] = waiting.data;
    if (count < Lanes) break;
    uint64_t lanes[Lanes];
    for (int i = 0; i < Lanes; ++i) lanes[i] = running[i]->lane;
    burst(machine, stream, lanes, records);
    count = 0;
    for (int i = 0; i < Lanes; ++i) {
      running[i]->lane = lanes[i];
      if (!is_done(*running[i])) running[count++] = running[i];
    }
  }
  if constexpr (Lanes > 1) find_blocks_on<Lanes - 1>(machine, stream, running, count, waiting, records);
}

void find_blocks(const Machine& machine, const uint8_t* stream, Span<Segment> segments, uint32_t* records) {
  Segment* running[kFindingLanes];
  find_blocks_on<kFindingLanes>(machine, stream, running, 0, segments, records);
}

// Blocks end unpredictably, and compilers would make this a branch.
inline void take_if_done(uint64_t& lane, const uint64_t*& next) {
#if defined(__GNUC__) && defined(__x86_64__)
  uint64_t step;
  asm("cmpl %[done], %k[lane]; cmovae %[job], %[lane]; lea 8(%[next]), %[step]; cmovae %[step], %[next]"
      : [lane] "+&r"(lane), [next] "+&r"(next), [step] "=&r"(step)
      : [done] "i"(job::kDone), [job] "m"(*next)
      : "cc");
#else
  const uint64_t done = uint32_t(lane) >= job::kDone;
  lane ^= (lane ^ *next) & (0 - done);
  next += done;
#endif
}

STOKER_APART uint64_t read_slowly(const ValueTable& table, const uint8_t* stream, uint64_t lane,
                                  int16_t* coefficients) {
  const Symbol symbol = table.slowly(peek(stream, lane & job::kPositionMask));
  lane += symbol.step;
  coefficients[(lane >> job::kPlaceShift) - 1] = symbol.value;
  return lane;
}

STOKER_INLINE inline void read_symbols(const ValueTable& table, const uint8_t* stream, uint64_t (&lanes)[kReadingLanes],
                                       int16_t* coefficients) {
  uint64_t bits[kReadingLanes];
  STOKER_UNROLL for (int i = 0; i < kReadingLanes; ++i) bits[i] = peek(stream, lanes[i] & job::kPositionMask);
  STOKER_UNROLL for (int step = 0; step < kStepsPerPeek; ++step) {
    STOKER_UNROLL for (int i = 0; i < kReadingLanes; ++i) {
      const uint64_t index = bits[i] >> (64 - kLookupBits);
      const uint64_t entry = table.step[index];
      if (STOKER_RARELY(entry == 0)) {
        lanes[i] = read_slowly(table, stream, lanes[i], coefficients);
        bits[i] = peek(stream, lanes[i] & job::kPositionMask);
        continue;
      }
      std::memcpy(coefficients + (lanes[i] >> job::kPlaceShift), table.leading[index], 4);
      lanes[i] += entry;
      coefficients[(lanes[i] >> job::kPlaceShift) - 1] = int16_t((bits[i] >> (-entry & 63)) + table.bias[index]);
      bits[i] <<= entry & 63;
    }
  }
}

// Reads the AC coefficients of each job's block. A lane looks for the end of its block only once a peek,
// since steps past it are harmless. `jobs` has room for kReadingLanes more, and the first block of
// `coefficients` is for idle lanes to write to.
void read_blocks(const ValueTable& table, const uint8_t* stream, Span<uint64_t> jobs, int16_t* coefficients) {
  constexpr uint64_t kIdle = uint64_t(63) << job::kPlaceShift;
  uint64_t lanes[kReadingLanes];
  for (int i = 0; i < kReadingLanes; ++i) jobs.data[jobs.size + i] = kIdle;
  const uint64_t* next = jobs.data;
  STOKER_UNROLL for (int i = 0; i < kReadingLanes; ++i) lanes[i] = *next++;
  while (next < jobs.data + jobs.size) {
    read_symbols(table, stream, lanes, coefficients);
    STOKER_UNROLL for (int i = 0; i < kReadingLanes; ++i) take_if_done(lanes[i], next);
  }
  for (uint64_t busy = 1; busy;) {
    read_symbols(table, stream, lanes, coefficients);
    busy = 0;
    STOKER_UNROLL for (int i = 0; i < kReadingLanes; ++i) {
      next = &kIdle;
      take_if_done(lanes[i], next);
      busy |= lanes[i] ^ kIdle;
    }
  }
}

// Adds up DC differences, and moves each start past its own. The starts are known, so the loads overlap.
int16_t read_dcs(const ValueTable& table, const uint8_t* stream, const DcRun& blocks, int16_t prediction) {
  const DcRun run = blocks;
  const auto read = [&](size_t block) {
    const uint64_t bits = peek(stream, run.starts[block]), index = bits >> (64 - kLookupBits);
    Symbol symbol{table.step[index], int16_t((bits >> (-table.step[index] & 63)) + table.bias[index])};
    if (STOKER_RARELY(symbol.step == 0)) symbol = table.slowly(bits);
    run.starts[block] += uint8_t(symbol.step);
    run.values[block] = prediction = int16_t(prediction + symbol.value);
  };
  for (size_t first = 0; first < size_t(run.mcus) * run.all; first += run.all) {
    read(first);
    for (int block = 1; block < run.own; ++block) read(first + block);
  }
  return prediction;
}

template <int Lanes>
bool read_runs_on(const RunMachine& machine, Span<Run> runs, const uint8_t* stream_end, int16_t* coefficients) {
  using namespace run;
  if constexpr (Lanes > 1) {
    if (runs.size < Lanes) return read_runs_on<Lanes - 1>(machine, runs, stream_end, coefficients);
  }
  uint64_t lanes[Lanes], bits[Lanes];
  const uint8_t* from[Lanes];
  STOKER_UNROLL for (int i = 0; i < Lanes; ++i) lanes[i] = runs[i].lane, from[i] = runs[i].from;
  bool is_done = false, is_outside = false;
  while (!(is_done | is_outside)) {
    for (int round = 0; round < run::kPeeksPerBurst; ++round) {
      STOKER_UNROLL for (int i = 0; i < Lanes; ++i) bits[i] = peek(from[i], lanes[i] >> kBitsShift & kMostBits);
      STOKER_UNROLL for (int step = 0; step < run::kStepsPerPeek; ++step) {
        STOKER_UNROLL for (int i = 0; i < Lanes; ++i) {
          const uint64_t now = uint16_t(lanes[i]), index = bits[i] >> machine.shift[now];
          uint32_t* const steps = machine.steps[now];
          const uint32_t entry = steps[index];
          lanes[i] += machine.fix[now];
          std::memcpy(coefficients + (lanes[i] >> kPlaceShift), RunTable::values_of(steps) + index, 8);
          lanes[i] += entry;
          bits[i] <<= entry >> kBitsShift & 63;
        }
      }
    }
    STOKER_UNROLL for (int i = 0; i < Lanes; ++i) {
      const uint64_t whole_bytes = lanes[i] & (kMostBits & ~7) << kBitsShift;
      lanes[i] -= whole_bytes, from[i] += whole_bytes >> (kBitsShift + 3);
      is_done |= lanes[i] >= runs[i].end, is_outside |= from[i] > stream_end + Stream::kPadding / 2;
    }
  }
  STOKER_UNROLL for (int i = 0; i < Lanes; ++i) runs[i].lane = lanes[i], runs[i].from = from[i];
  return !is_outside;
}

// Goes on until one of the runs is done. False if one has left the stream.
bool read_runs(const RunMachine& machine, Span<Run> runs, const uint8_t* stream_end, int16_t* coefficients) {
  return read_runs_on<run::kLanes>(machine, runs, stream_end, coefficients);
}

}  // namespace
}  // namespace stoker
