// Matrix products, cut into blocks that fit the caches and tasks for the threads.
#pragma once

#include "rows.h"
#include "tile.h"

enum {
  STRIP_ROWS = 24,      // a multiple of every tile's height
  CHUNK_ROWS = 192,     // the most rows of the left factor that are multiplied at a time
  CHUNK_SIZE = 6144, // and about how many of its values
  TURNED_DEPTH = 128, // a block's depth where the left factor is transposed, as each step then reads another line
};

typedef struct {
  int64_t row, column, rows, columns;
} region;

// A gather_function writes a region of a matrix that exists nowhere in memory.
typedef void gather_function(const void *source, region r, float *to, int64_t to_step);

// A finish_function changes a finished part of a row of the result, while that is still in the cache.
typedef void finish_function(float *result, float *companion, int64_t size);

// A product is result = scale * left * right + bias.
typedef struct {
  int64_t rows, depth, columns;
  matrix left, right;
  float *result;
  int64_t result_step;
  float scale;
  const float *bias; // a row, or NULL
  bool accumulates;  // whether a stack's results take the bias's place

  // With a gather, that gives the left factor, or its transpose.
  gather_function *gather;
  const void *source;
  bool gathers_transpose;

  finish_function *finish;
  float *companion; // which lies as the result does

  // A stack of products has three offsets for each: into the two factors and the result.
  int64_t count;
  const int64_t *offsets;
} product;

static product product_of(int64_t rows, int64_t depth, int64_t columns, matrix left, matrix right, float *result) {
  return (product){rows, depth, columns, left, right, result, .result_step = columns, .scale = 1, .count = 1};
}

static void finish_region(const product *p, region r) {
  for (int64_t row = r.row; p->finish && row < r.row + r.rows; row++) {
    int64_t at = row * p->result_step + r.column;
    p->finish(p->result + at, p->companion + at, r.columns);
  }
}

static product member_of(product stack, int64_t index) {
  const int64_t *offsets = stack.offsets + 3 * index;
  stack.left.data += offsets[0], stack.right.data += offsets[1], stack.result += offsets[2];
  return stack;
}

// pack lays a block of the right factor out as panels, in the order in which tiles read it.
static void pack(float *panels, matrix m, int64_t depth, int64_t columns) {
  int64_t whole = columns / PANEL * PANEL, rest = columns - whole, rest_step = round_up(rest, LANES);
  float *last = panels + whole * depth;
  if (m.column_step != 1) {
    for (int64_t j = 0; j < whole; j += PANEL) transpose(panels + j * depth, PANEL, m.data + j * m.column_step, m.column_step, PANEL, depth);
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
  if (m.column_step <= odd_lines(128)) return m;
  for (int64_t k = 0; k < r.columns; k++) copy_values(space + k * copy.column_step, m.data + k * m.column_step, r.rows);
  return copy;
}

// A product's tasks are a grid over its stack, the slices of its depth, its rows and its columns.
typedef struct {
  product whole;
  int64_t slices, slice_depth, row_parts, part_rows, column_parts, part_columns, tasks;
  int workers;
} product_plan;

// A task goes through its depth in blocks, and for each block through its rows in chunks.
typedef struct {
  product p;
  region result;
  int64_t depth_start, depth_end, block_depth, chunk_rows;
  int64_t row, first; // where the present chunk and block start
} progress;

// deepest_block lets a narrow block go deeper, so that the left factor is read in longer runs.
static int64_t deepest_block(const product *p) {
  return left_is_turned(p) ? TURNED_DEPTH : BLOCK_DEPTH * most(1, least(3, BLOCK_COLUMNS / p->columns));
}

// even_part is the size of the fewest equal parts, in whole units, that are no larger than a limit.
static int64_t even_part(int64_t size, int64_t limit, int64_t unit) { return round_up(ceil_div(size, ceil_div(size, limit)), unit); }

static progress start_task(const product_plan *plan, int64_t index) {
  progress at = {plan->whole, {.column = index % plan->column_parts * plan->part_columns}};
  product *p = &at.p;
  index /= plan->column_parts;
  at.row = at.result.row = index % plan->row_parts * plan->part_rows;
  index /= plan->row_parts;
  at.result.rows = least(plan->part_rows, p->rows - at.row), at.result.columns = least(plan->part_columns, p->columns - at.result.column);
  if (p->offsets) {
    *p = member_of(*p, index);
  } else {
    p->result += index * p->rows * p->columns; // each slice has its own
  }
  at.first = at.depth_start = index % plan->slices * plan->slice_depth;
  if (at.first > 0) p->bias = NULL;
  int64_t depth = least(plan->slice_depth, p->depth - at.first);
  at.depth_end = at.first + depth;
  at.block_depth = even_part(depth, deepest_block(p), LINE);
  at.chunk_rows = even_part(at.result.rows, least(CHUNK_ROWS, round_up(ceil_div(CHUNK_SIZE, at.block_depth), STRIP_ROWS)), STRIP_ROWS);
  return at;
}

static region left_region(const progress *at) {
  return (region){at->row, at->first, least(at->chunk_rows, at->result.row + at->result.rows - at->row), least(at->block_depth, at->depth_end - at->first)};
}

static bool in_last_block(const progress *at) { return at->first + at->block_depth >= at->depth_end; }

static area area_of(matrix m, region r) {
  const float *data = starting_at(m, r.row, r.column).data;
  return m.column_step == 1 ? (area){data, m.row_step, r.rows, r.columns} : (area){data, m.column_step, r.columns, r.rows};
}

// look_at_chunk adds the memory that a chunk reads of the left factor, and writes.
static void look_at_chunk(lookahead *l, const progress *at) {
  region left = left_region(at);
  region result = {left.row, at->result.column, left.rows, at->result.columns};
  if (at->p.finish && in_last_block(at)) look_at(l, area_of((matrix){at->p.companion, at->p.result_step, 1}, result));
  look_at(l, area_of((matrix){at->p.result, at->p.result_step, 1}, result));
  if (!at->p.gather) look_at(l, area_of(at->p.left, left));
}

// look_at_block adds one of several equal shares of a block of the right factor.
static void look_at_block(lookahead *l, const progress *at, int64_t share, int64_t shares) {
  area a = area_of(at->p.right, (region){at->first, at->result.column, left_region(at).columns, at->result.columns});
  int64_t first = a.rows * share / shares;
  look_at(l, (area){a.data + first * a.step, a.step, a.rows * (share + 1) / shares - first, a.columns});
}

static void multiply_chunk(const progress *at, lookahead *next, float *workspace) {
  static const float zeros[PANEL];
  const product *p = &at->p;
  const region r = left_region(at);
  const int64_t depth = r.columns, column = at->result.column, columns = at->result.columns;
  float *panels = workspace, *space = workspace + depth * round_up(columns, LANES);
  if (at->row == at->result.row) pack(panels, starting_at(p->right, at->first, column), depth, columns);
  matrix left = left_chunk(p, r, space);
  plan_lookahead(next, ceil_div(r.rows, tile_rows(ceil_div(least(columns, PANEL), LANES))) * ceil_div(columns, PANEL) * (depth / TURN));
  for (int64_t j = 0; j < columns; j += PANEL) {
    tile t = {
        .left = left, .right = panels + j * depth, .start = p->bias ? p->bias + column + j : zeros,
        .result = p->result + r.row * p->result_step + column + j, .result_step = p->result_step,
        .depth = depth, .columns = least(PANEL, columns - j), .scale = p->scale, .lookahead = next,
    };
    if (p->accumulates || at->first > at->depth_start) t.start = t.result, t.start_step = t.result_step;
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

static void product_task(const void *job, int64_t index, float *workspace) {
  const product_plan *plan = job;
  for (progress at = start_task(plan, index); at.first < at.depth_end; at.first += at.block_depth) {
    progress following = at;
    following.first += at.block_depth;
    if (following.first >= at.depth_end && index + plan->workers < plan->tasks) following = start_task(plan, index + plan->workers);
    multiply_block(at, following.first < following.depth_end ? &following : NULL, workspace);
  }
}

// cut_result makes parts until the threads can share them evenly. No sum's order depends on them.
static void cut_result(product_plan *plan) {
  const product *p = &plan->whole;
  for (int64_t across = ceil_div(p->columns, BLOCK_COLUMNS), down = 1;;) {
    plan->part_columns = round_up(ceil_div(p->columns, across), PANEL), plan->column_parts = ceil_div(p->columns, plan->part_columns);
    plan->part_rows = round_up(ceil_div(p->rows, down), STRIP_ROWS), plan->row_parts = ceil_div(p->rows, plan->part_rows);
    plan->tasks = p->count * plan->slices * plan->row_parts * plan->column_parts;
    if (plan->tasks % plan->workers == 0 || plan->tasks >= 6 * plan->workers) return;
    if (plan->part_columns > PANEL && plan->part_columns * 4 > plan->part_rows) {
      across++;
    } else if (plan->part_rows > STRIP_ROWS) {
      down++;
    } else {
      return;
    }
  }
}

static void multiply_nothing(product p) {
  for (int64_t row = 0; row < p.rows; row++) {
    EACH_VECTOR(i, n, p.columns) store(p.result + row * p.result_step + i, p.bias ? load(p.bias + i, n) : splat(0), n);
  }
  finish_region(&p, (region){0, 0, p.rows, p.columns});
}

static void multiply(call *c, product p) {
  int64_t size = p.rows * p.columns;
  if (p.count * size == 0) return;
  if (p.depth == 0) {
    for (int64_t i = 0; i < p.count; i++) multiply_nothing(p.offsets ? member_of(p, i) : p);
    return;
  }
  // A small result of a long sum, as a convolution's weight gradient is, can be shared only along that sum.
  bool sliced = !p.offsets && !p.finish && size <= 1 << 16;
  product_plan plan = {p, .slice_depth = sliced ? most(4 * BLOCK_DEPTH, ceil_div(p.depth, 32)) : p.depth};
  plan.slices = ceil_div(p.depth, plan.slice_depth);
  if (plan.slices > 1) plan.whole.result = call_scratch(c, plan.slices * size, sizeof(float));
  plan.workers = call_workers(c, (double)p.count * size * p.depth / (2 * LANES) + (double)p.count * p.depth * p.columns);
  cut_result(&plan);
  int64_t depth = least(p.depth, deepest_block(&p)), workspace = depth * plan.part_columns + odd_lines(depth) * odd_lines(CHUNK_ROWS);
  call_tasks(c, plan.workers, plan.tasks, workspace, product_task, &plan);
  if (plan.slices > 1) add_slices(&(row_pass){.slices = plan.slices, .sum_count = size, .sums = plan.whole.result}, 0, size, p.result);
}
