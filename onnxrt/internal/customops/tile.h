// The innermost part of a matrix product, which keeps a tile of the result in registers.
#pragma once

#include "lookahead.h"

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

// A tile is result = start + scale * left * right. The right factor's rows are whole vectors.
typedef struct {
  matrix left;
  const float *right, *start;
  float *result;
  int64_t right_step, start_step, result_step, depth, columns;
  float scale;
  lookahead *lookahead;
} tile;

// Left to itself, the compiler moves a tile's sums from register to register.
INLINE vec mul_add_in_place(vec a, vec b, vec sum) {
  __asm__ volatile("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

// Two pointers into the left factor share the rows' offsets, which then fit the registers.
INLINE void add_step(vec sums[][PANEL_VECTORS], const float *upper, const float *lower, int64_t row_step,
                     const float *right, const int rows, const int vectors) {
  vec factors[PANEL_VECTORS];
  UNROLLED for (int j = 0; j < vectors; j++) factors[j] = load(right + j * LANES, LANES);
  UNROLLED for (int i = 0; i < rows; i++) {
    vec factor = splat(i < rows / 2 ? upper[i * row_step] : lower[(i - rows / 2) * row_step]);
    if (vectors == 1) {
      sums[i][0] = mul_add(factor, factors[0], sums[i][0]);
    } else {
      UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = mul_add_in_place(factor, factors[j], sums[i][j]);
    }
  }
}

INLINE void multiply_tile(const tile *t, const int rows, const int vectors) {
  vec sums[MAX_TILE_ROWS][PANEL_VECTORS];
  UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
  const int64_t row_step = t->left.row_step, left_step = t->left.column_step, right_step = t->right_step;
  const float *upper = t->left.data, *lower = upper + rows / 2 * row_step, *right = t->right;
  if (t->depth < 2 * TURN) { // too short to look ahead, and bound by its stores
    for (int i = rows; i < 2 * rows; i++) {
      UNROLLED for (int j = 0; j < vectors; j++) __builtin_prefetch(t->result + i * t->result_step + j * LANES, 1);
    }
  }
  for (int64_t turns = t->depth / TURN; turns > 0; turns--) {
    look_ahead(t->lookahead);
    UNROLLED for (int k = 0; k < TURN; k++, upper += left_step, lower += left_step, right += right_step) {
      __asm__("" : "+r"(upper), "+r"(lower)); // else the compiler keeps a pointer for each row and step
      add_step(sums, upper, lower, row_step, right, rows, vectors);
    }
  }
  for (int64_t k = t->depth % TURN; k > 0; k--, upper += left_step, lower += left_step, right += right_step) {
    add_step(sums, upper, lower, row_step, right, rows, vectors);
  }
  const int64_t last = t->columns - (vectors - 1) * LANES, start_step = t->start_step, result_step = t->result_step;
  const float *start = t->start;
  float *result = t->result;
  const vec scale = splat(t->scale);
  UNROLLED for (int i = 0; i < rows; i++, result += result_step, start += start_step) {
    __asm__("" : "+r"(result), "+r"(start));
    UNROLLED for (int j = 0; j < vectors; j++) {
      int64_t n = j < vectors - 1 ? LANES : last;
      store(result + j * LANES, mul_add(sums[i][j], scale, load(start + j * LANES, n)), n);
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
    t.start += done * t.start_step;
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
