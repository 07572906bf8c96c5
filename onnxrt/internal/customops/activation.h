// Activations and their gradients.
#pragma once

#include "rows.h"

typedef struct {
  const float *dy, *forward;
  float *dx;
  int64_t size, width;
  float low, high;
} activation_job;

static void run_activation(call *c, const attributes *a, bool by_rows, row_function *function) {
  tensor dy = call_input(c, 0);
  int64_t width = by_rows ? width_of(dy) : 1;
  activation_job job = {dy.data, input_like(c, 1, dy).data, output_like(c, 0, dy).data, dy.size, width, a->low,
                        a->high};
  over_rows(c, by_rows ? rows_of(dy) : dy.size, width, 0, function, &job);
}

// unclamped is false at a bound, as in PyTorch's ReLU and ReLU6. An infinite bound is no bound.
INLINE mask unclamped(vec y, float low, float high) {
  return ~(y <= (isinf(low) ? NAN : low)) & ~(y >= (isinf(high) ? NAN : high));
}

static void clamp_grad_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const activation_job j = *(const activation_job *)job;
  const bool streams = streaming_pays(j.dx, j.size, j.size);
  EACH_VECTOR(i, n, end - start) {
    mask passes = unclamped(load(j.forward + start + i, n), j.low, j.high);
    put(j.dx + start + i, only(passes, load(j.dy + start + i, n)), n, streams);
  }
}

// ClampGrad(dy, y; low, high) -> dx
static void clamp_grad(call *c, const attributes *a) { run_activation(c, a, false, clamp_grad_rows); }

// gelu_values writes x times the normal distribution, and its slope. y may be x or the slope. The distribution's
// tail is formula 26.2.17 of Abramowitz and Stegun, which is within 7.5e-8.
static void gelu_values(float *y, float *slope, const float *from, int64_t size) {
  const float coefficients[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f};
  EACH_VECTOR(i, n, size) {
    vec x = load(from + i, n), series = splat(1.330274429f);
    mask negative = x < 0.0f;
    vec density = exp_negative(x * x * -0.5f) * 0.39894228f;
    vec t = 1.0f / mul_add((vec)((mask)x & INT32_MAX), splat(0.2316419f), splat(1));
    UNROLLED for (int k = 0; k < 4; k++) series = mul_add(series, t, splat(coefficients[k]));
    vec tail = series * t * density, below = choose(negative, tail, 1.0f - tail);
    store(slope + i, mul_add(x, density, below), n);
    store(y + i, x * below, n);
  }
}

static void gelu_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const tensor *t = job;
  gelu_values(t[1].data + start, t[2].data + start, t[0].data + start, end - start);
}

// slope_for returns where the slope goes. If it is dropped, its output is empty, and y is written over it.
static tensor slope_for(call *c, const attributes *a, tensor y) {
  tensor slope = output_like(c, 1, a->drops_slope ? (tensor){.rank = 1} : y);
  return a->drops_slope ? y : slope;
}

// Gelu(x; drops_slope) -> y, and its slope
static void gelu(call *c, const attributes *a) {
  tensor x = call_input(c, 0), y = output_like(c, 0, x);
  over_rows(c, x.size, 1, 0, gelu_rows, (tensor[]){x, y, slope_for(c, a, y)});
}

typedef struct {
  const float *x, *factor, *dy;
  float *result, *d_factor;
  float alpha, beta;
} swish_job;

// swish_and_slope takes both sigmoids from one exponential, so that neither loses its tail.
INLINE vec swish_and_slope(const swish_job *j, vec x, vec *slope) {
  vec cubic = x * j->beta * x, argument = x * (cubic + j->alpha);
  vec tail = exp_negative((vec)((mask)argument | INT32_MIN)), large = 1.0f / (tail + 1.0f), small = tail * large;
  vec gate = choose(argument < 0.0f, small, large);
  *slope = mul_add(x * small * large, mul_add(cubic, splat(3), splat(j->alpha)), gate);
  return x * gate;
}

static void swish_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const swish_job j = *(const swish_job *)job;
  EACH_VECTOR(i, n, end - start) {
    const int64_t at = start + i;
    vec slope, y = swish_and_slope(&j, load(j.x + at, n), &slope),
               factor = j.factor ? load(j.factor + at, n) : splat(1);
    store(j.result + at, j.dy ? load(j.dy + at, n) * factor * slope : y * factor, n);
    if (j.d_factor) store(j.d_factor + at, load(j.dy + at, n) * y, n);
  }
}

static swish_job read_swish(call *c, const attributes *a, tensor x) {
  const float *factor = call_input(c, 1).rank < 0 ? NULL : input_like(c, 1, x).data;
  return (swish_job){x.data, factor, .result = output_like(c, 0, x).data, .alpha = a->alpha, .beta = a->beta};
}

// Swish(x, factor; alpha, beta) -> x * sigmoid(alpha * x + beta * x^3) * factor
//
// That is SiLU, the tanh form of Gelu, or with a factor the gated unit of either.
static void swish(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  swish_job j = read_swish(c, a, x);
  over_rows(c, x.size, 1, 0, swish_rows, &j);
}

// SwishGrad(x, factor, dy; alpha, beta) -> dx, and dFactor, which is empty if there is no factor
static void swish_grad(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  swish_job j = read_swish(c, a, x);
  j.dy = input_like(c, 2, x).data;
  float *d_factor = output_like(c, 1, call_input(c, 1).rank < 0 ? (tensor){.rank = 1} : x).data;
  j.d_factor = j.factor ? d_factor : NULL;
  over_rows(c, x.size, 1, 0, swish_rows, &j);
}

// softmax_grad_row may write dx over dy.
INLINE void softmax_grad_row(float *dx, const float *dy, const float *y, int64_t width) {
  vec products = splat(0);
  EACH_VECTOR(i, n, width) products = mul_add(load(dy + i, n), load(y + i, n), products);
  float expected = sum_lanes(products);
  EACH_VECTOR(i, n, width) store(dx + i, (load(dy + i, n) - expected) * load(y + i, n), n);
}

static void softmax_grad_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const activation_job j = *(const activation_job *)job;
  for (int64_t at = start * j.width; at < end * j.width; at += j.width) {
    softmax_grad_row(j.dx + at, j.dy + at, j.forward + at, j.width);
  }
}

// SoftmaxGrad(dy, y) -> dx, for a softmax along the last axis
static void softmax_grad(call *c, const attributes *a) { run_activation(c, a, true, softmax_grad_rows); }
