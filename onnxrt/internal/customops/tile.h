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
  bool streams, paired;
} tile;

// OPAQUE hides where a value came from, or the compiler would keep more pointers than it has registers.
#define OPAQUE(variable) __asm__("" : "+r"(variable))

// A cursor is a tile's place in both factors. An address can add a row's step once or twice, so
// one pointer serves three rows of the left factor. If that is turned, the first serves all.
typedef struct {
  const char *left[MAX_TILE_ROWS / 3];
  const float *right;
  int64_t left_step, right_step; // in bytes between rows or steps, whichever are apart, and in floats
} cursor;

INLINE float left_value(const cursor *at, const int row, const int step, const bool turned) {
  const float *left = (const float *)(turned ? at->left[0] : at->left[row / 3] + row % 3 * at->left_step);
  return left[turned ? row : step];
}

// A form is what a tile's loop is compiled for.
typedef struct {
  bool turned; // the left factor's rows are neighbours in memory
  bool paired; // both factors hold pairs of bfloat16
} form;

INLINE vec add_product(vec sum, vec right, float left, const int vectors, const form f) {
#ifdef PAIRS
  if (f.paired) return add_pairs(sum, right, left);
#endif
  // A value that is used once may be read by the instruction itself.
  return vectors == 1 ? mul_add(splat(left), right, sum) : add_scaled(sum, right, left);
}

INLINE void add_steps(vec sums[][PANEL_VECTORS], cursor *at, const int steps, const int rows, const int vectors,
                      const form f) {
  UNROLLED for (int k = 0; k < steps; k++) {
    vec right[PANEL_VECTORS];
    float left[MAX_TILE_ROWS];
    UNROLLED for (int i = 0; i < least(ROWS_AHEAD, rows); i++) left[i] = left_value(at, i, k, f.turned);
    UNROLLED for (int j = 0; j < vectors; j++) right[j] = load(at->right + j * LANES, LANES);
    UNROLLED for (int i = 0; i < rows; i++) {
      if (i + ROWS_AHEAD < rows) left[i + ROWS_AHEAD] = left_value(at, i + ROWS_AHEAD, k, f.turned);
      UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = add_product(sums[i][j], right[j], left[i], vectors, f);
    }
    at->right += at->right_step;
    if (f.turned) at->left[0] += at->left_step;
    OPAQUE(at->right);
    OPAQUE(at->left_step);
  }
  UNROLLED for (int i = 0; i < rows; i += 3) {
    if (!f.turned) at->left[i / 3] += steps * sizeof(float);
  }
}

INLINE void multiply_tile(const tile *t, const int rows, const int vectors, const form f) {
  vec sums[MAX_TILE_ROWS][PANEL_VECTORS];
  UNROLLED for (int i = 0; i < rows; i++) UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = splat(0);
  cursor at = {.right = t->right, .right_step = t->right_step};
  at.left_step = (f.turned ? t->left.column_step : t->left.row_step) * sizeof(float);
  UNROLLED for (int i = 0; i < rows; i += 3) at.left[i / 3] = (const char *)t->left.data + i * at.left_step;
  const bool streams = t->streams;
  if (t->depth < 2 * TURN && !streams) { // too short to look ahead, and bound by its stores
    for (int i = rows; i < 2 * rows; i++) {
      UNROLLED for (int j = 0; j < vectors; j++) __builtin_prefetch(t->result + i * t->result_step + j * LANES, 1);
    }
  }
  // Unrolling takes most of the time to compile, so of the paired tiles only the usual one is.
  const int64_t turns = f.paired && (rows < 6 || vectors < PANEL_VECTORS) ? 0 : t->depth / TURN;
  for (int64_t turn = turns; turn > 0; turn--) {
    look_ahead(t->lookahead);
    add_steps(sums, &at, TURN, rows, vectors, f);
  }
  for (int64_t k = t->depth - turns * TURN; k > 0; k--) add_steps(sums, &at, 1, rows, vectors, f);

  const int64_t last = t->columns - (vectors - 1) * LANES, start_step = t->start_step, result_step = t->result_step;
  const float *start = t->start;
  float *result = t->result;
  const vec scale = splat(t->scale);
  UNROLLED for (int i = 0; i < rows; i++, result += result_step, start += start_step) {
    OPAQUE(result);
    OPAQUE(start);
    UNROLLED for (int j = 0; j < vectors; j++) {
      int64_t n = j < vectors - 1 ? LANES : last;
      put(result + j * LANES, mul_add(sums[i][j], scale, load(start + j * LANES, n)), n, streams);
    }
  }
}

// tile_rows is the most rows whose sums fit the registers.
INLINE int tile_rows(int vectors) { return least(MAX_TILE_ROWS, 6 * PANEL_VECTORS / vectors); }

INLINE void multiply_rows(tile t, int64_t rows, const int vectors, const form f) {
  for (int done; rows > 0; rows -= done) {
    if (rows >= tile_rows(vectors)) {
      multiply_tile(&t, done = tile_rows(vectors), vectors, f);
    } else if (rows >= 4) {
      multiply_tile(&t, done = 4, vectors, f);
    } else if (rows >= 2) {
      multiply_tile(&t, done = 2, vectors, f);
    } else {
      multiply_tile(&t, done = 1, vectors, f);
    }
    t.left = starting_at(t.left, done, 0);
    t.result += done * t.result_step;
    t.start += done * t.start_step;
  }
}

INLINE void multiply_columns(const tile *t, int64_t rows, const form f) {
  int vectors = ceil_div(t->columns, LANES);
  if (vectors == PANEL_VECTORS) {
    multiply_rows(*t, rows, PANEL_VECTORS, f);
  } else if (vectors == 1) {
    multiply_rows(*t, rows, 1, f);
  } else if (PANEL_VECTORS > 2 && vectors == 2) {
    multiply_rows(*t, rows, 2, f);
  } else if (PANEL_VECTORS > 3) {
    multiply_rows(*t, rows, 3, f);
  }
}

// multiply_panel covers any number of rows, and up to PANEL columns. One of the left factor's steps is 1.
static void multiply_panel(const tile *t, int64_t rows) {
  const bool turned = t->left.column_step != 1;
#ifdef PAIRS
  if (t->paired) {
    turned ? multiply_columns(t, rows, (form){true, true}) : multiply_columns(t, rows, (form){false, true});
    return;
  }
#endif
  turned ? multiply_columns(t, rows, (form){true, false}) : multiply_columns(t, rows, (form){false, false});
}
