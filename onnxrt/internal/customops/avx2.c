//go:build amd64 && !purego

#include <immintrin.h>
#include <math.h>
#include <string.h>

#include "host.h"
#include "mingw.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif

typedef float vec __attribute__((vector_size(32)));
enum {
  LANES = 8,
  PANEL_VECTORS = 2, // 6 rows of them fill 12 of the 16 registers
  BLOCK_DEPTH = 256, // a block of a product's right factor fits a 256 KB cache
  BLOCK_COLUMNS = 192,
  ROWS_AHEAD = 0,
};

static inline vec splat(float x) { return _mm256_set1_ps(x); }
static inline vec mul_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }

static inline float sum_lanes(vec v) {
  __m128 half = _mm256_castps256_ps128(v) + _mm256_extractf128_ps(v, 1);
  return (half[0] + half[1]) + (half[2] + half[3]);
}

static inline vec add_scaled(vec sum, vec v, float factor) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(splat(factor)), "v"(v));
  return sum;
}

static inline __m256i first_lanes(int n) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(n), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
static inline vec load_first(const float *p, int n) { return _mm256_maskload_ps(p, first_lanes(n)); }
static inline void stream(float *p, vec v) { _mm256_stream_ps(p, v); }
static inline void store_first(float *p, vec v, int n) { _mm256_maskstore_ps(p, first_lanes(n), v); }

static inline void interleave(vec a, vec b, vec *first, vec *second) {
  vec low = _mm256_unpacklo_ps(a, b), high = _mm256_unpackhi_ps(a, b);
  *first = _mm256_permute2f128_ps(low, high, 0x20);
  *second = _mm256_permute2f128_ps(low, high, 0x31);
}

#include "operators.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const operator_entry *onnxtrain_avx2_operators(void) { return operators; }
