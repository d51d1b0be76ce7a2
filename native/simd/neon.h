// The vector operations on NEON. README.md says what each one means.
#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace stoker {
namespace {

constexpr char kInstructionSet[] = "neon";
constexpr int kBytes = 16;
constexpr int kWindow = 16;

using Vec = uint8x16_t;

inline int16x8_t s16(Vec v) { return vreinterpretq_s16_u8(v); }
inline int32x4_t s32(Vec v) { return vreinterpretq_s32_u8(v); }
inline int64x2_t s64(Vec v) { return vreinterpretq_s64_u8(v); }
inline Vec of16(int16x8_t v) { return vreinterpretq_u8_s16(v); }
inline Vec of32(int32x4_t v) { return vreinterpretq_u8_s32(v); }
inline Vec of64(int64x2_t v) { return vreinterpretq_u8_s64(v); }
// GCC treats the overflow of signed vectors as undefined, so arithmetic that may wrap is unsigned.
inline uint16x8_t u16(Vec v) { return vreinterpretq_u16_u8(v); }
inline uint32x4_t u32(Vec v) { return vreinterpretq_u32_u8(v); }

inline Vec load(const void* from) { return vld1q_u8(static_cast<const uint8_t*>(from)); }
inline Vec load_lanes(const void* from, int stride, int pair_stride) { return load(from); }
inline Vec repeat_lane(const void* from) { return load(from); }
inline Vec shuffle16(Vec a, Vec choice) { return vqtbl1q_u8(a, choice); }
inline void store(void* to, Vec v) { vst1q_u8(static_cast<uint8_t*>(to), v); }
inline Vec splat16(int x) { return of16(vdupq_n_s16(int16_t(x))); }
inline Vec splat32(int x) { return of32(vdupq_n_s32(x)); }
inline Vec bit_or(Vec a, Vec b) { return vorrq_u8(a, b); }
inline Vec add8(Vec a, Vec b) { return vaddq_u8(a, b); }
inline Vec add16(Vec a, Vec b) { return vreinterpretq_u8_u16(vaddq_u16(u16(a), u16(b))); }
inline Vec sub16(Vec a, Vec b) { return vreinterpretq_u8_u16(vsubq_u16(u16(a), u16(b))); }
inline Vec mul16(Vec a, Vec b) { return vreinterpretq_u8_u16(vmulq_u16(u16(a), u16(b))); }
inline Vec add32(Vec a, Vec b) { return vreinterpretq_u8_u32(vaddq_u32(u32(a), u32(b))); }
inline Vec sub32(Vec a, Vec b) { return vreinterpretq_u8_u32(vsubq_u32(u32(a), u32(b))); }
inline Vec scale16(Vec a, Vec b) { return of16(vqrdmulhq_s16(s16(a), s16(b))); }
inline Vec low8(Vec a, Vec b) { return vzip1q_u8(a, b); }
inline Vec high8(Vec a, Vec b) { return vzip2q_u8(a, b); }
inline Vec low16(Vec a, Vec b) { return of16(vzip1q_s16(s16(a), s16(b))); }
inline Vec high16(Vec a, Vec b) { return of16(vzip2q_s16(s16(a), s16(b))); }
inline Vec low32(Vec a, Vec b) { return of32(vzip1q_s32(s32(a), s32(b))); }
inline Vec high32(Vec a, Vec b) { return of32(vzip2q_s32(s32(a), s32(b))); }
inline Vec low64(Vec a, Vec b) { return of64(vzip1q_s64(s64(a), s64(b))); }
inline Vec high64(Vec a, Vec b) { return of64(vzip2q_s64(s64(a), s64(b))); }
inline Vec pack32(Vec a, Vec b) { return of16(vqmovn_high_s32(vqmovn_s32(s32(a)), s32(b))); }
inline Vec pack16(Vec a, Vec b) { return vreinterpretq_u8_s8(vqmovn_high_s16(vqmovn_s16(s16(a)), s16(b))); }
inline Vec pack16_unsigned(Vec a, Vec b) { return vqmovun_high_s16(vqmovun_s16(s16(a)), s16(b)); }
// clang-format off
template <int N> inline Vec left16(Vec a) { return of16(vshlq_n_s16(s16(a), N)); }
template <int N> inline Vec right16(Vec a) { return of16(vshrq_n_s16(s16(a), N)); }
template <int N> inline Vec left32(Vec a) { return of32(vshlq_n_s32(s32(a), N)); }
template <int N> inline Vec right32(Vec a) { return of32(vshrq_n_s32(s32(a), N)); }
// clang-format on

inline Vec dot16(Vec a, Vec b) {
  return of32(vpaddq_s32(vmull_s16(vget_low_s16(s16(a)), vget_low_s16(s16(b))), vmull_high_s16(s16(a), s16(b))));
}
inline Vec add_dot16(Vec sum, Vec a, Vec b) { return add32(sum, dot16(a, b)); }
inline Vec widen(const uint8_t* from) { return vreinterpretq_u8_u16(vmovl_u8(vld1_u8(from))); }
inline Vec fold32(Vec a, Vec b) { return of32(vpaddq_s32(s32(a), s32(b))); }
inline Vec in_order(Vec packed) { return packed; }
inline uint64_t full_bytes(const uint8_t* from) {
  const Vec bits = vreinterpretq_u8_u64(vdupq_n_u64(0x8040201008040201));
  const auto part = [&](int i) { return vandq_u8(vceqq_u8(load(from + 16 * i), vdupq_n_u8(0xFF)), bits); };
  const Vec pairs = vpaddq_u8(vpaddq_u8(part(0), part(1)), vpaddq_u8(part(2), part(3)));
  return vgetq_lane_u64(vreinterpretq_u64_u8(vpaddq_u8(pairs, pairs)), 0);
}

inline Vec pick(const uint8_t* row, const int32_t* starts, Vec choice) {
  return vqtbl1q_u8(load(row + starts[0]), choice);
}

inline void store_halves(uint8_t* low, uint8_t* high, Vec v) {
  vst1_u8(low, vget_low_u8(v));
  vst1_u8(high, vget_high_u8(v));
}

template <bool Stream>
inline void scale_to_floats(const uint8_t* from, const float* scale, const float* bias, float* to) {
  for (int i = 0; i < 16; i += 4) {
    const Vec levels = widen(from + (i & 8));
    const float32x4_t floats = vcvtq_f32_u32(u32(i & 4 ? high16(levels, splat32(0)) : low16(levels, splat32(0))));
    vst1q_f32(to + i, vaddq_f32(vmulq_f32(floats, vld1q_f32(scale + i)), vld1q_f32(bias + i)));
  }
}
inline void end_streaming() {}

}  // namespace
}  // namespace stoker
