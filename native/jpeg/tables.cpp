#include "jpeg/tables.h"

namespace stoker {
namespace {

uint16_t entry(int bits, int advance) { return uint16_t(bits << state::kPositionShift | advance); }

uint16_t fault(bool is_dc) { return entry(8, state::kFull + is_dc); }

uint16_t entry(const Code& code, bool is_dc, int bits_taken = 0) {
  if (!code.valid) return fault(is_dc);
  return entry(code.length + code.size - bits_taken, code.advance ? code.advance : state::kEnded);
}

// Fills the entries of a table of `width` bits whose first code fits, and returns how many those are.
// Where bits are left, `narrower[w]`, the table of w bits, says what else they hold.
int fill(const Codes& codes, int width, uint16_t* table, const uint16_t* const* narrower) {
  uint16_t* to = table;
  for (const Code& code : codes) {
    if (code.length > width) break;
    const uint16_t first = entry(code, codes.is_dc);
    const int count = 1 << (width - code.length), left = width - code.length - code.size;
    if (!narrower || left < 1 || !code.valid || !code.advance) {
      std::fill_n(to, count, first);
    } else {
      const uint16_t* rest = narrower[left];
      for (int i = 0; i < 1 << left; ++i) {
        const uint16_t both = uint16_t(first + rest[i]);
        to[i] = int16_t(both & (state::kEnded - 1)) <= BlockTables::kFarthest ? both : first;
      }
      for (int done = 1 << left; done < count; done *= 2) std::copy_n(to, done, to + done);
    }
    to += count;
  }
  return int(to - table);
}

void fill_whole(const Codes& codes, uint16_t* table, const uint16_t* const* narrower) {
  const int filled = fill(codes, kLookupBits, table, narrower);
  const int long_ones = std::max(filled, kLookups - (kLookups >> kLongPrefix));
  std::fill(table + filled, table + long_ones, fault(codes.is_dc));
  std::fill(table + long_ones, table + kLookups, entry(kLongPrefix, state::kInLong));
}

// Only the part that a short code does not cover is ever looked up.
void fill_long(const Codes& codes, uint16_t* table) {
  constexpr uint32_t kFirst = (1 << 16) - kLookups;
  uint32_t done = 0;
  for (const Code& code : codes) {
    const uint32_t begin = code.bits << (16 - code.length), end = (code.bits + 1) << (16 - code.length);
    if (end <= kFirst) continue;
    if (code.length > kLookupBits)
      std::fill_n(table + (begin - kFirst), end - begin, entry(code, codes.is_dc, kLongPrefix));
    done = end - kFirst;
  }
  std::fill(table + done, table + kLookups, fault(codes.is_dc));
}

}  // namespace

void BlockTables::build(Bytes dc_codes, Bytes ac_codes) {
  dc_codes_.assign(dc_codes.begin(), dc_codes.end());
  ac_codes_.assign(ac_codes.begin(), ac_codes.end());
  const Codes dcs(dc_codes, true), acs(ac_codes, false);

  uint16_t memory[kLookups] = {};
  const uint16_t* narrower[kLookupBits] = {};
  for (int width = 1; width < kLookupBits; ++width) {
    narrower[width] = memory + (1 << width);
    fill(acs, width, memory + (1 << width), narrower);
  }
  fill_whole(dcs, first, narrower);
  fill_whole(acs, several, narrower);
  fill_whole(acs, single, nullptr);
  fill_long(dcs, long_dc);
  fill_long(acs, long_ac);
  dc.build(dcs, dc_codes);
  ac.build(acs, ac_codes);
}

bool BlockTables::is_for(Bytes dc_codes, Bytes ac_codes) const {
  return std::equal(dc_codes.begin(), dc_codes.end(), dc_codes_.begin(), dc_codes_.end()) &&
         std::equal(ac_codes.begin(), ac_codes.end(), ac_codes_.begin(), ac_codes_.end());
}

void Tables::prepare(const Header& header) {
  std::vector<int> cycle;
  int used = 0;
  for (int c = 0; c < header.channels; ++c) {
    const Component& component = header.components[c];
    int set = 0;
    while (set < used && !sets_[set].is_for(component.dc, component.ac)) ++set;
    if (set == used && !sets_[used++].is_for(component.dc, component.ac)) sets_[set].build(component.dc, component.ac);
    set_of_[c] = set;
    cycle.insert(cycle.end(), component.across * component.down, set);
  }
  if (used == 1) cycle.resize(1);
  if (cycle == cycle_) return;
  cycle_ = cycle;
  wire();
}

void Tables::wire() {
  using namespace state;
  for (int block = 0; block < period(); ++block) {
    const int next = (block + 1) % period();
    const BlockTables& own = sets_[cycle_[block]];
    for (int k = 0; k < 256; ++k) {
      const int now = block << kBlockShift | k;
      if (k < kFull) {
        machine_.table[now] = k == 0 ? own.first : k + BlockTables::kFarthest < kFull ? own.several : own.single;
        machine_.fix[now] = 0;
      } else if (k < kInLong) {
        machine_.table[now] = sets_[cycle_[next]].first;
        machine_.fix[now] = (uint64_t(1) << kRecordShift) + (next << kBlockShift) - now;
      } else {
        machine_.table[now] = k == kInLong ? own.long_dc : own.long_ac;
        machine_.fix[now] = uint64_t(-kInLong);
      }
    }
  }
}

}  // namespace stoker
