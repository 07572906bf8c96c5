// Cuts a product into tasks for the threads, and those into blocks that fit the caches.
#pragma once

#include "block.h"
#include "rows.h"

enum {
  STRIP_ROWS = 24,    // a multiple of every tile's height
  CHUNK_ROWS = 192,   // the most rows of the left factor that are multiplied at a time
  CHUNK_SIZE = 6144,  // and about how many of its values
  TURNED_DEPTH = 128, // a block's depth where the left factor is transposed, as each step then reads another line
  SMALL_RESULT = 1 << 16,
  SMALLEST_PAIRED = 64, // with a shorter side, a product would not repay rounding its factors to bfloat16
  SHALLOW = 64,         // a depth at which a block can be wider, and so lie in longer runs
};

// A product's tasks are a grid over its stack, the slices of its depth, its rows and its columns.
typedef struct {
  product whole;
  int64_t slices, slice_depth, row_parts, part_rows, column_parts, part_columns, tasks;
  int workers;
} product_plan;

// has_few_rows holds where packing the right factor is much of the work. Its blocks are then small, so that
// they stay in the cache beside the next one and the whole left factor.
static bool has_few_rows(const product *p) {
  return p->rows <= CHUNK_ROWS && p->columns > BLOCK_COLUMNS && !p->gather && !left_is_turned(p) &&
         !reads_right_in_place(p);
}

// deepest_block lets a narrow block go deeper, so that the left factor is read in longer runs.
static int64_t deepest_block(const product *p) {
  if (reads_right_in_place(p)) return SHALLOW;
  return left_is_turned(p) || has_few_rows(p) ? TURNED_DEPTH
                                              : BLOCK_DEPTH * most(1, least(3, BLOCK_COLUMNS / p->columns));
}

// even_part is the size of the fewest equal parts, in whole units, that are no larger than a limit.
static int64_t even_part(int64_t size, int64_t limit, int64_t unit) {
  return round_up(ceil_div(size, ceil_div(size, limit)), unit);
}

static progress start_task(const product_plan *plan, int64_t index) {
  progress at = {plan->whole, {.column = index % plan->column_parts * plan->part_columns}};
  product *p = &at.p;
  index /= plan->column_parts;
  at.row = at.result.row = index % plan->row_parts * plan->part_rows;
  index /= plan->row_parts;
  at.result.rows = least(plan->part_rows, p->rows - at.row);
  at.result.columns = least(plan->part_columns, p->columns - at.result.column);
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
  at.chunk_rows = even_part(at.result.rows,
                            least(CHUNK_ROWS, round_up(ceil_div(CHUNK_SIZE, at.block_depth), STRIP_ROWS)), STRIP_ROWS);
  if (has_few_rows(p)) at.chunk_rows = at.result.rows;
  return at;
}

static void product_task(const void *job, int64_t index, float *workspace) {
  const product_plan *plan = job;
  for (progress at = start_task(plan, index); at.first < at.depth_end; at.first += at.block_depth) {
    progress following = at;
    following.first += at.block_depth;
    if (following.first >= at.depth_end && index + plan->workers < plan->tasks) {
      following = start_task(plan, index + plan->workers);
    }
    multiply_block(at, following.first < following.depth_end ? &following : NULL, workspace);
  }
}

// cut_result makes parts until the threads can share them evenly. No sum's order depends on them.
static void cut_result(product_plan *plan) {
  const product *p = &plan->whole;
  int64_t widest = least(p->depth, deepest_block(p)) <= SHALLOW ? 3 * BLOCK_COLUMNS : BLOCK_COLUMNS;
  if (has_few_rows(p) && p->depth > SHALLOW) widest = 2 * BLOCK_COLUMNS / 3;
  for (int64_t across = ceil_div(p->columns, widest), down = 1;;) {
    plan->part_columns = round_up(ceil_div(p->columns, across), PANEL);
    plan->column_parts = ceil_div(p->columns, plan->part_columns);
    plan->part_rows = round_up(ceil_div(p->rows, down), STRIP_ROWS);
    plan->row_parts = ceil_div(p->rows, plan->part_rows);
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

// result_streams holds for a large result that is written once, with too little arithmetic to hide fetching it.
static bool result_streams(const product *p) {
  int64_t steps = p->columns | p->result_step;
  for (int64_t i = 0; p->offsets && i < p->count; i++) steps |= p->offsets[3 * i + 2];
  return p->depth <= SHALLOW && !p->accumulates && !p->finish &&
         streaming_pays(p->result, p->count * p->rows * p->columns, steps);
}

static void multiply(call *c, product p) {
  int64_t size = p.rows * p.columns;
  if (p.count * size == 0) return;
  if (p.depth == 0) {
    for (int64_t i = 0; i < p.count; i++) multiply_nothing(p.offsets ? member_of(p, i) : p);
    return;
  }
  p.streams = result_streams(&p);
  p.paired = call_allows_bfloat16(c) && least(p.depth, least(p.rows, p.columns)) >= SMALLEST_PAIRED;
  // A small result of a long sum, as a convolution's weight gradient is, can be shared only along that sum.
  bool sliced = !p.offsets && !p.finish && size <= SMALL_RESULT;
  product_plan plan = {p, .slice_depth = sliced ? most(4 * BLOCK_DEPTH, ceil_div(p.depth, 32)) : p.depth};
  plan.slices = ceil_div(p.depth, plan.slice_depth);
  if (plan.slices > 1) plan.whole.result = call_scratch(c, plan.slices * size, sizeof(float));
  plan.workers =
      call_workers(c, (double)p.count * size * p.depth / (2 * LANES) + (double)p.count * p.depth * p.columns);
  cut_result(&plan);
  int64_t depth = least(p.depth, deepest_block(&p));
  int64_t workspace = depth * plan.part_columns + odd_lines(depth) * odd_lines(CHUNK_ROWS);
  call_tasks(c, plan.workers, plan.tasks, workspace, product_task, &plan);
  row_pass partial = {.slices = plan.slices, .sum_count = size, .sums = plan.whole.result};
  if (plan.slices > 1) add_slices(&partial, 0, size, p.result);
}
