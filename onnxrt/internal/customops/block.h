// One block of a product: a part of the right factor that stays in the cache while the left factor goes by.
#pragma once

#include "bfloat16.h"
#include "product.h"

// pack lays a block of the right factor out as panels, in the order in which tiles read it.
static void pack(float *panels, matrix m, int64_t depth, int64_t columns) {
  int64_t whole = columns / PANEL * PANEL, rest = columns - whole, rest_step = round_up(rest, LANES);
  float *last = panels + whole * depth;
  if (m.column_step != 1) {
    for (int64_t j = 0; j < whole; j += PANEL) {
      transpose(panels + j * depth, PANEL, m.data + j * m.column_step, m.column_step, PANEL, depth);
    }
    if (rest < rest_step) clear_values(last, depth * rest_step);
    if (rest > 0) transpose(last, rest_step, m.data + whole * m.column_step, m.column_step, rest, depth);
    return;
  }
  for (int64_t k = 0; k < depth; k++) {
    const float *row = m.data + k * m.row_step;
    for (int64_t j = 0; j < whole; j += PANEL) copy_values(panels + j * depth + k * PANEL, row + j, PANEL);
    EACH_VECTOR(j, n, rest) store(last + k * rest_step + j, load(row + whole + j, n), LANES);
  }
}

static bool left_is_turned(const product *p) { return p->gather ? p->gathers_transpose : p->left.column_step != 1; }

// A few rows would not repay packing the right factor.
static bool reads_right_in_place(const product *p) {
  return p->rows <= 48 && p->right.column_step == 1 && p->columns % LANES == 0;
}

// odd_lines is a distance between rows that spreads them over a cache's sets.
static int64_t odd_lines(int64_t size) { return (ceil_div(size, LINE) | 1) * LINE; }

// left_chunk returns a region of the left factor, as a copy if it is gathered or lies far apart.
static matrix left_chunk(const product *p, region r, float *space) {
  if (!left_is_turned(p)) {
    if (!p->gather) return starting_at(p->left, r.row, r.column);
    p->gather(p->source, r, space, odd_lines(r.columns));
    return (matrix){space, odd_lines(r.columns), 1};
  }
  matrix copy = {space, 1, odd_lines(r.rows)};
  if (p->gather) {
    p->gather(p->source, (region){r.column, r.row, r.columns, r.rows}, space, copy.column_step);
    return copy;
  }
  matrix m = starting_at(p->left, r.row, r.column);
  enum { NEAR = 9 * LINE };
  if (m.column_step <= NEAR || (p->paired && !p->left_sums)) return m; // pairing copies it
  for (int64_t k = 0; k < r.columns; k++) copy_values(space + k * copy.column_step, m.data + k * m.column_step, r.rows);
  return copy;
}

// A task goes through its depth in blocks, and for each block through its rows in chunks.
typedef struct {
  product p;
  region result;
  int64_t depth_start, depth_end, block_depth, chunk_rows;
  int64_t row, first; // where the present chunk and block start
} progress;

static region left_region(const progress *at) {
  return (region){at->row, at->first, least(at->chunk_rows, at->result.row + at->result.rows - at->row),
                  least(at->block_depth, at->depth_end - at->first)};
}

static bool in_last_block(const progress *at) { return at->first + at->block_depth >= at->depth_end; }

static area area_of(matrix m, region r) {
  const float *data = starting_at(m, r.row, r.column).data;
  return m.column_step == 1 ? (area){data, m.row_step, r.rows, r.columns}
                            : (area){data, m.column_step, r.columns, r.rows};
}

// look_at_chunk adds the memory that a chunk reads of the left factor, and writes.
static void look_at_chunk(lookahead *l, const progress *at) {
  region left = left_region(at);
  region result = {left.row, at->result.column, left.rows, at->result.columns};
  if (at->p.finish && in_last_block(at)) look_at(l, area_of((matrix){at->p.companion, at->p.result_step, 1}, result));
  if (!at->p.streams) look_at(l, area_of((matrix){at->p.result, at->p.result_step, 1}, result));
  if (!at->p.gather) look_at(l, area_of(at->p.left, left));
}

// look_at_block adds one of several equal shares of a block of the right factor.
static void look_at_block(lookahead *l, const progress *at, int64_t share, int64_t shares) {
  area a = area_of(at->p.right, (region){at->first, at->result.column, left_region(at).columns, at->result.columns});
  int64_t first = a.rows * share / shares;
  look_at(l, (area){a.data + first * a.step, a.step, a.rows * (share + 1) / shares - first, a.columns});
}

// sum_down adds rows that are in the cache to the sums of their columns, or starts those.
static void sum_down(float *sums, bool starts, const float *rows, int64_t step, int64_t count, int64_t columns) {
  if (starts) clear_values(sums, columns);
  for (int64_t row = 0; row < count; row += 4) {
    EACH_VECTOR(i, n, columns) {
      vec sum = splat(0);
      UNROLLED for (int k = 0; k < 4; k++) sum += row + k < count ? load(rows + (row + k) * step + i, n) : splat(0);
      add_to(sums + i, sum, n);
    }
  }
}

static void multiply_chunk(const progress *at, lookahead *next, float *workspace) {
  static const float zeros[PANEL];
  const product *p = &at->p;
  const region r = left_region(at);
  const int64_t depth = r.columns, column = at->result.column, columns = at->result.columns;
  float *panels = workspace, *space = workspace + depth * round_up(columns, LANES);
  const matrix right = starting_at(p->right, at->first, column);
  const bool in_place = reads_right_in_place(p);
  if (at->row == at->result.row && !in_place) pack(panels, right, depth, columns);
  matrix left = left_chunk(p, r, space);
  if (p->right_sums && r.row == 0)
    sum_down(p->right_sums + column, at->first == 0, right.data, right.row_step, depth, columns);
  if (p->left_sums && column == 0)
    sum_down(p->left_sums + r.row, at->first == 0, left.data, left.column_step, depth, r.rows);
  if (p->paired) {
    if (at->row == at->result.row) pair_panels(panels, depth, columns);
    left = paired_left(left, r.rows, depth, space, odd_lines(left_is_turned(p) ? r.rows : depth));
  }
  const int64_t steps = p->paired ? ceil_div(depth, 2) : depth;
  int64_t tiles = ceil_div(r.rows, tile_rows(ceil_div(least(columns, PANEL), LANES))) * ceil_div(columns, PANEL);
  plan_lookahead(next, tiles * (steps / TURN));
  for (int64_t j = 0; j < columns; j += PANEL) {
    tile t = {
        .left = left,
        .right = in_place ? right.data + j : panels + j * depth,
        .right_step = in_place ? right.row_step : round_up(least(PANEL, columns - j), LANES),
        .start = p->bias ? p->bias + column + j : zeros,
        .result = p->result + r.row * p->result_step + column + j,
        .result_step = p->result_step,
        .depth = steps,
        .columns = least(PANEL, columns - j),
        .scale = p->scale,
        .lookahead = next,
        .streams = p->streams,
        .paired = p->paired,
    };
    if (p->accumulates || at->first > at->depth_start) {
      t.start = t.result;
      t.start_step = t.result_step;
    }
    multiply_panel(&t, r.rows);
  }
  if (in_last_block(at)) finish_region(p, (region){r.row, column, r.rows, columns});
}

// multiply_block goes through a block's chunks. The block that is likely to come next may be NULL.
static void multiply_block(progress at, const progress *following, float *workspace) {
  const int64_t chunks = ceil_div(at.result.rows, at.chunk_rows);
  for (int64_t chunk = 0; chunk < chunks; chunk++) {
    progress next = at;
    next.row += at.chunk_rows;
    lookahead memory = {0};
    if (following) look_at_block(&memory, following, chunk, chunks);
    if (chunk + 1 < chunks || following) look_at_chunk(&memory, chunk + 1 < chunks ? &next : following);
    multiply_chunk(&at, &memory, workspace);
    at = next;
  }
}
