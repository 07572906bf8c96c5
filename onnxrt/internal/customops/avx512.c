//go:build amd64 && !purego

#include <immintrin.h>
#include <math.h>
#include <string.h>

#include "host.h"
#include "mingw.h"

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,fma"))), apply_to = function)
#else
#pragma GCC target("avx512f,fma")
#endif

typedef float vec __attribute__((vector_size(64)));
enum {
  LANES = 16,
  PANEL_VECTORS = 4, // 6 rows of them fill 24 of the 32 registers
  BLOCK_DEPTH = 384, // a block of a product's right factor takes half of a 1 MB cache
  BLOCK_COLUMNS = 384,
  ROWS_AHEAD = 0,
};

static inline vec splat(float x) { return _mm512_set1_ps(x); }
static inline vec mul_add(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
static inline float sum_lanes(vec v) { return _mm512_reduce_add_ps(v); }

static inline vec add_scaled(vec sum, vec v, float factor) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(splat(factor)), "v"(v));
  return sum;
}

#define PAIRS
static inline vec add_pairs(vec sum, vec v, float factor) {
#ifdef EMULATE_BFLOAT16 // as Intel's manual defines the instruction, but that denormals are kept
  const __m512i a = (__m512i)splat(factor), b = (__m512i)v, high = _mm512_set1_epi32(0xffff0000);
  sum = mul_add((vec)(a & high), (vec)(b & high), sum);
  return mul_add((vec)_mm512_slli_epi32(a, 16), (vec)_mm512_slli_epi32(b, 16), sum);
#else
  __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(splat(factor)), "v"(v));
  return sum;
#endif
}

static inline vec load_first(const float *p, int n) { return _mm512_maskz_loadu_ps((1 << n) - 1, p); }
static inline void stream(float *p, vec v) { _mm512_stream_ps(p, v); }
static inline void store_first(float *p, vec v, int n) { _mm512_mask_storeu_ps(p, (1 << n) - 1, v); }

static inline void interleave(vec a, vec b, vec *first, vec *second) {
  *first = _mm512_permutex2var_ps(a, _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), b);
  *second =
      _mm512_permutex2var_ps(a, _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31), b);
}

#include "operators.h"

#ifdef __clang__
#pragma clang attribute pop
#endif

const operator_entry *onnxtrain_avx512_operators(void) { return operators; }
