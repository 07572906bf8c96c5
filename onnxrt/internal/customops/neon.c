//go:build linux && arm64 && !purego

#include <arm_neon.h>
#include <math.h>
#include <string.h>

#include "host.h"

typedef float vec __attribute__((vector_size(16)));
enum {
  LANES = 4,
  PANEL_VECTORS = 4, // 6 rows of them fill 24 of the 32 registers
  BLOCK_DEPTH = 256, // a panel takes half of a 32 KB cache, and a block a core's share of 512 KB
  BLOCK_COLUMNS = 128,
  ROWS_AHEAD = 3, // small cores run in order, so a tile loads its left factor before it is needed
};

static inline vec splat(float x) { return vdupq_n_f32(x); }
static inline vec mul_add(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
static inline float sum_lanes(vec v) { return vaddvq_f32(v); }

static inline vec add_scaled(vec sum, vec v, float factor) {
  __asm__ volatile("fmla %0.4s, %1.4s, %2.s[0]" : "+w"(sum) : "w"(v), "w"(factor));
  return sum;
}

// This is "bfdot sum.4s, v.8h, factor.2h[0]" as a number, since gcc and clang have no common way to allow
// its name in one function. The symbols give each register's number.
#define PAIRS
__asm__(
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".equ .Lv\\n, \\n\n"
    ".endr");
static inline vec add_pairs(vec sum, vec v, float factor) {
  __asm__ volatile(".inst 0x4f40f000 | .L%0 | (.L%1 << 5) | (.L%2 << 16)" : "+w"(sum) : "w"(v), "w"(factor));
  return sum;
}

static inline vec load_first(const float *p, int n) {
  return (vec){n > 0 ? p[0] : 0, n > 1 ? p[1] : 0, n > 2 ? p[2] : 0};
}

static inline void store_first(float *p, vec v, int n) {
  if (n > 0) p[0] = v[0];
  if (n > 1) p[1] = v[1];
  if (n > 2) p[2] = v[2];
}

// These cores notice by themselves when whole lines are being written.
static inline void stream(float *p, vec v) { vst1q_f32(p, v); }

static inline void interleave(vec a, vec b, vec *first, vec *second) {
  *first = vzip1q_f32(a, b);
  *second = vzip2q_f32(a, b);
}

#include "operators.h"

const operator_entry *onnxtrain_neon_operators(void) { return operators; }
