// The vector operations on AVX-512 with VBMI and VNNI (Ice Lake, Zen 4 and later). README.md says what each one means.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace stoker {
namespace {

constexpr char kInstructionSet[] = "avx512";
constexpr int kBytes = 64;
constexpr int kWindow = 64;

using Vec = __m512i;

inline Vec load(const void* from) { return _mm512_loadu_si512(static_cast<const Vec*>(from)); }
inline void store(void* to, Vec v) { _mm512_storeu_si512(static_cast<Vec*>(to), v); }
inline Vec splat16(int x) { return _mm512_set1_epi16(int16_t(x)); }
inline Vec splat32(int x) { return _mm512_set1_epi32(x); }
inline Vec bit_or(Vec a, Vec b) { return _mm512_or_si512(a, b); }
inline Vec add8(Vec a, Vec b) { return _mm512_add_epi8(a, b); }
inline Vec add16(Vec a, Vec b) { return _mm512_add_epi16(a, b); }
inline Vec sub16(Vec a, Vec b) { return _mm512_sub_epi16(a, b); }
inline Vec mul16(Vec a, Vec b) { return _mm512_mullo_epi16(a, b); }
inline Vec add32(Vec a, Vec b) { return _mm512_add_epi32(a, b); }
inline Vec sub32(Vec a, Vec b) { return _mm512_sub_epi32(a, b); }
inline Vec scale16(Vec a, Vec b) { return _mm512_mulhrs_epi16(a, b); }
inline Vec dot16(Vec a, Vec b) { return _mm512_madd_epi16(a, b); }
inline Vec low8(Vec a, Vec b) { return _mm512_unpacklo_epi8(a, b); }
inline Vec high8(Vec a, Vec b) { return _mm512_unpackhi_epi8(a, b); }
inline Vec low16(Vec a, Vec b) { return _mm512_unpacklo_epi16(a, b); }
inline Vec high16(Vec a, Vec b) { return _mm512_unpackhi_epi16(a, b); }
inline Vec low32(Vec a, Vec b) { return _mm512_unpacklo_epi32(a, b); }
inline Vec high32(Vec a, Vec b) { return _mm512_unpackhi_epi32(a, b); }
inline Vec low64(Vec a, Vec b) { return _mm512_unpacklo_epi64(a, b); }
inline Vec high64(Vec a, Vec b) { return _mm512_unpackhi_epi64(a, b); }
inline Vec pack32(Vec a, Vec b) { return _mm512_packs_epi32(a, b); }
inline Vec pack16(Vec a, Vec b) { return _mm512_packs_epi16(a, b); }
inline Vec pack16_unsigned(Vec a, Vec b) { return _mm512_packus_epi16(a, b); }
// clang-format off
template <int N> inline Vec left16(Vec a) { return _mm512_slli_epi16(a, N); }
template <int N> inline Vec right16(Vec a) { return _mm512_srai_epi16(a, N); }
template <int N> inline Vec left32(Vec a) { return _mm512_slli_epi32(a, N); }
template <int N> inline Vec right32(Vec a) { return _mm512_srai_epi32(a, N); }
// clang-format on

inline __m128i load_lane(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline Vec repeat_lane(const void* from) { return _mm512_broadcast_i32x4(load_lane(from)); }
inline Vec shuffle16(Vec a, Vec choice) { return _mm512_shuffle_epi8(a, choice); }

inline Vec load_lanes(const void* from, int stride, int pair_stride) {
  const uint8_t* bytes = static_cast<const uint8_t*>(from);
  Vec v = _mm512_inserti32x4(_mm512_castsi128_si512(load_lane(bytes)), load_lane(bytes + stride), 1);
  v = _mm512_inserti32x4(v, load_lane(bytes + pair_stride), 2);
  return _mm512_inserti32x4(v, load_lane(bytes + pair_stride + stride), 3);
}

inline uint64_t full_bytes(const uint8_t* from) { return _mm512_cmpeq_epi8_mask(load(from), splat32(-1)); }

inline Vec add_dot16(Vec sum, Vec a, Vec b) { return _mm512_dpwssd_epi32(sum, a, b); }
inline Vec widen(const uint8_t* from) {
  return _mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
}

inline Vec fold32(Vec a, Vec b) {
  const Vec even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
  return add32(_mm512_permutex2var_epi32(a, even, b), _mm512_permutex2var_epi32(a, add32(even, splat32(1)), b));
}

inline Vec in_order(Vec packed) {
  return _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), packed);
}

inline void store_halves(uint8_t* low, uint8_t* high, Vec v) {
  v = _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), v);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(low), _mm512_castsi512_si256(v));
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(high), _mm512_extracti64x4_epi64(v, 1));
}

inline Vec pick(const uint8_t* row, const int32_t* starts, Vec choice) {
  return _mm512_maskz_permutexvar_epi8(0x5555555555555555, choice, load(row + starts[0]));
}

template <bool Stream>
inline void scale_to_floats(const uint8_t* from, const float* scale, const float* bias, float* to) {
  const Vec levels = _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  const __m512 scaled = _mm512_mul_ps(_mm512_cvtepi32_ps(levels), _mm512_loadu_ps(scale));
  const __m512 floats = _mm512_add_ps(scaled, _mm512_loadu_ps(bias));
  Stream ? _mm512_stream_ps(to, floats) : _mm512_storeu_ps(to, floats);
}
inline void end_streaming() { _mm_sfence(); }

}  // namespace
}  // namespace stoker
