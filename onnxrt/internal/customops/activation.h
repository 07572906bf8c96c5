// Activations and their gradients.
#pragma once

#include "rows.h"

typedef struct {
  const float *dy, *forward;
  float *dx;
  int64_t width;
  float low, high;
} activation_job;

static void run_activation(call *c, const attributes *a, bool by_rows, row_function *function) {
  tensor dy = call_input(c, 0);
  int64_t width = by_rows ? width_of(dy) : 1;
  activation_job job = {dy.data, input_like(c, 1, dy).data, output_like(c, 0, dy).data, width, a->low, a->high};
  over_rows(c, by_rows ? rows_of(dy) : dy.size, width, 0, function, &job);
}

// unclamped is false at a bound, as in PyTorch's ReLU and ReLU6. An infinite bound is no bound.
INLINE mask unclamped(vec y, float low, float high) {
  return ~(y <= (isinf(low) ? NAN : low)) & ~(y >= (isinf(high) ? NAN : high));
}

static void clamp_grad_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const activation_job j = *(const activation_job *)job;
  EACH_VECTOR(i, n, end - start) {
    mask passes = unclamped(load(j.forward + start + i, n), j.low, j.high);
    store(j.dx + start + i, only(passes, load(j.dy + start + i, n)), n);
  }
}

// ClampGrad(dy, y; low, high) -> dx
static void clamp_grad(call *c, const attributes *a) { run_activation(c, a, false, clamp_grad_rows); }

// gelu_values writes x times the normal distribution, and its slope. y may be x. The distribution's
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
    store(y + i, x * below, n);
    store(slope + i, mul_add(x, density, below), n);
  }
}

static void gelu_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const tensor *t = job;
  gelu_values(t[1].data + start, t[2].data + start, t[0].data + start, end - start);
}

// Gelu(x) -> y, and its slope
static void gelu(call *c, const attributes *a) {
  tensor x = call_input(c, 0);
  over_rows(c, x.size, 1, 0, gelu_rows, (tensor[]){x, output_like(c, 0, x), output_like(c, 1, x)});
}

static void softmax_grad_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const activation_job j = *(const activation_job *)job;
  for (int64_t at = start * j.width; at < end * j.width; at += j.width) {
    vec products = splat(0);
    EACH_VECTOR(i, n, j.width) products = mul_add(load(j.dy + at + i, n), load(j.forward + at + i, n), products);
    float expected = sum_lanes(products);
    EACH_VECTOR(i, n, j.width) {
      store(j.dx + at + i, (load(j.dy + at + i, n) - expected) * load(j.forward + at + i, n), n);
    }
  }
}

// SoftmaxGrad(dy, y) -> dx, for a softmax along the last axis
static void softmax_grad(call *c, const attributes *a) { run_activation(c, a, true, softmax_grad_rows); }
