// The vector layer. Kernels use only what is here, and the compiler's operators on vectors.
//
// Each instruction set's file defines vec, its LANES, the sizes of a product's blocks, and:
//   splat(x)                        x in every lane
//   mul_add(a, b, c)                a * b + c, rounded once
//   add_scaled(sum, v, factor)      sum + v * factor, in assembly, or compilers move a tile's sums between registers
//   add_pairs(sum, v, factor)       the same for pairs of bfloat16, if it defines PAIRS; see bfloat16.h
//   sum_lanes(v)                    the sum of the lanes
//   load_first, store_first         load and store, for fewer than LANES values
//   stream(p, v)                    an aligned store that passes the caches by
//   interleave(a, b, first, second) lanes from a and b in turn
#pragma once

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

// A comparison of vectors gives all ones in the lanes where it holds.
typedef int32_t mask __attribute__((vector_size(sizeof(vec))));

enum { LINE = 16 }; // the floats in a cache line

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t most(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
INLINE int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// load reads up to n values, and gives zeros for the rest. store writes up to n.
INLINE vec load(const float *p, int64_t n) {
  if (__builtin_expect(n < LANES, 0)) return load_first(p, n);
  vec v;
  memcpy(&v, p, sizeof v);
  return v;
}

INLINE void store(float *p, vec v, int64_t n) {
  if (__builtin_expect(n < LANES, 0)) {
    store_first(p, v, n);
  } else {
    memcpy(p, &v, sizeof v);
  }
}

// An ordinary store first reads its line from memory. Streaming saves that, which pays for a result
// that would not stay in the cache anyway. Its rows must be whole lines.
static bool streaming_pays(const float *result, int64_t size, int64_t row_size) {
  enum { LEAST_STREAMED = 1 << 19 };
  return size >= LEAST_STREAMED && row_size % LINE == 0 && (uintptr_t)result % (LINE * sizeof(float)) == 0;
}

INLINE void put(float *p, vec v, int64_t n, bool streams) {
  if (streams) {
    stream(p, v);
  } else {
    store(p, v, n);
  }
}

INLINE void add_to(float *p, vec v, int64_t n) { store(p, load(p, n) + v, n); }

// EACH_VECTOR steps i through size values. n is how many are left, for load and store.
#define EACH_VECTOR(i, n, size) for (int64_t i = 0, n = (size); n > 0; i += LANES, n -= LANES)

INLINE void copy_values(float *to, const float *from, int64_t size) {
  EACH_VECTOR(i, n, size) store(to + i, load(from + i, n), n);
}

INLINE void clear_values(float *to, int64_t size) {
  EACH_VECTOR(i, n, size) store(to + i, splat(0), n);
}

INLINE vec choose(mask where, vec yes, vec no) { return (vec)(((mask)yes & where) | ((mask)no & ~where)); }
INLINE vec only(mask where, vec v) { return (vec)((mask)v & where); }
INLINE vec larger(vec a, vec b) { return choose(a > b, a, b); }

INLINE float max_lanes(vec v) {
  UNROLLED for (int left = LANES; left > 1; left /= 2) {
    vec first, second; // the two halves, with each lane twice
    interleave(v, v, &first, &second);
    v = larger(first, second);
  }
  return v[0];
}

// exp_negative is for x <= 0. It gives 0 rather than a denormal, which would slow all that follows.
INLINE vec exp_negative(vec x) {
  const float rounder = 0x1.8p23f; // adding it leaves the nearest integer in the low bits
  vec shifted = mul_add(x, splat(1.44269504f), splat(rounder)), twos = shifted - rounder;
  vec rest = mul_add(twos, splat(2.12194440e-4f), mul_add(twos, splat(-0.693359375f), x));
  vec series = splat(1.0f / 5040);
  const float taylor[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1, 1};
  UNROLLED for (int i = 0; i < 7; i++) series = mul_add(series, rest, splat(taylor[i]));
  vec power = (vec)((((mask)shifted + 127) & 0xff) << 23);
  return only(~(x < -80.0f), series * power);
}

// transpose_square turns up to LANES rows and columns. Interleaving the two halves of the rows
// moves one bit of the row number into the column number.
INLINE void transpose_square(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows,
                             int64_t columns) {
  vec v[LANES], next[LANES];
  UNROLLED for (int i = 0; i < LANES; i++) v[i] = i < rows ? load(from + i * from_step, columns) : splat(0);
  UNROLLED for (int bit = 1; bit < LANES; bit *= 2) {
    UNROLLED for (int i = 0; i < LANES / 2; i++) interleave(v[i], v[i + LANES / 2], &next[2 * i], &next[2 * i + 1]);
    UNROLLED for (int i = 0; i < LANES; i++) v[i] = next[i];
  }
  UNROLLED for (int i = 0; i < LANES; i++) {
    if (i < columns) store(to + i * to_step, v[i], rows);
  }
}

// transpose writes the columns of a matrix as rows.
static void transpose(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t rows, int64_t columns) {
  EACH_VECTOR(i, height, rows) {
    EACH_VECTOR(j, width, columns) {
      if (height >= LANES && width >= LANES) {
        transpose_square(to + j * to_step + i, to_step, from + i * from_step + j, from_step, LANES, LANES);
      } else {
        transpose_square(to + j * to_step + i, to_step, from + i * from_step + j, from_step, height, width);
      }
    }
  }
}
