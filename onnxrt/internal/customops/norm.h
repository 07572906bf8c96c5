// BatchNorm, which normalises each column over the rows.
#pragma once

#include "activation.h"
#include "rows.h"

// Welford's update needs one pass, and loses nothing where the mean is large beside the deviation.
static void moments_rows(const void *job, int64_t start, int64_t end, float *sums) {
  const tensor x = *(const tensor *)job;
  const int64_t width = width_of(x);
  float *means = sums, *squares = sums + width;
  const float *origin = x.data + start * width; // the means count from the slice's first row
  for (int64_t k = 0; k < end - start; k++) {
    const int64_t row = start + in_strands(k, end - start);
    const vec share = splat(1.0f / (k + 1));
    EACH_VECTOR(i, n, width) {
      vec value = load(x.data + row * width + i, n) - load(origin + i, n), step = value - load(means + i, n);
      vec mean = mul_add(step, share, load(means + i, n));
      store(means + i, mean, n);
      add_to(squares + i, step * (value - mean), n);
    }
  }
}

// Moments(x) -> the mean and the biased variance of each column
static void moments(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  int64_t width = width_of(x);
  float *means = call_output(c, 0, 1, &width).data, *variances = call_output(c, 1, 1, &width).data;
  row_pass p = over_rows(c, rows_of(x), width, 2 * width, moments_rows, &x);
  double *mean = call_scratch(c, 2 * width, sizeof(double)), *squares = mean + width;
  memset(mean, 0, 2 * width * sizeof(double));
  for (int64_t seen = 0, slice = 0; slice < p.slices; slice++, seen += p.slice_rows) {
    const float *sums = p.sums + slice * p.sum_count, *origin = x.data + seen * width;
    double rows = least(p.slice_rows, p.rows - seen), share = rows / (seen + rows);
    for (int64_t i = 0; i < width; i++) {
      double step = (double)origin[i] + sums[i] - mean[i];
      mean[i] += step * share;
      squares[i] += sums[width + i] + step * step * seen * share;
    }
  }
  for (int64_t i = 0; i < width; i++) {
    means[i] = p.rows > 0 ? mean[i] : NAN;
    variances[i] = squares[i] / p.rows;
  }
}

typedef struct {
  const float *x, *mean, *inverse, *bias, *dy;
  float *gain, *result;
  float *slope, *offset; // of the gradient that reaches x through the batch's moments
  int64_t width;
  float low, high;
  bool streams;
} batch_norm_job;

static batch_norm_job read_batch_norm(call *c, const attributes *a, tensor x) {
  int64_t width = width_of(x);
  batch_norm_job j = {
      .x = x.data,
      .mean = input_of_size(c, 1, width),
      .inverse = input_of_size(c, 2, width),
      .bias = input_of_size(c, 4, width),
      .gain = call_scratch(c, width, sizeof(float)),
      .result = output_like(c, 0, x).data,
      .width = width,
      .low = a->low,
      .high = a->high,
  };
  j.streams = streaming_pays(j.result, x.size, width);
  const float *scale = input_of_size(c, 3, width);
  for (int64_t i = 0; i < width; i++) j.gain[i] = scale[i] * j.inverse[i];
  return j;
}

INLINE vec centred(const batch_norm_job *j, int64_t at, int64_t i, int64_t n) {
  return load(j->x + at + i, n) - load(j->mean + i, n);
}

INLINE vec normalized(const batch_norm_job *j, int64_t at, int64_t i, int64_t n) {
  return mul_add(centred(j, at, i, n), load(j->gain + i, n), load(j->bias + i, n));
}

// passed_dy computes the result again to see where it was clamped, which is cheaper than reading it.
INLINE vec passed_dy(const batch_norm_job *j, int64_t at, int64_t i, int64_t n) {
  return only(unclamped(normalized(j, at, i, n), j->low, j->high), load(j->dy + at + i, n));
}

static void batch_norm_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const batch_norm_job j = *(const batch_norm_job *)job;
  for (int64_t k = 0; k < end - start; k++) {
    const int64_t at = (start + in_strands(k, end - start)) * j.width;
    EACH_VECTOR(i, n, j.width) {
      vec y = normalized(&j, at, i, n);
      put(j.result + at + i, choose(y < j.low, splat(j.low), choose(y > j.high, splat(j.high), y)), n, j.streams);
    }
  }
}

// BatchNorm(x, mean, 1/deviation, scale, bias; low, high) -> y, clamped
static void batch_norm(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  batch_norm_job j = read_batch_norm(c, a, x);
  over_rows(c, rows_of(x), j.width, 0, batch_norm_rows, &j);
}

static void batch_norm_sum_rows(const void *job, int64_t start, int64_t end, float *sums) {
  const batch_norm_job j = *(const batch_norm_job *)job;
  for (int64_t k = 0; k < end - start; k++) {
    const int64_t at = (start + in_strands(k, end - start)) * j.width;
    EACH_VECTOR(i, n, j.width) {
      vec dy = passed_dy(&j, at, i, n);
      add_to(sums + i, dy * centred(&j, at, i, n), n);
      add_to(sums + j.width + i, dy, n);
    }
  }
}

static void batch_norm_grad_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const batch_norm_job j = *(const batch_norm_job *)job;
  for (int64_t k = 0; k < end - start; k++) {
    const int64_t at = (start + in_strands(k, end - start)) * j.width;
    EACH_VECTOR(i, n, j.width) {
      vec through_moments = mul_add(centred(&j, at, i, n), load(j.slope + i, n), load(j.offset + i, n));
      put(j.result + at + i, (passed_dy(&j, at, i, n) - through_moments) * load(j.gain + i, n), n, j.streams);
    }
  }
}

// BatchNormGrad(x, mean, 1/deviation, scale, bias, dy; low, high, over_batch) -> dx, dScale, dBias
static void batch_norm_grad(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  batch_norm_job j = read_batch_norm(c, a, x);
  j.dy = input_like(c, 5, x).data;
  float *d_scale = call_output(c, 1, 1, &j.width).data, *d_bias = call_output(c, 2, 1, &j.width).data;
  row_pass sums = over_rows(c, rows_of(x), j.width, 2 * j.width, batch_norm_sum_rows, &j);
  add_slices(&sums, 0, j.width, d_scale);
  add_slices(&sums, j.width, j.width, d_bias);
  j.slope = call_scratch(c, 2 * j.width, sizeof(float));
  j.offset = j.slope + j.width;
  for (int64_t i = 0; i < j.width; i++) {
    d_scale[i] *= j.inverse[i];
    j.slope[i] = a->over_batch ? d_scale[i] * j.inverse[i] / sums.rows : 0;
    j.offset[i] = a->over_batch ? d_bias[i] / sums.rows : 0;
  }
  over_rows(c, sums.rows, j.width, 0, batch_norm_grad_rows, &j);
}
