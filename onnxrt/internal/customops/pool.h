// Max pooling of images.
#pragma once

#include "window.h"

typedef struct {
  scan scan;
  tensor result, winners;
} pool_job;

// As in PyTorch, the first of equal maxima wins, and NaN beats every number.
INLINE void max_pool_group(const void *job, group g, const int pixels, float *unused) {
  const pool_job *j = job;
  const bool streams = is_streamed(j->result) && is_streamed(j->winners);
  EACH_VECTOR(i, n, j->scan.channels) {
    vec best[GROUP], winner[GROUP];
    UNROLLED for (int p = 0; p < pixels; p++) {
      best[p] = splat(-INFINITY);
      winner[p] = splat(g.hit_count > 0 ? g.hits[0].tap : -1);
    }
    for (int h = 0; h < g.hit_count; h++) {
      UNROLLED for (int p = 0; p < pixels; p++) {
        vec value = load(j->scan.images + read_at(g, h, p) + i, n);
        mask wins = (value > best[p]) | (value != value);
        best[p] = choose(wins, value, best[p]);
        winner[p] = choose(wins, splat(g.hits[h].tap), winner[p]);
      }
    }
    UNROLLED for (int p = 0; p < pixels; p++) {
      put(j->result.data + output_at(g, p) + i, best[p], n, streams);
      put(j->winners.data + output_at(g, p) + i, winner[p], n, streams);
    }
  }
}

static void max_pool_lines(const void *job, int64_t start, int64_t end, float *unused) {
  const pool_job j = *(const pool_job *)job;
  each_group(&j.scan, start, end, max_pool_group, &j, NULL);
}

// MaxPool(x; window) -> y, and the tap at which each maximum lies
static void max_pool(call *c, const attributes *a) {
  tensor x = input_images(c, 0);
  window w = window_over(c, a, x);
  pool_job j = {forward_scan(c, w, x), output_results(c, 0, w, x.dims[3]), output_results(c, 1, w, x.dims[3])};
  over_lines(c, w, &j.scan, 0, max_pool_lines, &j);
}

INLINE void max_pool_grad_group(const void *job, group g, const int pixels, float *unused) {
  const pool_job *j = job;
  const bool streams = is_streamed(j->result);
  EACH_VECTOR(i, n, j->scan.channels) {
    vec sums[GROUP] = {{0}};
    for (int h = 0; h < g.hit_count; h++) {
      UNROLLED for (int p = 0; p < pixels; p++) {
        int64_t at = read_at(g, h, p) + i;
        sums[p] += only(load(j->winners.data + at, n) == (float)g.hits[h].tap, load(j->scan.images + at, n));
      }
    }
    UNROLLED for (int p = 0; p < pixels; p++) put(j->result.data + output_at(g, p) + i, sums[p], n, streams);
  }
}

static void max_pool_grad_lines(const void *job, int64_t start, int64_t end, float *unused) {
  const pool_job j = *(const pool_job *)job;
  each_group(&j.scan, start, end, max_pool_grad_group, &j, NULL);
}

// MaxPoolGrad(dy, taps, the source's size; window) -> dx
static void max_pool_grad(call *c, const attributes *a) {
  tensor dy = input_images(c, 0);
  window w = window_behind(c, a, dy, 2);
  pool_job j = {backward_scan(c, w, dy), output_source(c, w, dy.dims[3]), input_like(c, 1, dy)};
  over_lines(c, w, &j.scan, 0, max_pool_grad_lines, &j);
}
