// Max pooling of images.
#pragma once

#include "window.h"

typedef struct {
  scan scan;
  float *result, *winners;
} pool_job;

// As in PyTorch, the first of equal maxima wins, and NaN beats every number.
INLINE void max_pool_pixel(const void *job, int64_t offset, const hit *hits, int count, float *unused) {
  const pool_job *j = job;
  EACH_VECTOR(i, n, j->scan.channels) {
    vec best = splat(-INFINITY), winner = splat(count > 0 ? hits[0].tap : -1);
    for (int h = 0; h < count; h++) {
      vec value = load(j->scan.images + hits[h].offset + i, n);
      mask wins = (value > best) | (value != value);
      best = choose(wins, value, best);
      winner = choose(wins, splat(hits[h].tap), winner);
    }
    store(j->result + offset + i, best, n);
    store(j->winners + offset + i, winner, n);
  }
}

static void max_pool_lines(const void *job, int64_t start, int64_t end, float *unused) {
  const pool_job j = *(const pool_job *)job;
  each_pixel(&j.scan, start, end, max_pool_pixel, &j, NULL);
}

// MaxPool(x; window) -> y, and the tap at which each maximum lies
static void max_pool(call *c, const attributes *a) {
  tensor x = input_images(c, 0);
  window w = window_over(c, a, x);
  pool_job j = {forward_scan(c, w, x), output_results(c, 0, w, x.dims[3]).data,
                output_results(c, 1, w, x.dims[3]).data};
  over_lines(c, w, &j.scan, 0, max_pool_lines, &j);
}

INLINE void max_pool_grad_pixel(const void *job, int64_t offset, const hit *hits, int count, float *unused) {
  const pool_job *j = job;
  EACH_VECTOR(i, n, j->scan.channels) {
    vec sum = splat(0);
    for (int h = 0; h < count; h++) {
      sum += only(load(j->winners + hits[h].offset + i, n) == (float)hits[h].tap,
                  load(j->scan.images + hits[h].offset + i, n));
    }
    store(j->result + offset + i, sum, n);
  }
}

static void max_pool_grad_lines(const void *job, int64_t start, int64_t end, float *unused) {
  const pool_job j = *(const pool_job *)job;
  each_pixel(&j.scan, start, end, max_pool_grad_pixel, &j, NULL);
}

// MaxPoolGrad(dy, taps, the source's size; window) -> dx
static void max_pool_grad(call *c, const attributes *a) {
  tensor dy = input_images(c, 0);
  window w = window_behind(c, a, dy, 2);
  pool_job j = {backward_scan(c, w, dy), output_source(c, w, dy.dims[3]).data, input_like(c, 1, dy).data};
  over_lines(c, w, &j.scan, 0, max_pool_grad_lines, &j);
}
