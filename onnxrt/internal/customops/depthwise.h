// Convolutions that give each channel a kernel of its own. Weights are [channels, 1, height, width].
#pragma once

#include "window.h"

typedef struct {
  scan scan;
  const float *weights; // [taps][channels]
  const float *bias, *dy;
  tensor result;
} depthwise_job;

static const float *weights_by_tap(call *c, window w, int64_t channels) {
  float *weights = call_scratch(c, w.taps * channels, sizeof(float));
  transpose(weights, channels, input_of_size(c, 1, channels * w.taps), w.taps, channels, w.taps);
  return weights;
}

INLINE void depthwise_group(const void *job, group g, const int pixels, float *unused) {
  const depthwise_job *j = job;
  const int64_t channels = j->scan.channels;
  const bool streams = is_streamed(j->result);
  EACH_VECTOR(i, n, channels) {
    vec sums[GROUP];
    UNROLLED for (int p = 0; p < pixels; p++) sums[p] = j->bias ? load(j->bias + i, n) : splat(0);
    for (int h = 0; h < g.hit_count; h++) {
      vec weight = load(j->weights + g.hits[h].tap * channels + i, n);
      UNROLLED for (int p = 0; p < pixels; p++) {
        sums[p] = mul_add(load(j->scan.images + read_at(g, h, p) + i, n), weight, sums[p]);
      }
    }
    UNROLLED for (int p = 0; p < pixels; p++) put(j->result.data + output_at(g, p) + i, sums[p], n, streams);
  }
}

static void depthwise_lines(const void *job, int64_t start, int64_t end, float *unused) {
  const depthwise_job j = *(const depthwise_job *)job;
  each_group(&j.scan, start, end, depthwise_group, &j, NULL);
}

// Depthwise(x, weights, bias; window) -> y
static void depthwise(call *c, const attributes *a) {
  tensor x = input_images(c, 0);
  window w = convolution_over(c, a, x);
  int64_t channels = x.dims[3];
  depthwise_job j = {
      forward_scan(c, w, x),
      weights_by_tap(c, w, channels),
      input_of_size(c, 2, channels),
      .result = output_results(c, 0, w, channels),
  };
  over_lines(c, w, &j.scan, 0, depthwise_lines, &j);
}

// DepthwiseSourceGrad(dy, weights, the source's size; window) -> dx
static void depthwise_source_grad(call *c, const attributes *a) {
  tensor dy = input_images(c, 0);
  window w = window_behind(c, a, dy, 2);
  depthwise_job j = {backward_scan(c, w, dy), weights_by_tap(c, w, dy.dims[3]),
                     .result = output_source(c, w, dy.dims[3])};
  over_lines(c, w, &j.scan, 0, depthwise_lines, &j);
}

INLINE void depthwise_weight_group(const void *job, group g, const int pixels, float *sums) {
  const depthwise_job *j = job;
  const int64_t channels = j->scan.channels;
  EACH_VECTOR(i, n, channels) {
    vec dy[GROUP];
    UNROLLED for (int p = 0; p < pixels; p++) dy[p] = load(j->dy + output_at(g, p) + i, n);
    for (int h = 0; h < g.hit_count; h++) {
      float *at = sums + g.hits[h].tap * channels + i;
      vec sum = load(at, n);
      UNROLLED for (int p = 0; p < pixels; p++) sum =
          mul_add(dy[p], load(j->scan.images + read_at(g, h, p) + i, n), sum);
      store(at, sum, n);
    }
  }
}

static void depthwise_weight_lines(const void *job, int64_t start, int64_t end, float *sums) {
  const depthwise_job j = *(const depthwise_job *)job;
  each_group(&j.scan, start, end, depthwise_weight_group, &j, sums);
}

// DepthwiseWeightGrad(dy, x; window) -> dWeights
static void depthwise_weight_grad(call *c, const attributes *a) {
  tensor dy = input_images(c, 0), x = input_images(c, 1);
  window w = convolution_over(c, a, x);
  int64_t channels = x.dims[3];
  require_results(c, w, dy);
  call_require(c, dy.dims[3] == channels, "dy and x differ in their channels");
  depthwise_job j = {forward_scan(c, w, x), .dy = dy.data};
  row_pass sums = over_lines(c, w, &j.scan, w.taps * channels, depthwise_weight_lines, &j);
  float *by_tap = call_scratch(c, sums.sum_count, sizeof(float));
  add_slices(&sums, 0, sums.sum_count, by_tap);
  tensor gradient = call_output(c, 0, 4, (int64_t[]){channels, 1, w.down.taps, w.across.taps});
  transpose(gradient.data, w.taps, by_tap, channels, w.taps, channels);
}
