// The product of two tensors, as ONNX's MatMul defines it for two or more dimensions.
#pragma once

#include "product.h"

static matrix matrix_of(tensor t, bool turned) {
  matrix m = {t.data, width_of(t), 1};
  return turned ? transposed(m) : m;
}

static int64_t stack_dim(tensor t, int from_end) { return from_end <= t.rank ? t.dims[t.rank - from_end] : 1; }

// stack_offset finds the matrix of t that broadcasts to one of the result's.
static int64_t stack_offset(tensor t, tensor result, int64_t index) {
  int64_t offset = 0, step = stack_dim(t, 1) * stack_dim(t, 2);
  for (int from_end = 3; from_end <= t.rank; from_end++) {
    if (stack_dim(t, from_end) > 1) offset += index % stack_dim(result, from_end) * step;
    index /= stack_dim(result, from_end), step *= stack_dim(t, from_end);
  }
  return offset;
}

// multiply_turned computes the transpose of the product. With few rows, turning them and the
// result is cheaper than turning a large right factor.
static void multiply_turned(call *c, product p) {
  float *turned = call_scratch(c, p.rows * p.columns, sizeof(float));
  multiply(c, (product){p.columns, p.depth, p.rows, transposed(p.right), transposed(p.left), .result = turned, .count = 1});
  transpose(p.result, p.columns, turned, p.rows, p.columns, p.rows);
  for (int64_t row = 0; p.bias && row < p.rows; row++) {
    EACH_VECTOR(i, n, p.columns) add_to(p.result + row * p.columns + i, load(p.bias + i, n), n);
  }
}

// Product(left, right, bias; transpose_left, transpose_right) -> result
static void matmul(call *c, const attributes *a) {
  tensor left = call_input(c, 0), right = call_input(c, 1);
  call_require(c, left.rank >= 2 && right.rank >= 2, "a factor is not a matrix");
  bool turns_left = a->transpose_left, turns_right = a->transpose_right;
  product p = {
      .rows = stack_dim(left, 2 - turns_left), .depth = stack_dim(left, 1 + turns_left), .columns = stack_dim(right, 1 + turns_right),
      .left = matrix_of(left, turns_left), .right = matrix_of(right, turns_right), .count = 1,
  };
  call_require(c, p.depth == stack_dim(right, 2 - turns_right), "the factors' inner sizes differ");
  int rank = most(left.rank, right.rank);
  int64_t dims[MAX_RANK];
  dims[rank - 2] = p.rows, dims[rank - 1] = p.columns;
  for (int from_end = 3; from_end <= rank; from_end++) {
    int64_t first = stack_dim(left, from_end), second = stack_dim(right, from_end);
    call_require(c, first == second || first == 1 || second == 1, "the factors' stacks do not broadcast");
    p.count *= dims[rank - from_end] = first == 1 ? second : first;
  }
  tensor result = call_output(c, 0, rank, dims);
  p.result = result.data, p.bias = input_of_size(c, 2, p.columns);
  if (result.size == 0) return;

  if (right.rank == 2 && !turns_left) p.rows *= p.count, p.count = 1;
  if (p.count > 1) {
    int64_t *offsets = call_scratch(c, 2 * p.count, sizeof *offsets);
    for (int64_t i = 0; i < p.count; i++) offsets[2 * i] = stack_offset(left, result, i), offsets[2 * i + 1] = stack_offset(right, result, i);
    p.offsets = offsets;
  }
  if (p.count == 1 && turns_right && p.rows <= 64 && p.columns > p.rows) {
    multiply_turned(c, p);
  } else {
    multiply(c, p);
  }
}
