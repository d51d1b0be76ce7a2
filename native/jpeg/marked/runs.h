// The state machine that reads a run of consecutive blocks in one pass, from a start that is known.
//
// A step has no branch. The lane's state picks a table, the next bits pick an entry, and the entry holds the next
// four coefficients, ready to store. A symbol that does not fit an entry takes further steps, in other modes.
#pragma once

#include <map>
#include <vector>

#include "jpeg/codes.h"
#include "jpeg/header.h"

namespace stoker {

// A lane is one 64-bit number:
//
//   bits 0-15   its state: the next coefficient, plus 64 times its mode, plus kStatesPerBlock for each block of the MCU
//   bits 16-26  how many bits it is past `Run::from`
//   bits 27-63  the place of the next coefficient, in an array with 64 places a block
namespace run {
constexpr int kBitsShift = 16, kPlaceShift = 27;
constexpr uint32_t kMostBits = (1 << (kPlaceShift - kBitsShift)) - 1;
// A block's last coefficient carries into the mode, which makes it kEnded too. kValue + n awaits a value of n bits.
enum Mode { kSymbol, kEnded, kMedium, kLong, kValue = kLong, kModes = kValue + 12 };
constexpr int kStatesPerBlock = 64 * kModes;
constexpr int kLanes = 6, kPlaces = 4;
constexpr int kStepsPerPeek = 57 / kLookupBits, kPeeksPerBurst = 4;
// How many blocks a lane may write to beyond its end, which is looked for only between bursts.
constexpr int kOverrun = 2 * kStepsPerPeek * kPeeksPerBurst + 1;
}  // namespace run

struct Run {
  const uint8_t* from;
  // The lane is done once it has reached `end`.
  uint64_t lane, end;
};

// What an entry adds to the lane, and what it stores. All tables have their values equally far from their steps,
// so that one pointer finds both.
struct RunTable {
  static constexpr size_t kEntries = 40 << 10, kValuesAt = 2 * kEntries;

  uint32_t* steps = nullptr;
  int width = 0;

  STOKER_INLINE static uint64_t* values_of(uint32_t* steps) { return reinterpret_cast<uint64_t*>(steps + kValuesAt); }
  uint64_t* values() const { return values_of(steps); }
};

struct RunMachine {
  static constexpr int kStates = 6 * run::kStatesPerBlock;

  uint32_t* steps[kStates];
  // Added to the lane first: it clears the mode, and moves on from a block that has ended.
  uint64_t fix[kStates];
  // 64 less the table's width.
  uint8_t shift[kStates];
};

class RunTables {
 public:
  RunTables();
  // The machine for a picture's codes. Tables that the last picture had too are not built again.
  const RunMachine& prepare(const Header& header);

 private:
  // For one Huffman table. Near a block's end symbols are taken singly, lest they be the next block's.
  struct Lookups {
    RunTable first, single, medium, longest;
    std::vector<uint8_t> codes;
  };

  RunTable allot(int width);
  void build(Lookups& lookups, Bytes stored, bool is_dc);
  void fill(const Codes& codes, RunTable table, int places, bool leads);
  RunTable rest(const Codes& codes, int width, int places);
  void wire(RunMachine& machine, const std::vector<int>& cycle) const;

  Scratch<uint64_t> memory_;
  size_t allotted_ = 0;
  Lookups dc_[3], ac_[3];
  RunTable values_[12];
  // What can follow an entry's first symbol, by the places and the bits that are left.
  RunTable rests_[run::kPlaces][kLookupBits];
  bool has_rest_[run::kPlaces][kLookupBits] = {};
  // By which tables each block of an MCU has.
  std::map<std::vector<int>, RunMachine> machines_;
};

}  // namespace stoker
