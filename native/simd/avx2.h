// The vector operations on AVX2. README.md says what each one means.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace stoker {
namespace {

constexpr char kInstructionSet[] = "avx2";
constexpr int kBytes = 32;
constexpr int kWindow = 16;

using Vec = __m256i;

inline Vec load(const void* from) { return _mm256_loadu_si256(static_cast<const Vec*>(from)); }
inline void store(void* to, Vec v) { _mm256_storeu_si256(static_cast<Vec*>(to), v); }
inline Vec splat16(int x) { return _mm256_set1_epi16(int16_t(x)); }
inline Vec splat32(int x) { return _mm256_set1_epi32(x); }
inline Vec bit_or(Vec a, Vec b) { return _mm256_or_si256(a, b); }
inline Vec add8(Vec a, Vec b) { return _mm256_add_epi8(a, b); }
inline Vec add16(Vec a, Vec b) { return _mm256_add_epi16(a, b); }
inline Vec sub16(Vec a, Vec b) { return _mm256_sub_epi16(a, b); }
inline Vec mul16(Vec a, Vec b) { return _mm256_mullo_epi16(a, b); }
inline Vec add32(Vec a, Vec b) { return _mm256_add_epi32(a, b); }
inline Vec sub32(Vec a, Vec b) { return _mm256_sub_epi32(a, b); }
inline Vec scale16(Vec a, Vec b) { return _mm256_mulhrs_epi16(a, b); }
inline Vec dot16(Vec a, Vec b) { return _mm256_madd_epi16(a, b); }
inline Vec low8(Vec a, Vec b) { return _mm256_unpacklo_epi8(a, b); }
inline Vec high8(Vec a, Vec b) { return _mm256_unpackhi_epi8(a, b); }
inline Vec low16(Vec a, Vec b) { return _mm256_unpacklo_epi16(a, b); }
inline Vec high16(Vec a, Vec b) { return _mm256_unpackhi_epi16(a, b); }
inline Vec low32(Vec a, Vec b) { return _mm256_unpacklo_epi32(a, b); }
inline Vec high32(Vec a, Vec b) { return _mm256_unpackhi_epi32(a, b); }
inline Vec low64(Vec a, Vec b) { return _mm256_unpacklo_epi64(a, b); }
inline Vec high64(Vec a, Vec b) { return _mm256_unpackhi_epi64(a, b); }
inline Vec pack32(Vec a, Vec b) { return _mm256_packs_epi32(a, b); }
inline Vec pack16(Vec a, Vec b) { return _mm256_packs_epi16(a, b); }
inline Vec pack16_unsigned(Vec a, Vec b) { return _mm256_packus_epi16(a, b); }
// clang-format off
template <int N> inline Vec left16(Vec a) { return _mm256_slli_epi16(a, N); }
template <int N> inline Vec right16(Vec a) { return _mm256_srai_epi16(a, N); }
template <int N> inline Vec left32(Vec a) { return _mm256_slli_epi32(a, N); }
template <int N> inline Vec right32(Vec a) { return _mm256_srai_epi32(a, N); }
// clang-format on

inline __m128i load_lane(const void* from) { return _mm_loadu_si128(static_cast<const __m128i*>(from)); }
inline Vec repeat_lane(const void* from) { return _mm256_broadcastsi128_si256(load_lane(from)); }
inline Vec load_lanes(const void* from, int stride, int pair_stride) {
  return _mm256_blend_epi32(repeat_lane(from), repeat_lane(static_cast<const uint8_t*>(from) + stride), 0xF0);
}
inline Vec shuffle16(Vec a, Vec choice) { return _mm256_shuffle_epi8(a, choice); }
inline Vec add_dot16(Vec sum, Vec a, Vec b) { return add32(sum, dot16(a, b)); }
inline Vec widen(const uint8_t* from) { return _mm256_cvtepu8_epi16(load_lane(from)); }
inline Vec fold32(Vec a, Vec b) { return _mm256_permute4x64_epi64(_mm256_hadd_epi32(a, b), 0xD8); }
inline Vec in_order(Vec packed) {
  return _mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

inline void store_halves(uint8_t* low, uint8_t* high, Vec v) {
  v = _mm256_permute4x64_epi64(v, 0xD8);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(low), _mm256_castsi256_si128(v));
  _mm_storeu_si128(reinterpret_cast<__m128i*>(high), _mm256_extracti128_si256(v, 1));
}

inline uint64_t full_bytes(const uint8_t* from) {
  const auto half = [](Vec v) { return uint64_t(uint32_t(_mm256_movemask_epi8(_mm256_cmpeq_epi8(v, splat32(-1))))); };
  return half(load(from)) | half(load(from + 32)) << 32;
}

inline Vec pick(const uint8_t* row, const int32_t* starts, Vec choice) {
  const Vec first = _mm256_castsi128_si256(load_lane(row + starts[0]));
  return _mm256_shuffle_epi8(_mm256_inserti128_si256(first, load_lane(row + starts[1]), 1), choice);
}

template <bool Stream>
inline void scale_to_floats(const uint8_t* from, const float* scale, const float* bias, float* to) {
  for (int i = 0; i < 16; i += 8) {
    const Vec levels = _mm256_cvtepu8_epi32(_mm_loadl_epi64(reinterpret_cast<const __m128i*>(from + i)));
    const __m256 scaled = _mm256_mul_ps(_mm256_cvtepi32_ps(levels), _mm256_loadu_ps(scale + i));
    const __m256 floats = _mm256_add_ps(scaled, _mm256_loadu_ps(bias + i));
    Stream ? _mm256_stream_ps(to + i, floats) : _mm256_storeu_ps(to + i, floats);
  }
}
inline void end_streaming() { _mm_sfence(); }

}  // namespace
}  // namespace stoker
