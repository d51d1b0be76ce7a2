#include "jpeg/marked/runs.h"

namespace stoker {
namespace {

using namespace run;

// Narrow tables stay in the first-level cache, and are quick to build.
constexpr int kSeveralBits = 10, kDcBits = 8, kSingleBits = 8;

constexpr uint32_t step_of(int bits, int advance, int mode) {
  return uint32_t(advance) << kPlaceShift | bits << kBitsShift | (64 * mode + advance);
}

// No stream that was found whole has such a code, but a lane past the end of its run may meet one.
constexpr uint32_t kNoCode = step_of(8, 1, kSymbol);

// Takes a code, and leaves its value to the next step.
uint32_t code_alone(const Code& code, int bits_taken = 0) {
  const int bits = code.length - bits_taken;
  if (!code.valid) return kNoCode;
  if (!code.advance) return step_of(bits, 0, kEnded);
  return code.size ? step_of(bits, code.advance - 1, kValue + code.size) : step_of(bits, code.advance, kSymbol);
}

uint64_t in_place(int16_t value, int place) {
  int16_t places[kPlaces] = {};
  places[place] = value;
  uint64_t all;
  std::memcpy(&all, places, sizeof all);
  return all;
}

void set(RunTable table, int first, int end, uint32_t step, uint64_t values = 0) {
  std::fill(table.steps + first, table.steps + end, step);
  std::fill(table.values() + first, table.values() + end, values);
}

// The codes that are too long for some narrow table. Nothing else in these tables is ever looked up.
void fill_longer(const Codes& codes, RunTable table, int prefix, int narrowest) {
  const int length = prefix + table.width, skipped = (1 << length) - (1 << table.width);
  const int end = prefix ? 1 << table.width : kLookups - (kLookups >> kLongPrefix);
  int done = 0;
  for (const Code& code : codes) {
    if (code.length > length) break;
    const int first = int(code.bits << (length - code.length)) - skipped;
    if (first >= end) return;
    done = std::max(first + (1 << (length - code.length)), 0);
    if (code.length > narrowest && first >= 0) set(table, first, done, code_alone(code, prefix));
  }
  if (done < end) set(table, done, end, kNoCode);
}

}  // namespace

RunTables::RunTables() {
  memory_.reserve(2 * RunTable::kEntries);
  for (int set = 0; set < 3; ++set) {
    dc_[set] = {allot(kDcBits), {}, allot(kLookupBits), allot(kLookupBits), {}};
    ac_[set] = {allot(kSeveralBits), allot(kSingleBits), allot(kLookupBits), allot(kLookupBits), {}};
  }
  for (int places = 0; places < kPlaces; ++places) {
    for (int width = 1; width < kSeveralBits - 1; ++width) rests_[places][width] = allot(width);
  }
  for (int size = 1; size < int(std::size(values_)); ++size) {
    values_[size] = allot(size);
    for (int bits = 0; bits < 1 << size; ++bits)
      set(values_[size], bits, bits + 1, step_of(size, 1, kSymbol), in_place(value_of(bits, size), 0));
  }
}

RunTable RunTables::allot(int width) {
  const RunTable table{reinterpret_cast<uint32_t*>(memory_.data() + allotted_), width};
  allotted_ += size_t(1) << width;
  return table;
}

const RunMachine& RunTables::prepare(const Header& header) {
  const auto same = [](const auto& a, Bytes b) { return std::equal(a.begin(), a.end(), b.begin(), b.end()); };
  std::vector<int> cycle;
  int used = 0;
  for (int c = 0; c < header.channels; ++c) {
    const Component& component = header.components[c];
    int set = 0;
    while (set < used && !(same(dc_[set].codes, component.dc) && same(ac_[set].codes, component.ac))) ++set;
    used = std::max(used, set + 1);
    if (!same(dc_[set].codes, component.dc)) build(dc_[set], component.dc, true);
    if (!same(ac_[set].codes, component.ac)) build(ac_[set], component.ac, false);
    cycle.insert(cycle.end(), component.across * component.down, set);
  }
  const auto [known, is_new] = machines_.try_emplace(cycle);
  if (is_new) wire(known->second, cycle);
  return known->second;
}

void RunTables::build(Lookups& lookups, Bytes stored, bool is_dc) {
  lookups.codes.assign(stored.begin(), stored.end());
  const Codes codes(stored, is_dc);
  std::memset(has_rest_, 0, sizeof has_rest_);
  fill(codes, lookups.first, is_dc ? 0 : kPlaces, true);
  if (!is_dc) fill(codes, lookups.single, 0, true);
  fill_longer(codes, lookups.medium, 0, is_dc ? kDcBits : kSingleBits);
  fill_longer(codes, lookups.longest, kLongPrefix, is_dc ? kDcBits : kSingleBits);
}

// Each entry takes the whole symbols that fit its bits and its places. If the table `leads`, it is looked up itself,
// so each entry has to take something, and with no places it takes one symbol.
void RunTables::fill(const Codes& codes, RunTable table, int places, bool leads) {
  const int room = leads ? kPlaces : places, first_place = kPlaces - room;
  int done = 0;
  for (const Code& code : codes) {
    if (code.length > table.width) break;
    const int end = done + (1 << (table.width - code.length)), left = table.width - code.length - code.size;
    if (!code.valid || !code.advance || code.advance > room || left < 0) {
      set(table, done, end, leads || !code.advance ? code_alone(code) : 0);
      done = end;
      continue;
    }
    const uint32_t step = step_of(code.length + code.size, code.advance, kSymbol);
    const RunTable next = places && left ? rest(codes, left, places - code.advance) : RunTable{};
    for (int bits = 0; done < end; ++bits, done += 1 << left) {
      const uint64_t value = in_place(value_of(bits, code.size), first_place + code.advance - 1);
      if (!next.steps) {
        set(table, done, done + (1 << left), step, value);
        continue;
      }
      for (int i = 0; i < 1 << left; ++i) table.steps[done + i] = step + next.steps[i];
      for (int i = 0; i < 1 << left; ++i) table.values()[done + i] = value | next.values()[i];
    }
  }
  const int all = 1 << table.width, long_ones = leads ? std::max(done, all - (all >> kLongPrefix)) : all;
  set(table, done, long_ones, leads ? step_of(0, 0, kMedium) : 0);
  set(table, long_ones, all, step_of(kLongPrefix, 0, kLong));
}

RunTable RunTables::rest(const Codes& codes, int width, int places) {
  if (!has_rest_[places][width]) fill(codes, rests_[places][width], places, false);
  has_rest_[places][width] = true;
  return rests_[places][width];
}

void RunTables::wire(RunMachine& machine, const std::vector<int>& cycle) const {
  const int blocks = int(cycle.size());
  for (int state = 0; state < blocks * kStatesPerBlock; ++state) {
    const int block = state / kStatesPerBlock, mode = state % kStatesPerBlock / 64, k = state % 64;
    const Lookups& own = (k ? ac_ : dc_)[cycle[block]];
    RunTable table = mode > kValue      ? values_[mode - kValue]
                     : mode == kLong    ? own.longest
                     : mode == kMedium  ? own.medium
                     : k + kPlaces < 64 ? own.first
                                        : own.single;
    machine.fix[state] = uint64_t(-64 * mode);
    if (mode == kEnded) {
      const int next = (block + 1) % blocks;
      table = dc_[cycle[next]].first;
      machine.fix[state] = (uint64_t(-k & 63) << kPlaceShift) + next * kStatesPerBlock - state;
    }
    machine.steps[state] = table.steps;
    machine.shift[state] = uint8_t(64 - table.width);
  }
}

}  // namespace stoker
