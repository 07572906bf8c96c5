// Matrix products, cut into blocks that fit the caches and tasks for the threads.
#pragma once

#include "rows.h"
#include "tile.h"

enum {
  STRIP_ROWS = 24,  // a multiple of every tile's height
  CHUNK_ROWS = 192, // of the left factor are copied at a time, where it cannot be read in place
  // An odd number of cache lines between rows spreads them over the cache's sets.
  CHUNK_STEP = CHUNK_ROWS + LINE,
};

typedef struct {
  int64_t row, column, rows, columns;
} region;

// A gather_function writes a region of a matrix that exists nowhere in memory.
typedef void gather_function(const void *source, region r, float *to, int64_t to_step);

// A product is result = left * right + bias. The result's rows follow each other.
typedef struct {
  int64_t rows, depth, columns;
  matrix left, right;
  const float *bias; // a row, or NULL
  float *result;
  // With a gather, that gives the left factor, or its transpose.
  gather_function *gather;
  const void *source;
  bool gathers_transpose;
  // A stack of products has a pair of offsets for each, into the two factors.
  int64_t count;
  const int64_t *offsets;
} product;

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

// left_chunk returns a region of the left factor. Unless its rows lie in order in memory, that is a copy.
static matrix left_chunk(const product *p, region r, float *space) {
  region turned = {r.column, r.row, r.columns, r.rows};
  if (p->gather && !p->gathers_transpose) {
    int64_t step = round_up(r.columns, 2 * LINE) + LINE;
    p->gather(p->source, r, space, step);
    return (matrix){space, step, 1};
  }
  if (p->gather) {
    p->gather(p->source, turned, space, CHUNK_STEP);
    return (matrix){space, 1, CHUNK_STEP};
  }
  matrix m = starting_at(p->left, r.row, r.column);
  if (m.column_step <= CHUNK_STEP) return m;
  for (int64_t k = 0; k < r.columns; k++) copy_values(space + k * CHUNK_STEP, m.data + k * m.column_step, r.rows);
  return (matrix){space, 1, CHUNK_STEP};
}

// multiply_block adds to a region of the result the part of the product that some steps of the depth give.
static void multiply_block(const product *p, region r, int64_t first, int64_t depth, bool begins, float *workspace) {
  float *panels = workspace, *space = workspace + depth * round_up(r.columns, LANES);
  pack(panels, starting_at(p->right, first, r.column), depth, r.columns);
  for (int64_t chunk = r.row; chunk < r.row + r.rows; chunk += CHUNK_ROWS) {
    int64_t rows = least(CHUNK_ROWS, r.row + r.rows - chunk);
    matrix left = left_chunk(p, (region){chunk, first, rows, depth}, space);
    for (int64_t i = 0; i < rows; i += STRIP_ROWS) {
      for (int64_t j = 0; j < r.columns; j += PANEL) {
        tile t = {.left = starting_at(left, i, 0), .right = panels + j * depth, .depth = depth, .columns = least(PANEL, r.columns - j)};
        t.right_step = round_up(t.columns, LANES);
        t.result = p->result + (chunk + i) * p->columns + r.column + j, t.result_step = p->columns;
        if (!begins) {
          t.start = t.result, t.start_step = t.result_step;
        } else if (p->bias) {
          t.start = p->bias + r.column + j;
        }
        multiply_panel(&t, least(STRIP_ROWS, rows - i));
      }
    }
  }
}

// A product's tasks are a grid over its stack, the slices of its depth, its rows and its columns.
typedef struct {
  product whole;
  int64_t slices, slice_depth, row_parts, part_rows, column_parts, part_columns;
} product_plan;

static void product_task(const void *job, int64_t index, float *workspace) {
  const product_plan *plan = job;
  product p = plan->whole;
  region r = {.column = index % plan->column_parts * plan->part_columns};
  index /= plan->column_parts;
  r.row = index % plan->row_parts * plan->part_rows;
  index /= plan->row_parts;
  r.rows = least(plan->part_rows, p.rows - r.row), r.columns = least(plan->part_columns, p.columns - r.column);
  p.result += index * p.rows * p.columns;
  int64_t start = index % plan->slices * plan->slice_depth, depth = least(plan->slice_depth, p.depth - start);
  if (start > 0) p.bias = NULL;
  if (p.offsets) p.left.data += p.offsets[2 * index], p.right.data += p.offsets[2 * index + 1];
  int64_t step = round_up(ceil_div(depth, ceil_div(depth, BLOCK_DEPTH)), LINE);
  for (int64_t k = 0; k < depth; k += step) multiply_block(&p, r, start + k, least(step, depth - k), k == 0, workspace);
}

// cut_result makes parts until the threads can share them evenly. No sum's order depends on them.
static void cut_result(product_plan *plan, int workers) {
  const product *p = &plan->whole;
  for (int64_t across = ceil_div(p->columns, BLOCK_COLUMNS), down = 1;;) {
    plan->part_columns = round_up(ceil_div(p->columns, across), PANEL), plan->column_parts = ceil_div(p->columns, plan->part_columns);
    plan->part_rows = round_up(ceil_div(p->rows, down), STRIP_ROWS), plan->row_parts = ceil_div(p->rows, plan->part_rows);
    int64_t tasks = p->count * plan->slices * plan->row_parts * plan->column_parts;
    if (tasks % workers == 0 || tasks >= 6 * workers) return;
    if (plan->part_columns > PANEL && plan->part_columns * 4 > plan->part_rows) {
      across++;
    } else if (plan->part_rows > STRIP_ROWS) {
      down++;
    } else {
      return;
    }
  }
}

static void multiply(call *c, product p) {
  int64_t size = p.rows * p.columns;
  if (p.count * size == 0) return;
  if (p.depth == 0) {
    clear_values(p.result, p.count * size);
    for (int64_t row = 0; p.bias && row < p.count * p.rows; row++) copy_values(p.result + row * p.columns, p.bias, p.columns);
    return;
  }
  // A small result of a long sum, as a convolution's weight gradient is, can be shared only along that sum.
  bool sliced = !p.offsets && size <= 1 << 16;
  product_plan plan = {p, .slice_depth = sliced ? most(4 * BLOCK_DEPTH, ceil_div(p.depth, 32)) : p.depth};
  plan.slices = ceil_div(p.depth, plan.slice_depth);
  if (plan.slices > 1) plan.whole.result = call_scratch(c, plan.slices * size, sizeof(float));
  int workers = call_workers(c, (double)p.count * size * p.depth / (2 * LANES) + (double)p.count * p.depth * p.columns);
  cut_result(&plan, workers);
  int64_t depth = least(p.depth, BLOCK_DEPTH), workspace = depth * plan.part_columns + (depth + 3 * LINE) * CHUNK_STEP;
  call_tasks(c, workers, p.count * plan.slices * plan.row_parts * plan.column_parts, workspace, product_task, &plan);
  if (plan.slices > 1) add_slices(&(row_pass){.slices = plan.slices, .sum_count = size, .sums = plan.whole.result}, 0, size, p.result);
}
