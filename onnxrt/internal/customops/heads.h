// Tensors of the shape [batch, heads, length, size], read in place through their transposes.
#pragma once

#include "matmul.h"

// A head is one small matrix. A step of 0 repeats its first row.
typedef struct {
  float *data;
  int64_t step, rows, columns;
} head;

// heads are numbered as those of the result that they broadcast to, which has head_count in each example.
typedef struct {
  float *data;
  view view;
  int64_t group, head_count;
} heads;

static heads heads_of(call *c, tensor t, const int64_t *order, int64_t group) {
  heads h = {t.data, view_of(c, t, order), group};
  call_require(c, t.rank <= 4 && (t.size == 0 || h.view.steps[0] == 1), "a tensor is not a stack of heads");
  for (int i = 1; i < 4; i++) h.view.steps[i] *= h.view.dims[i] > 1;
  h.head_count = h.view.dims[2] * group;
  return h;
}

// third_of returns one of three equal runs of heads.
static heads third_of(call *c, heads h, int index) {
  call_require(c, h.view.dims[2] % 3 == 0 && h.group == 1, "the packed heads are not three equal parts");
  h.head_count = h.view.dims[2] /= 3;
  h.data += index * h.head_count * h.view.steps[2];
  return h;
}

static void broadcast_size(call *c, int64_t *whole, int64_t size) {
  call_require(c, size == 1 || *whole == 1 || size == *whole, "the stacks of heads do not broadcast");
  if (size != 1) *whole = size;
}

// broadcast_heads makes each stack serve the common number of heads.
static void broadcast_heads(call *c, heads **stacks, int count, int64_t *batch, int64_t *head_count) {
  for (int i = 0; i < count; i++) {
    broadcast_size(c, batch, stacks[i]->view.dims[3]);
    broadcast_size(c, head_count, stacks[i]->head_count);
  }
  for (int i = 0; i < count; i++) stacks[i]->head_count = *head_count;
}

static head head_at(const heads *h, int64_t index) {
  const int64_t *steps = h->view.steps;
  return (head){h->data + index / h->head_count * steps[3] + index % h->head_count / h->group * steps[2], steps[1],
                h->view.dims[1], h->view.dims[0]};
}

static head rows_from(head h, int64_t first, int64_t rows) {
  return (head){h.data + first * h.step, h.step, rows, h.columns};
}

static head cleared(head h) {
  for (int64_t row = 0; row < h.rows; row++) clear_values(h.data + row * h.step, h.columns);
  return h;
}

// unshared returns room for a gradient that has a head for each of the result's: its own, if none is shared.
static heads unshared(call *c, heads h, int64_t batch) {
  const int64_t *dims = h.view.dims, size = dims[0] * dims[1];
  if (dims[2] == h.head_count && dims[3] == batch) return h;
  view whole = {{dims[0], dims[1], h.head_count, batch}, {1, dims[0], size, size * h.head_count}};
  return (heads){call_scratch(c, batch * h.head_count * size, sizeof(float)), whole, 1, h.head_count};
}

// add_shares adds unshared heads into those that they stand for, in a fixed order.
static void add_shares(const heads *totals, const heads *shares, int64_t batch) {
  if (totals->data == shares->data) return;
  const int64_t *dims = totals->view.dims;
  heads each = {totals->data, totals->view, 1, dims[2]};
  for (int64_t index = 0; index < dims[2] * dims[3]; index++) cleared(head_at(&each, index));
  for (int64_t index = 0; index < batch * totals->head_count; index++) {
    const head to = head_at(totals, index), from = head_at(shares, index);
    for (int64_t row = 0; row < to.rows; row++) {
      EACH_VECTOR(i, n, to.columns) add_to(to.data + row * to.step + i, load(from.data + row * from.step + i, n), n);
    }
  }
}

static int64_t head_size(int64_t rows, int64_t columns) { return rows * odd_lines(columns); }

// new_head takes rows of whole vectors from a workspace.
static head new_head(float **workspace, int64_t rows, int64_t columns) {
  head h = {*workspace, odd_lines(columns), rows, columns};
  *workspace += head_size(rows, columns);
  return h;
}

static head padded_copy(float **workspace, head from) {
  const head to = new_head(workspace, from.rows, from.columns);
  for (int64_t row = 0; row < to.rows; row++) {
    EACH_VECTOR(i, n, to.columns) store(to.data + row * to.step + i, load(from.data + row * from.step + i, n), LANES);
  }
  return to;
}

static head turned_copy(float **workspace, head from) {
  const head to = new_head(workspace, from.columns, from.rows);
  const int64_t whole = to.columns / LANES * LANES;
  if (whole < to.columns) cleared((head){to.data + whole, to.step, to.rows, LANES});
  transpose(to.data, to.step, from.data, from.step, from.rows, from.columns);
  return to;
}

static matrix as_left(head h) { return (matrix){h.data, h.step, 1}; }

// multiply_heads writes or adds scale * left * right, and meanwhile prefetches two areas. The right
// factor's rows are whole vectors, and it may be wider than the result.
static void multiply_heads(head result, matrix left, head right, float scale, bool adds, area first, area second) {
  static const float zeros[PANEL];
  lookahead memory = {0};
  look_at(&memory, second);
  look_at(&memory, first);
  plan_lookahead(&memory, result.rows * ceil_div(result.columns, LANES) / (6 * PANEL_VECTORS) * (right.rows / TURN));
  for (int64_t j = 0; j < result.columns; j += PANEL) {
    tile t = {
        .left = left,
        .right = right.data + j,
        .right_step = right.step,
        .start = adds ? result.data + j : zeros,
        .start_step = adds ? result.step : 0,
        .result = result.data + j,
        .result_step = result.step,
        .depth = right.rows,
        .columns = least(PANEL, result.columns - j),
        .scale = scale,
        .lookahead = &memory,
    };
    multiply_panel(&t, result.rows);
  }
}
