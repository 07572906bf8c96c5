// Cross-entropy over rows as long as a vocabulary, each of which is read from memory once.
#pragma once

#include "linear.h"

enum { ENTROPY_RUN = 1024 }; // few enough values for float32 to add well

typedef struct {
  const float *logits, *factors;
  const int64_t *labels;
  float *margins, *totals, *best, *slopes;
  int64_t classes;
} entropy_job;

// load_logits gives minus infinity beyond the n values.
INLINE vec load_logits(const float *p, int64_t n) {
  vec v = load(p, n);
  for (int64_t lane = n; lane < LANES; lane++) v[lane] = -INFINITY;
  return v;
}

// first_highest passes over NaN.
static int64_t first_highest(const float *x, int64_t size) {
  float highest = -INFINITY;
  int64_t at = 0;
  for (int64_t start = 0; start < size; start += ENTROPY_RUN) {
    vec tops = splat(-INFINITY);
    EACH_VECTOR(i, n, least(ENTROPY_RUN, size - start)) {
      vec v = load_logits(x + start + i, n);
      tops = choose(v > tops, v, tops);
    }
    for (int lane = 0; lane < LANES; lane++) {
      if (tops[lane] > highest) highest = tops[lane], at = start;
    }
  }
  while (x[at] != highest && at + 1 < size) at++;
  return at;
}

static void entropy_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const entropy_job e = *(const entropy_job *)job;
  for (int64_t row = start; row < end; row++) {
    const float *x = e.logits + row * e.classes;
    float *slopes = e.factors ? e.slopes + row * e.classes : NULL;
    const int64_t best = first_highest(x, e.classes), label = e.labels[row];
    const float highest = x[best];
    e.best[row] = best;
    e.margins[row] = highest - x[label];
    double total = 0;
    for (int64_t first = 0; first < e.classes; first += ENTROPY_RUN) {
      vec sums = splat(0);
      EACH_VECTOR(i, n, least(ENTROPY_RUN, e.classes - first)) {
        vec odds = exp_negative(load_logits(x + first + i, n) - highest);
        if (slopes) store(slopes + first + i, odds, n);
        sums += odds;
      }
      total += sum_lanes(sums);
    }
    e.totals[row] = total;
    if (!slopes) continue;
    const float scale = e.factors[row] / total;
    EACH_VECTOR(i, n, e.classes) {
      vec slope = load(slopes + i, n) * scale;
      store(slopes + i, only(~(slope < 1e-30f), slope), n); // a denormal would slow the product that follows
    }
    slopes[label] -= e.factors[row];
  }
}

// run_entropy reads the labels and the factors from an input on. The slopes may be the logits themselves.
static void run_entropy(call *c, tensor logits, float *slopes, int first_input) {
  tensor labels = call_input(c, first_input);
  int64_t rows = rows_of(logits), classes = width_of(logits);
  call_require(c, labels.size == rows, "the labels do not fit the logits");
  entropy_job job = {logits.data, input_of_size(c, first_input + 1, rows), (const int64_t *)labels.data};
  for (int64_t row = 0; row < rows; row++) {
    call_require(c, job.labels[row] >= 0 && job.labels[row] < classes, "a label is out of range");
  }
  job.margins = output_like(c, 1, labels).data;
  job.totals = output_like(c, 2, labels).data;
  job.best = output_like(c, 3, labels).data;
  job.slopes = slopes;
  job.classes = classes;
  over_rows(c, rows, classes, 0, entropy_rows, &job);
}

// CrossEntropy(logits, labels, factors) -> slopes, margins, totals, likeliest classes
// A row's loss is margin + log(total). The factors must not be negative. Without them, the slopes mean nothing.
static void cross_entropy(call *c, const attributes *a) {
  tensor logits = call_input(c, 0);
  bool has_slopes = call_input(c, 2).rank >= 0;
  run_entropy(c, logits, output_like(c, 0, has_slopes ? logits : (tensor){.rank = 1}).data, 1);
}

// LinearCrossEntropy(left, right, bias, labels, factors) is Linear and then CrossEntropy, in one piece of memory.
static void linear_cross_entropy(call *c, const attributes *a) {
  call_require(c, !a->transpose_left, "the logits must have the left factor's rows");
  linear(c, a);
  tensor logits = call_input(c, 0);
  logits.dims[logits.rank - 1] = call_input(c, 1).dims[!a->transpose_right];
  logits = output_like(c, 0, logits);
  run_entropy(c, logits, logits.data, 3);
}
