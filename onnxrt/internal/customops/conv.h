// Convolutions of one group, as products with the matrix of patches: a row for each position, and
// a column for each tap and channel. Weights are [outputs, inputs, height, width].
#pragma once

#include "multiply.h"
#include "window.h"
#include "winograd.h"

enum { MAX_PHASES = 16 };

// copy_pieces copies several pieces of one size. Without a source, it writes zeros.
INLINE void copy_pieces(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t count, int64_t size) {
  if (!from) {
    for (int64_t p = 0; p < count; p++) clear_values(to + p * to_step, size);
  } else if (size < LANES) {
    for (int64_t p = 0; p < count; p++) store_first(to + p * to_step, load_first(from + p * from_step, size), size);
  } else {
    for (int64_t p = 0; p < count; p++) copy_values(to + p * to_step, from + p * from_step, size);
  }
}

// gather_alike writes the patches of positions that read alike. Taps that read neighbouring pixels are one piece.
INLINE void gather_alike(const scan *s, int64_t line, int64_t position, region r, float *to, int64_t to_step) {
  const int64_t channels = s->channels, taps = s->across.taps, run = taps * channels, end_column = r.column + r.columns;
  const int64_t top = line / s->down.positions * s->down.image_size;
  const int32_t *rows = s->down.reads + line % s->down.positions * s->down.taps;
  const int32_t *reads = s->across.reads + position * taps;
  for (int64_t i = r.column / run; i * run < end_column; i++) {
    for (int64_t k = 0, next = 1; k < taps; k = next++) {
      while (next < taps && reads[k] >= 0 && reads[next] == reads[next - 1] + 1) next++;
      int64_t start = i * run + k * channels, first = most(start, r.column);
      int64_t size = least(i * run + next * channels, end_column) - first;
      if (size <= 0) continue;
      int64_t pixel = (top + rows[i]) * s->across.image_size + reads[k];
      const float *from = rows[i] < 0 || reads[k] < 0 ? NULL : s->images + pixel * channels + first - start;
      copy_pieces(to + first - r.column, to_step, from, s->across.shift * channels, r.rows, size);
    }
  }
}

static void gather_patches(const void *source, region r, float *to, int64_t to_step) {
  const scan s = *(const scan *)source;
  const int64_t end = r.row + r.rows;
  for (int64_t line = r.row / s.across.positions; r.row < end; line++) {
    for (int64_t position; r.row < end && (position = r.row - line * s.across.positions) < s.across.positions;) {
      r.rows = least(s.across.repeats[position], end - r.row);
      gather_alike(&s, line, position, r, to, to_step);
      r.row += r.rows;
      to += r.rows * to_step;
    }
  }
}

// patch_product has the patches of a scan as its left factor. Those of a pointwise window are the images themselves.
static product patch_product(const scan *s, window w, int64_t columns, float *result) {
  int64_t positions = w.images * s->down.positions * s->across.positions;
  int64_t depth = s->down.taps * s->across.taps * s->channels;
  product p = product_of(positions, depth, columns, (matrix){s->images, s->channels, 1}, (matrix){0}, result);
  bool pointwise = w.taps == 1 && w.down.stride * w.across.stride == 1 && w.down.result == w.down.source &&
                   w.across.result == w.across.source;
  if (!pointwise) {
    p.gather = gather_patches;
    p.source = s;
  }
  return p;
}

// A reordering moves each output's kernel between the order [inputs][taps] and another.
typedef struct {
  const float *from;
  float *to;
  int64_t outputs, inputs, taps;
  int64_t output_step, tap_step; // of the other order
} reordering;

static void reorder_kernels(const void *job, int64_t start, int64_t end, float *unused) {
  const reordering *r = job;
  for (int64_t o = start; o < end; o++) {
    transpose(r->to + o * r->output_step, r->tap_step, r->from + o * r->inputs * r->taps, r->taps, r->inputs, r->taps);
  }
}

// reordered_weights is [outputs][taps][inputs], or [taps][outputs][inputs].
static const float *reordered_weights(call *c, tensor weights, window w, bool taps_first) {
  if (w.taps == 1) return weights.data;
  reordering r = {weights.data, call_scratch(c, weights.size, sizeof(float)), weights.dims[0], weights.dims[1], w.taps};
  r.output_step = taps_first ? r.inputs : r.taps * r.inputs;
  r.tap_step = taps_first ? r.outputs * r.inputs : r.inputs;
  over_rows(c, r.outputs, r.inputs * r.taps, 0, reorder_kernels, &r);
  return r.to;
}

// input_weights checks that an axis of the weights has the channels of some images.
static tensor input_weights(call *c, window w, int axis, tensor images) {
  tensor weights = call_input(c, 1);
  call_require(c, weights.rank == 4 && weights.dims[2] == w.down.taps && weights.dims[3] == w.across.taps,
               "the weights do not fit the window");
  call_require(c, weights.dims[axis] == images.dims[3], "the weights do not fit the channels");
  return weights;
}

// Conv(x, weights, bias; window) -> y
static void conv(call *c, const attributes *a) {
  tensor x = input_images(c, 0);
  window w = convolution_over(c, a, x);
  tensor weights = input_weights(c, w, 1, x), y = output_results(c, 0, w, weights.dims[0]);
  const float *bias = input_of_size(c, 2, weights.dims[0]);
  if (winograd_pays(w, weights.dims[1], weights.dims[0])) {
    winograd_convolve(c, w, x, weights, bias, y, false);
    return;
  }
  scan s = forward_scan(c, w, x);
  product p = patch_product(&s, w, weights.dims[0], y.data);
  p.right = (matrix){reordered_weights(c, weights, w, false), 1, p.depth};
  p.bias = bias;
  multiply(c, p);
}

// A phase is the source positions that leave one remainder by the strides. They meet the same taps.
typedef struct {
  scan scan;
  int64_t top, left;
  const window *window;
  const float *values;
  tensor dx;
} phase;

static void spread_phase(const void *job, int64_t start, int64_t end, float *unused) {
  const phase *f = job;
  const int64_t channels = f->dx.dims[3], height = f->scan.down.positions, width = f->scan.across.positions;
  for (int64_t line = start; line < end; line++) {
    int64_t row = line / height * f->dx.dims[1] + f->top + line % height * f->window->down.stride;
    float *to = f->dx.data + (row * f->dx.dims[2] + f->left) * channels;
    for (int64_t p = 0; p < width; p++) {
      copy_values(to + p * f->window->across.stride * channels, f->values + (line * width + p) * channels, channels);
    }
  }
}

// phase_weights stacks the matrices of the taps that a scan meets.
static const float *phase_weights(const scan *s, const float *by_tap, int64_t tap_size, float *space) {
  if (s->down.taps * s->across.taps == 1) {
    return by_tap + (s->down.tap_numbers[0] * s->window_width + s->across.tap_numbers[0]) * tap_size;
  }
  for (int64_t i = 0; i < s->down.taps; i++) {
    for (int64_t j = 0; j < s->across.taps; j++) {
      int64_t tap = s->down.tap_numbers[i] * s->window_width + s->across.tap_numbers[j];
      copy_values(space + (i * s->across.taps + j) * tap_size, by_tap + tap * tap_size, tap_size);
    }
  }
  return space;
}

// ConvSourceGrad(dy, weights, the source's size; window) -> dx
static void conv_source_grad(call *c, const attributes *a) {
  tensor dy = input_images(c, 0);
  window w = window_behind(c, a, dy, 2);
  tensor weights = input_weights(c, w, 0, dy), dx = output_source(c, w, weights.dims[1]);
  int64_t inputs = weights.dims[1], phases = w.down.stride * w.across.stride;
  if (winograd_pays(w, inputs, weights.dims[0])) {
    winograd_convolve(c, w, dy, weights, NULL, dx, true);
    return;
  }
  call_require(c, phases <= MAX_PHASES, "the strides are too long");
  const float *by_tap = reordered_weights(c, weights, w, true);
  int64_t largest_phase =
      w.images * ceil_div(w.down.source, w.down.stride) * ceil_div(w.across.source, w.across.stride) * inputs;
  float *values = phases == 1 ? dx.data : call_scratch(c, largest_phase, sizeof(float));
  float *space = call_scratch(c, w.taps == 1 ? 0 : weights.size, sizeof(float));
  for (int64_t i = 0; i < phases; i++) {
    phase f = {.top = i / w.across.stride, .left = i % w.across.stride, .window = &w, .values = values, .dx = dx};
    f.scan = (scan){dy.data, dy.dims[3], w.across.taps, backward_sweep(c, w.down, f.top, w.down.stride),
                    backward_sweep(c, w.across, f.left, w.across.stride)};
    product p = patch_product(&f.scan, w, inputs, values);
    p.right = (matrix){phase_weights(&f.scan, by_tap, dy.dims[3] * inputs, space), inputs, 1};
    multiply(c, p);
    if (phases > 1) {
      over_rows(c, w.images * f.scan.down.positions, f.scan.across.positions * inputs, 0, spread_phase, &f);
    }
  }
}

// restore_kernels takes [taps][inputs][outputs] to the weights' own order, LANES outputs at a time.
static void restore_kernels(const void *job, int64_t group, float *workspace) {
  const reordering *r = job;
  int64_t first = group * LANES, count = least(LANES, r->outputs - first), size = r->inputs * r->taps;
  transpose(workspace, size, r->from + first, r->outputs, size, count);
  for (int64_t o = 0; o < count; o++) {
    transpose(r->to + (first + o) * size, r->taps, workspace + o * size, r->inputs, r->taps, r->inputs);
  }
}

// ConvWeightGrad(dy, x; window) -> dWeights
static void conv_weight_grad(call *c, const attributes *a) {
  tensor dy = input_images(c, 0), x = input_images(c, 1);
  window w = convolution_over(c, a, x);
  require_results(c, w, dy);
  int64_t inputs = x.dims[3], outputs = dy.dims[3];
  tensor gradient = call_output(c, 0, 4, (int64_t[]){outputs, inputs, w.down.taps, w.across.taps});
  if (winograd_pays(w, inputs, outputs)) {
    winograd_weight_grad(c, w, x, dy, gradient);
    return;
  }
  scan s = forward_scan(c, w, x);
  product p = patch_product(&s, w, outputs, NULL);
  int64_t positions = p.rows;
  matrix dy_rows = {dy.data, outputs, 1};
  if (!p.gather && inputs % LANES == 0) {
    multiply(c, product_of(outputs, positions, inputs, transposed(dy_rows), p.left, gradient.data));
    return;
  }
  p.rows = p.depth;
  p.depth = positions;
  p.left = transposed(p.left);
  p.gathers_transpose = true;
  p.right = dy_rows;
  p.result = call_scratch(c, gradient.size, sizeof(float));
  multiply(c, p);
  reordering r = {p.result, gradient.data, outputs, inputs, w.taps};
  call_tasks(c, call_workers(c, 2.0 * gradient.size), ceil_div(outputs, LANES), LANES * p.rows, restore_kernels, &r);
}
