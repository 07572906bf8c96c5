// Products of so few rows that they would not fill a vector. Each reads its right factor once, in order and in place.
#pragma once

#include "product.h"
#include "rows.h"

enum {
  DOTTED_TOGETHER = PANEL_VECTORS, // rows, whose sums fit the registers
  DOTTED_COLUMNS = 4,
  SUMMED_TOGETHER = 8, // rows of the right factor
  SUMMED_COLUMNS = 1024,
};

// waits_for_memory holds where the right factor is too large for a core's cache, and the rows do not repay packing.
static bool waits_for_memory(const product *p) {
  enum { LONGEST_SUM = 1 << 14 }; // one as long as a vocabulary must be added in blocks, or it loses its small terms
  return p->rows < LANES && p->depth * p->columns >= 1 << 19 && least(p->depth, p->columns) >= 16 * LANES &&
         p->depth <= LONGEST_SUM;
}

// dot_tile takes the dot products of some rows with up to DOTTED_COLUMNS columns.
INLINE void dot_tile(const product *p, int64_t row, const int rows, int64_t column, int64_t end) {
  const float *left = starting_at(p->left, row, 0).data, *right[DOTTED_COLUMNS];
  for (int j = 0; j < DOTTED_COLUMNS; j++) right[j] = starting_at(p->right, 0, least(column + j, end - 1)).data;
  vec sums[DOTTED_TOGETHER][DOTTED_COLUMNS] = {{{0}}};
  const int64_t ahead = row == 0 ? DOTTED_COLUMNS * p->right.column_step : 0;
  EACH_VECTOR(k, n, p->depth) {
    vec factors[DOTTED_COLUMNS];
    UNROLLED for (int j = 0; j < DOTTED_COLUMNS; j++) {
      if (rows > 1) __builtin_prefetch(right[j] + k + ahead, 0, 2);
      factors[j] = load(right[j] + k, n);
    }
    UNROLLED for (int i = 0; i < rows; i++) {
      vec values = load(left + i * p->left.row_step + k, n);
      UNROLLED for (int j = 0; j < DOTTED_COLUMNS; j++) sums[i][j] = mul_add(values, factors[j], sums[i][j]);
    }
  }
  UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < DOTTED_COLUMNS; j++) {
    if (column + j >= end) continue;
    p->result[(row + i) * p->columns + column + j] = sum_lanes(sums[i][j]) + (p->bias ? p->bias[column + j] : 0);
  }
}

// dot_columns is for a right factor that is stored as its transpose.
static void dot_columns(const void *job, int64_t start, int64_t end, float *unused) {
  const product p = *(const product *)job;
  for (int64_t column = start; column < end; column += DOTTED_COLUMNS) {
    int64_t row = 0;
    for (; row + DOTTED_TOGETHER <= p.rows; row += DOTTED_TOGETHER) dot_tile(&p, row, DOTTED_TOGETHER, column, end);
    for (; row < p.rows; row++) dot_tile(&p, row, 1, column, end);
  }
}

// add_multiples adds some rows of the right factor to each of the result's, in some columns.
INLINE void add_multiples(const product *p, int64_t first, const int count, region r) {
  const float *right = starting_at(p->right, first, r.column).data;
  const int64_t step = p->right.row_step;
  EACH_VECTOR(i, n, r.columns) {
    vec factors[SUMMED_TOGETHER];
    UNROLLED for (int k = 0; k < count; k++) {
      __builtin_prefetch(right + (k + count) * step + i, 0, 2);
      factors[k] = load(right + k * step + i, n);
    }
    for (int64_t row = 0; row < r.rows; row++) {
      const float *left = p->left.data + row * p->left.row_step + first;
      vec sum = splat(0);
      UNROLLED for (int k = 0; k < count; k++) sum = mul_add(splat(left[k]), factors[k], sum);
      add_to(p->result + row * p->columns + r.column + i, sum, n);
    }
  }
}

static void sum_multiples(const void *job, int64_t index, float *unused) {
  const product p = *(const product *)job;
  const int64_t width = round_up(ceil_div(p.columns, ceil_div(p.columns, SUMMED_COLUMNS)), LANES);
  const region r = {0, index * width, p.rows, least(width, p.columns - index * width)};
  for (int64_t row = 0; row < p.rows; row++) {
    float *sums = p.result + row * p.columns + r.column;
    EACH_VECTOR(i, n, r.columns) store(sums + i, p.bias ? load(p.bias + r.column + i, n) : splat(0), n);
  }
  int64_t k = 0;
  for (; k + SUMMED_TOGETHER <= p.depth; k += SUMMED_TOGETHER) add_multiples(&p, k, SUMMED_TOGETHER, r);
  for (; k < p.depth; k++) add_multiples(&p, k, 1, r);
  finish_region(&p, r);
}

// multiply_in_order is for a right factor that is stored as it is.
static void multiply_in_order(call *c, product p) {
  call_tasks(c, call_workers(c, (double)p.depth * p.columns), ceil_div(p.columns, SUMMED_COLUMNS), 0, sum_multiples,
             &p);
}
