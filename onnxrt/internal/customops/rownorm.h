// LayerNorm and RMSNorm, which normalise each row. The gradient measures the rows again, in the cache.
#pragma once

#include "rows.h"

typedef struct {
  const float *x, *scale, *bias, *dy;
  float *result;
  int64_t width;
  float epsilon;
  bool centred;
} row_norm_job;

typedef struct {
  float mean, inverse; // of the deviation
} spread;

INLINE spread spread_of(const row_norm_job *j, const float *x) {
  vec sum = splat(0), squares = splat(0);
  float mean = 0;
  if (j->centred) {
    EACH_VECTOR(i, n, j->width) sum += load(x + i, n);
    mean = sum_lanes(sum) / j->width;
  }
  float means[LANES]; // loaded like the row, so that the lanes after its end stay zero
  store(means, splat(mean), LANES);
  EACH_VECTOR(i, n, j->width) {
    vec centred = load(x + i, n) - load(means, n);
    squares = mul_add(centred, centred, squares);
  }
  return (spread){mean, 1 / sqrtf(sum_lanes(squares) / j->width + j->epsilon)};
}

static void row_norm_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const row_norm_job j = *(const row_norm_job *)job;
  for (int64_t at = start * j.width; at < end * j.width; at += j.width) {
    const spread s = spread_of(&j, j.x + at);
    EACH_VECTOR(i, n, j.width) {
      vec standard = (load(j.x + at + i, n) - s.mean) * s.inverse;
      store(j.result + at + i, mul_add(standard, load(j.scale + i, n), j.bias ? load(j.bias + i, n) : splat(0)), n);
    }
  }
}

static row_norm_job read_row_norm(call *c, const attributes *a, tensor x) {
  return (row_norm_job){
      .x = x.data,
      .scale = input_of_size(c, 1, width_of(x)),
      .result = output_like(c, 0, x).data,
      .width = width_of(x),
      .epsilon = a->epsilon,
      .centred = a->centred,
  };
}

// RowNorm(x, scale, bias; epsilon, centred) -> y
static void row_norm(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  row_norm_job j = read_row_norm(c, a, x);
  j.bias = input_of_size(c, 2, j.width);
  over_rows(c, rows_of(x), j.width, 0, row_norm_rows, &j);
}

static void row_norm_grad_rows(const void *job, int64_t start, int64_t end, float *sums) {
  const row_norm_job j = *(const row_norm_job *)job;
  for (int64_t at = start * j.width; at < end * j.width; at += j.width) {
    const float *x = j.x + at, *dy = j.dy + at;
    const spread s = spread_of(&j, x);
    vec total = splat(0), aligned = splat(0);
    EACH_VECTOR(i, n, j.width) {
      vec standard = (load(x + i, n) - s.mean) * s.inverse, given = load(dy + i, n),
          scaled = given * load(j.scale + i, n);
      total += scaled;
      aligned = mul_add(scaled, standard, aligned);
      add_to(sums + i, given * standard, n);
      add_to(sums + j.width + i, given, n);
    }
    vec offset = splat(j.centred ? sum_lanes(total) / j.width : 0),
        slope = splat(sum_lanes(aligned) / j.width * s.inverse);
    EACH_VECTOR(i, n, j.width) {
      vec explained = mul_add(load(x + i, n) - s.mean, slope, offset);
      store(j.result + at + i, (load(dy + i, n) * load(j.scale + i, n) - explained) * s.inverse, n);
    }
  }
}

// RowNormGrad(x, scale, dy; epsilon, centred) -> dx, dScale, dBias
static void row_norm_grad(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  row_norm_job j = read_row_norm(c, a, x);
  j.dy = input_like(c, 2, x).data;
  row_pass sums = over_rows(c, rows_of(x), j.width, 2 * j.width, row_norm_grad_rows, &j);
  add_slices(&sums, 0, j.width, call_output(c, 1, 1, &j.width).data);
  add_slices(&sums, j.width, j.width, call_output(c, 2, 1, &j.width).data);
}
