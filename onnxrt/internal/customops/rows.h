// Passes over the rows of a tensor, which are all its axes but the last.
#pragma once

#include "vector.h"

static int64_t width_of(tensor t) { return t.rank > 0 ? t.dims[t.rank - 1] : 1; }

static int64_t rows_of(tensor t) {
  int64_t rows = 1;
  for (int axis = 0; axis < t.rank - 1; axis++) rows *= t.dims[axis];
  return rows;
}

static bool is_streamed(tensor output) { return streaming_pays(output.data, output.size, width_of(output)); }

static tensor output_like(call *c, int index, tensor t) { return call_output(c, index, t.rank, t.dims); }

static tensor input_like(call *c, int index, tensor t) {
  tensor input = call_input(c, index);
  call_require(c, input.rank == t.rank && !memcmp(input.dims, t.dims, t.rank * sizeof *t.dims),
               "the inputs' shapes differ");
  return input;
}

// input_of_size is NULL for an input that is left out.
static const float *input_of_size(call *c, int index, int64_t size) {
  tensor input = call_input(c, index);
  call_require(c, input.rank < 0 || input.size == size, "a parameter's size does not fit the data");
  return input.data;
}

// in_strands gives the kth of some rows, in an order that runs through them in four places at once. A core reads
// several streams from memory faster than one.
INLINE int64_t in_strands(int64_t k, int64_t rows) { return k < rows / 4 * 4 ? k % 4 * (rows / 4) + k / 4 : k; }

// A row_function covers the rows from start up to end. Its sums are its own, and start at zero.
typedef void row_function(const void *job, int64_t start, int64_t end, float *sums);

// A finished pass: each slice of the rows has left its sums.
typedef struct {
  row_function *function;
  const void *job;
  int64_t rows, slice_rows, slices, sum_count;
  float *sums;
} row_pass;

static void run_slice(const void *job, int64_t slice, float *unused) {
  const row_pass *p = job;
  float *sums = p->sums ? p->sums + slice * p->sum_count : NULL;
  clear_values(sums, p->sum_count);
  p->function(p->job, slice * p->slice_rows, least((slice + 1) * p->slice_rows, p->rows), sums);
}

// over_rows cuts slices long enough that their sums cost little, and short enough for float32 to add well.
static row_pass over_rows(call *c, int64_t rows, int64_t row_size, int64_t sum_count, row_function *function,
                          const void *job) {
  int64_t slice_rows = ceil_div(most(1 << 14, 64 * sum_count), most(row_size, 1));
  if (sum_count > 0) slice_rows = least(slice_rows, 256);
  row_pass p = {function, job, rows, slice_rows, ceil_div(rows, slice_rows), sum_count};
  if (sum_count > 0) p.sums = call_scratch(c, p.slices * sum_count, sizeof(float));
  call_tasks(c, call_workers(c, 2.0 * rows * row_size), p.slices, 0, run_slice, &p);
  return p;
}

// add_slices totals some of a pass's sums, in float64.
static void add_slices(const row_pass *p, int64_t first, int64_t count, float *totals) {
  EACH_VECTOR(i, n, count) {
    double total[LANES] = {0};
    for (int64_t slice = 0; slice < p->slices; slice++) {
      vec sums = load(p->sums + slice * p->sum_count + first + i, n);
      for (int lane = 0; lane < LANES; lane++) total[lane] += sums[lane];
    }
    for (int lane = 0; lane < least(n, LANES); lane++) totals[i + lane] = total[lane];
  }
}

static void column_sum_rows(const void *job, int64_t start, int64_t end, float *sums) {
  const tensor x = *(const tensor *)job;
  const int64_t width = width_of(x);
  for (int64_t row = start; row < end; row++) {
    EACH_VECTOR(i, n, width) add_to(sums + i, load(x.data + row * width + i, n), n);
  }
}

static void sum_columns(call *c, tensor x, float *sums) {
  row_pass pass = over_rows(c, rows_of(x), width_of(x), width_of(x), column_sum_rows, &x);
  add_slices(&pass, 0, width_of(x), sums);
}

// ColumnSum(x) -> the sum of its rows
static void column_sum(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  sum_columns(c, x, call_output(c, 0, 1, (int64_t[]){width_of(x)}).data);
}
