// The innermost part of a matrix product, which keeps a tile of the result in registers.
#pragma once

#include "vector.h"

enum { PANEL = PANEL_VECTORS * LANES, MAX_TILE_ROWS = 12 };

typedef struct {
  const float *data;
  int64_t row_step, column_step;
} matrix;

static matrix transposed(matrix m) { return (matrix){m.data, m.column_step, m.row_step}; }

static matrix starting_at(matrix m, int64_t row, int64_t column) {
  m.data += row * m.row_step + column * m.column_step;
  return m;
}

// A tile is result = start + left * right. The right factor's rows are whole vectors.
typedef struct {
  matrix left;
  const float *right, *start; // start may be NULL
  float *result;
  int64_t right_step, start_step, result_step, depth, columns;
  const float *upcoming; // memory to prefetch, which moves on at each step of the depth
  int64_t upcoming_step;
} tile;

INLINE void multiply_tile(const tile *t, const int rows, const int vectors) {
  vec sums[MAX_TILE_ROWS][PANEL_VECTORS];
  UNROLLED for (int i = 0; i < rows; i++) {
    UNROLLED for (int j = 0; j < vectors; j++) {
      sums[i][j] = splat(0);
      __builtin_prefetch(t->result + i * t->result_step + j * LANES, 1);
    }
  }
  // Two pointers share the rows' offsets, which then fit the registers.
  const int half = rows > 6 ? rows / 2 : rows;
  const int64_t row_step = t->left.row_step, left_step = t->left.column_step, right_step = t->right_step;
  const float *upper = t->left.data, *lower = upper + half * row_step, *right = t->right;
  _Pragma("GCC unroll 2") for (int64_t k = t->depth; k > 0; k--) {
    vec factors[PANEL_VECTORS];
    UNROLLED for (int j = 0; j < vectors; j++) factors[j] = load(right + j * LANES, LANES);
    UNROLLED for (int i = 0; i < rows; i++) {
      vec factor = splat(i < half ? upper[i * row_step] : lower[(i - half) * row_step]);
      UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = mul_add(factor, factors[j], sums[i][j]);
    }
    upper += left_step, lower += left_step, right += right_step;
  }
  const int64_t last = t->columns - (vectors - 1) * LANES, start_step = t->start_step, result_step = t->result_step;
  const float *start = t->start;
  float *result = t->result;
  UNROLLED for (int i = 0; i < rows; i++) {
    UNROLLED for (int j = 0; j < vectors; j++) {
      int64_t n = j < vectors - 1 ? LANES : last;
      vec sum = start ? sums[i][j] + load(start + i * start_step + j * LANES, n) : sums[i][j];
      store(result + i * result_step + j * LANES, sum, n);
    }
  }
}

// tile_rows is the most rows whose sums fit the registers.
INLINE int tile_rows(int vectors) { return least(MAX_TILE_ROWS, 6 * PANEL_VECTORS / vectors); }

INLINE void multiply_rows(tile t, int64_t rows, const int vectors) {
  for (int done; rows > 0; rows -= done) {
    if (rows >= tile_rows(vectors)) {
      multiply_tile(&t, done = tile_rows(vectors), vectors);
    } else if (rows >= 4) {
      multiply_tile(&t, done = 4, vectors);
    } else if (rows >= 2) {
      multiply_tile(&t, done = 2, vectors);
    } else {
      multiply_tile(&t, done = 1, vectors);
    }
    t.left = starting_at(t.left, done, 0);
    t.result += done * t.result_step;
    if (t.start) t.start += done * t.start_step;
  }
}

// multiply_panel covers any number of rows, and up to PANEL columns.
static void multiply_panel(const tile *t, int64_t rows) {
  int vectors = ceil_div(t->columns, LANES);
  if (vectors == PANEL_VECTORS) {
    multiply_rows(*t, rows, PANEL_VECTORS);
  } else if (vectors == 1) {
    multiply_rows(*t, rows, 1);
  } else if (PANEL_VECTORS > 2 && vectors == 2) {
    multiply_rows(*t, rows, 2);
  } else if (PANEL_VECTORS > 3) {
    multiply_rows(*t, rows, 3);
  }
}
