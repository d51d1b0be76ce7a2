#include "jpeg/values.h"

namespace stoker {
namespace {

constexpr int kLongestStep = 57 / kStepsPerPeek;

uint32_t step_of(const Code& code) {
  return uint32_t(code.advance ? code.advance : 64) << job::kPlaceShift | (code.length + code.size);
}

// Lets `code` be the last symbol of the entries whose first `taken` bits are `prefix`.
void add_last(ValueTable& table, const Code& code, uint32_t prefix, int taken, uint32_t step) {
  const uint32_t bits = prefix << code.length | code.bits;
  const int count = kLookups >> (taken + code.length), first = int(bits) * count;
  const uint32_t positive = 0 - (bits << code.size), negative = positive + 1 - (1 << code.size);
  // No step moves more than 64, so that three of them cannot overflow the lane's field.
  std::fill_n(table.step + first, count, (code.advance ? step : step & job::kPositionMask) + step_of(code));
  std::fill_n(table.bias + first, count / 2, int16_t(negative));
  std::fill_n(table.bias + first + count / 2, count - count / 2, int16_t(positive));
}

bool fits(const Code& code, int taken) {
  return taken + code.length + (code.size > 0) <= kLookupBits && taken + code.length + code.size <= kLongestStep;
}

// A second symbol past the end of a block does no harm, since nothing after the end is used.
void add_pairs(ValueTable& table, const Codes& codes, const Code& first) {
  const int taken = first.length + first.size, count = kLookups >> taken;
  const uint32_t lowest = first.bits << first.size;
  uint32_t* const steps = table.step + lowest * count;
  int16_t* const biases = table.bias + lowest * count;
  for (const Code& second : codes) {
    if (taken + second.length > kLookupBits) break;
    if (fits(second, taken)) add_last(table, second, lowest, taken, step_of(first));
  }
  // The first symbol's other values differ only in what they lead with, and in a bias that cancels their bits.
  const uint32_t single = step_of(first);
  uint16_t units[kLookups / 2];
  for (int i = 0; i < count; ++i) units[i] = uint16_t(1 << (uint8_t(steps[i]) - taken));
  for (int bits = 0; bits < 1 << first.size; ++bits) {
    const int16_t value = value_of(bits, first.size), shift = int16_t(value - value_of(0, first.size));
    const int16_t near = first.advance == 1 ? value : 0, far = first.advance == 2 ? value : 0;
    int16_t (*const leading)[2] = table.leading + (lowest + bits) * count;
    for (int i = 0; i < count; ++i) leading[i][0] = near, leading[i][1] = far;
    if (!bits) continue;
    std::copy_n(steps, count, steps + bits * count);
    for (int i = 0; i < count; ++i)
      biases[bits * count + i] = int16_t(biases[i] - bits * units[i] + (steps[i] == single ? shift : 0));
  }
}

}  // namespace

void ValueTable::build(const Codes& codes, Bytes stored) {
  int done = 0;
  if (!codes.is_dc) std::memset(leading, 0, sizeof leading);
  for (const Code& code : codes) {
    if (code.length > kLookupBits) break;
    const int count = kLookups >> code.length;
    add_last(*this, code, 0, 0, 0);
    if (!fits(code, 0)) std::fill_n(step + done, count, 0);
    const bool leads = !codes.is_dc && code.size && code.advance <= 2 && code.length + code.size < kLookupBits - 1;
    if (leads) add_pairs(*this, codes, code);
    done += count;
  }
  std::fill(step + done, step + kLookups, 0);
  std::fill(bias + done, bias + kLookups, 0);
  for (int length = 1, bits = 0, index = 0; length <= 16; ++length, bits *= 2) {
    offset[length] = index - bits;
    index += stored[length - 1];
    limit[length] = bits += stored[length - 1];
  }
  std::copy(stored.begin() + 16, stored.end(), symbols);
}

Symbol ValueTable::slowly(uint64_t bits) const {
  // Limits grow with the length, so counting those that are passed finds it without a branch.
  int length = 1;
  for (int i = 1; i <= 16; ++i) length += int32_t(bits >> (64 - i)) >= limit[i];
  // Blocks were checked when they were found, so only a lane past the end of its own finds no code.
  if (length > 16) return {job::kDone, 0};
  const int32_t prefix = int32_t(bits >> (64 - length));
  // A DC symbol looks like an AC one with no run, and its advance is not used.
  const Code code = code_of(prefix, length, symbols[prefix + offset[length]], false);
  return {step_of(code), value_of(int(bits >> (64 - length - code.size)) & ((1 << code.size) - 1), code.size)};
}

}  // namespace stoker
