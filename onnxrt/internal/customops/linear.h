// The product of a tensor's rows with one matrix, and what may follow it in the same pass.
#pragma once

#include "activation.h"
#include "fewrows.h"
#include "multiply.h"

enum {
  FEW_ROWS = 128,
  DOTTED_ROWS = 4,
  THIN = LANES / 2, // so few columns, as a low-rank adapter has, would leave half of each vector idle
};

static matrix matrix_of(tensor t, bool turned) {
  matrix m = {t.data, width_of(t), 1};
  return turned ? transposed(m) : m;
}

static void dot_rows(const void *job, int64_t start, int64_t end, float *unused) {
  product p = *(const product *)job;
  p.left = starting_at(p.left, start, 0);
  p.result += start * p.columns;
  p.rows = end - start;
  dot_columns(&p, 0, p.columns, NULL);
}

static void multiply_thin(call *c, product p) {
  if (p.right.row_step != 1) {
    float *turned = call_scratch(c, p.depth * p.columns, sizeof(float));
    transpose(turned, p.depth, p.right.data, p.columns, p.depth, p.columns);
    p.right = (matrix){turned, 1, p.depth};
  }
  over_rows(c, p.rows, p.depth, 0, dot_rows, &p);
  finish_region(&p, (region){0, 0, p.rows, p.columns});
}

// pays_to_turn holds where turning a few rows and the result is cheaper than turning the right factor, and
// where a thin result would fill its vectors as a wide one.
static bool pays_to_turn(const product *p, bool turns_left, bool turns_right) {
  if (turns_right) return p->rows <= FEW_ROWS && p->rows * (p->depth + p->columns) <= p->depth * p->columns;
  return turns_left && p->columns <= THIN && least(p->rows, p->depth) >= PANEL;
}

// multiply_turned computes the transpose of the product.
static void multiply_turned(call *c, product p) {
  float *turned = call_scratch(c, p.rows * p.columns, sizeof(float));
  multiply(c, product_of(p.columns, p.depth, p.rows, transposed(p.right), transposed(p.left), turned));
  transpose(p.result, p.columns, turned, p.rows, p.columns, p.rows);
  for (int64_t row = 0; p.bias && row < p.rows; row++) {
    EACH_VECTOR(i, n, p.columns) add_to(p.result + row * p.columns + i, load(p.bias + i, n), n);
  }
  finish_region(&p, (region){0, 0, p.rows, p.columns});
}

typedef tensor companion_function(call *c, const attributes *a, tensor result);

static void run_linear(call *c, const attributes *a, finish_function *finish, companion_function *companion) {
  tensor left = call_input(c, 0), right = call_input(c, 1);
  call_require(c, left.rank >= 2 && right.rank == 2, "a factor is not a matrix");
  bool turns_left = a->transpose_left, turns_right = a->transpose_right;
  int64_t rows = turns_left ? width_of(left) : rows_of(left), depth = turns_left ? rows_of(left) : width_of(left);
  int64_t columns = right.dims[!turns_right];
  call_require(c, depth == right.dims[turns_right], "the factors' inner sizes differ");
  tensor result = turns_left ? (tensor){.rank = 2, .dims = {rows}} : left;
  result.dims[result.rank - 1] = columns;
  result = output_like(c, 0, result);

  product p = product_of(rows, depth, columns, matrix_of(left, turns_left), matrix_of(right, turns_right), result.data);
  p.bias = input_of_size(c, 2, columns);
  if (finish) {
    p.finish = finish;
    p.companion = companion(c, a, result).data;
  }
  if (!turns_right && !turns_left && waits_for_memory(&p)) {
    multiply_in_order(c, p);
  } else if (turns_right && !turns_left && (rows <= DOTTED_ROWS || waits_for_memory(&p))) {
    over_rows(c, columns, depth, 0, dot_columns, &p);
    finish_region(&p, (region){0, 0, rows, columns});
  } else if (!turns_left && columns <= THIN && depth >= 8 * LANES) {
    multiply_thin(c, p);
  } else if (pays_to_turn(&p, turns_left, turns_right)) {
    multiply_turned(c, p);
  } else {
    multiply(c, p);
  }
}

static tensor fourth_input(call *c, const attributes *a, tensor result) { return input_like(c, 3, result); }

static void add_companion(float *result, float *term, int64_t size) {
  EACH_VECTOR(i, n, size) add_to(result + i, load(term + i, n), n);
}

static void multiply_by_companion(float *result, float *factor, int64_t size) {
  EACH_VECTOR(i, n, size) store(result + i, load(result + i, n) * load(factor + i, n), n);
}

static void apply_gelu(float *result, float *slope, int64_t size) { gelu_values(result, slope, result, size); }

// Linear(left, right, bias; transpose_left, transpose_right) -> result
static void linear(call *c, const attributes *a) { run_linear(c, a, NULL, NULL); }

// LinearAdd and LinearMul take a fourth input in the result's shape.
static void linear_add(call *c, const attributes *a) { run_linear(c, a, add_companion, fourth_input); }
static void linear_mul(call *c, const attributes *a) { run_linear(c, a, multiply_by_companion, fourth_input); }

// LinearSums(left, right; sums_left) -> the transpose of left times right, and the sum of one factor's rows
//
// They are the gradients of a layer's weight and bias.
static void linear_sums(call *c, const attributes *a) {
  tensor left = call_input(c, 0), right = call_input(c, 1), summed = a->sums_left ? left : right;
  call_require(c, left.rank == 2 && right.rank == 2, "a factor is not a matrix");
  const int64_t dims[] = {left.dims[1], right.dims[1]}, depth = left.dims[0];
  call_require(c, depth == right.dims[0], "the factors' inner sizes differ");
  float *result = call_output(c, 0, 2, dims).data, *sums = call_output(c, 1, 1, &summed.dims[1]).data;
  product p = product_of(dims[0], depth, dims[1], matrix_of(left, true), matrix_of(right, false), result);
  if (depth > 0 && dims[0] > 1 && dims[0] * dims[1] > SMALL_RESULT) {
    *(a->sums_left ? &p.left_sums : &p.right_sums) = sums;
  } else {
    sum_columns(c, summed, sums);
  }
  multiply(c, p);
}

// LinearGelu has the attribute and the outputs of Gelu.
static void linear_gelu(call *c, const attributes *a) { run_linear(c, a, apply_gelu, slope_for); }
