// Stacks of products, as in attention. They read and write through transposes without copying.
#pragma once

#include "multiply.h"

// A view counts its axes from the last, and has length 1 on all that its tensor lacks.
typedef struct {
  int64_t dims[MAX_RANK], steps[MAX_RANK];
} view;

// source_axis says which axis of a tensor an axis of its view is.
static int source_axis(call *c, const int64_t *order, int rank, int axis) {
  if (order[0] < 0) return axis;
  bool is_new = true;
  for (int earlier = 0; earlier < axis; earlier++) is_new &= order[earlier] != order[axis];
  call_require(c, is_new && order[axis] >= 0 && order[axis] < rank, "an order does not fit its tensor");
  return order[axis];
}

static view view_of(call *c, tensor t, const int64_t *order) {
  int64_t steps[MAX_RANK], step = 1;
  for (int axis = t.rank - 1; axis >= 0; step *= t.dims[axis--]) steps[axis] = step;
  view v = {0};
  for (int i = 0; i < MAX_RANK; i++) v.dims[i] = 1;
  for (int axis = 0; axis < t.rank; axis++) {
    int source = source_axis(c, order, t.rank, axis);
    v.dims[t.rank - 1 - axis] = t.dims[source];
    v.steps[t.rank - 1 - axis] = steps[source];
  }
  call_require(c, t.rank >= 2 && (t.size == 0 || v.steps[0] == 1 || v.steps[1] == 1),
               "a factor is not a stack of matrices");
  return v;
}

// stack_offset finds the matrix of v that broadcasts to one of the result's.
static int64_t stack_offset(const view *v, const view *result, int rank, int64_t index) {
  int64_t offset = 0;
  for (int i = 2; i < rank; index /= result->dims[i++]) {
    if (v->dims[i] > 1) offset += index % result->dims[i] * v->steps[i];
  }
  return offset;
}

// MatMul(left, right, scale; left_order, right_order, result_order) -> result
static void matmul(call *c, const attributes *a) {
  tensor first = call_input(c, 0), second = call_input(c, 1);
  view left = view_of(c, first, a->left_order), right = view_of(c, second, a->right_order);
  call_require(c, left.dims[0] == right.dims[1], "the factors' inner sizes differ");
  int rank = most(first.rank, second.rank);
  int64_t dims[MAX_RANK], count = 1;
  for (int axis = 0, i = rank - 1; axis < rank; axis++, i--) {
    call_require(c, i < 2 || left.dims[i] == right.dims[i] || left.dims[i] == 1 || right.dims[i] == 1,
                 "the factors' stacks do not broadcast");
    int64_t size = i == 0 || (i > 1 && left.dims[i] == 1) ? right.dims[i] : left.dims[i];
    dims[source_axis(c, a->result_order, rank, axis)] = size;
    if (i > 1) count *= size;
  }
  tensor output = call_output(c, 0, rank, dims);
  if (output.size == 0) return;
  view result = view_of(c, output, a->result_order);
  matrix factors[] = {{first.data, left.steps[1], left.steps[0]}, {second.data, right.steps[1], right.steps[0]}};
  bool turned = result.steps[0] != 1; // then it is the product of the transposes, in the other order
  product p = product_of(result.dims[!turned], left.dims[0], result.dims[turned], factors[turned], factors[!turned],
                         output.data);
  if (turned) {
    p.left = transposed(p.left);
    p.right = transposed(p.right);
  }
  int64_t *offsets = call_scratch(c, 3 * count, sizeof *offsets);
  for (int64_t i = 0; i < count; i++) {
    offsets[3 * i + turned] = stack_offset(&left, &result, rank, i);
    offsets[3 * i + !turned] = stack_offset(&right, &result, rank, i);
    offsets[3 * i + 2] = stack_offset(&result, &result, rank, i);
  }
  const float *scale = input_of_size(c, 2, 1);
  p.result_step = result.steps[!turned];
  p.scale = scale ? *scale : 1;
  p.count = count;
  p.offsets = offsets;
  multiply(c, p);
}
