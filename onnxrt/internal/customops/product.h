// What a matrix product is to compute. multiply.h computes it.
#pragma once

#include "tile.h"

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
  bool accumulates;  // a stack may add to its results, in place of a bias

  // With a gather, that gives the left factor, or its transpose.
  gather_function *gather;
  const void *source;
  bool gathers_transpose;

  finish_function *finish;
  float *companion; // which lies as the result does

  // These may receive the sum of either factor's values along the depth, which is a bias's gradient. The left
  // factor must be turned and the right one not, and the result must be larger than SMALL_RESULT.
  float *left_sums, *right_sums;

  // A stack of products has three offsets for each: into the two factors and the result.
  int64_t count;
  const int64_t *offsets;

  bool streams, paired; // multiply sets these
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
  stack.left.data += offsets[0];
  stack.right.data += offsets[1];
  stack.result += offsets[2];
  return stack;
}
