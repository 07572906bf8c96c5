// Winograd's method computes a 4x4 tile of a 3x3 convolution from a 6x6 patch with 36 products for
// each pair of channels, instead of 144. Patch and kernel are evaluated as polynomials at a few
// points, multiplied there, and interpolated back. It rounds about ten times worse than direct sums.
#pragma once

#include "multiply.h"
#include "window.h"

enum { KERNEL_SIDE = 3, TILE_SIDE = 4, PATCH_SIDE = 6, POINTS = PATCH_SIDE * PATCH_SIDE };

// Each has a row for each of the points 0, 1, -1, 1/2, -2 and infinity, which round better than 0, ±1, ±2.
typedef const float transform[PATCH_SIDE][PATCH_SIDE];
static transform patch_transform = {
    {1, -1.5f, -2, 1.5f, 1, 0}, {0, -1, 0.5f, 2.5f, 1, 0},  {0, 1, -2.5f, 0.5f, 1, 0},
    {0, -2, -1, 2, 1, 0},       {0, 0.5f, -1, -0.5f, 1, 0}, {0, 1, -1.5f, -2, 1.5f, 1},
};
static transform kernel_transform = {
    {1, 0, 0},
    {1 / 3.f, 1 / 3.f, 1 / 3.f},
    {-1 / 3.f, 1 / 3.f, -1 / 3.f},
    {-16 / 15.f, -8 / 15.f, -4 / 15.f},
    {1 / 15.f, -2 / 15.f, 4 / 15.f},
    {0, 0, 1},
};
static transform tile_transform = {
    {1, 0, 0, 0}, {1, 1, 1, 1}, {1, -1, 1, -1}, {1, 0.5f, 0.25f, 0.125f}, {1, -2, 4, -8}, {0, 0, 0, 1},
};

typedef vec square[PATCH_SIDE][PATCH_SIDE];

// transform_square takes a square of some side to the points, or with the transpose, back from them.
INLINE void transform_square(square values, transform m, const int side, const bool back) {
  const int from = back ? PATCH_SIDE : side, to = back ? side : PATCH_SIDE;
  square turned;
  UNROLLED for (int pass = 0; pass < 2; pass++) {
    vec(*source)[PATCH_SIDE] = pass ? turned : values, (*target)[PATCH_SIDE] = pass ? values : turned;
    for (int row = 0; row < (pass ? to : from); row++) {
      UNROLLED for (int i = 0; i < to; i++) {
        vec sum = splat(-0.0f); // which the compiler knows to change nothing
        UNROLLED for (int k = 0; k < from; k++) {
          float factor = back ? m[k][i] : m[i][k];
          if (factor != 0) sum += source[row][k] * factor;
        }
        target[i][row] = sum;
      }
    }
  }
}

// A tiling lays squares over images, one for each tile of a convolution's output.
typedef struct {
  tensor images;
  int64_t down, across; // tiles in one image
  int64_t top, left;    // how far a square starts before its tile
  const float *bias;
  // The tiles from first on, at the points: [tile][point][channel].
  float *points;
  int64_t first, step;
} tiling;

static tiling tiling_of(tensor images, tensor output, int64_t top, int64_t left) {
  return (tiling){images, ceil_div(output.dims[1], TILE_SIDE),       ceil_div(output.dims[2], TILE_SIDE), top,
                  left,   .step = odd_lines(POINTS * images.dims[3])};
}

// find_pixels gives NULL for a pixel outside the image.
INLINE void find_pixels(const tiling *t, int64_t tile, const int side, float *pixels[PATCH_SIDE][PATCH_SIDE]) {
  const int64_t height = t->images.dims[1], width = t->images.dims[2], image = tile / t->across / t->down;
  const int64_t top = tile / t->across % t->down * TILE_SIDE - t->top, left = tile % t->across * TILE_SIDE - t->left;
  for (int64_t y = top; y < top + side; y++) {
    for (int64_t x = left; x < left + side; x++) {
      bool inside = y >= 0 && y < height && x >= 0 && x < width;
      pixels[y - top][x - left] =
          inside ? t->images.data + ((image * height + y) * width + x) * t->images.dims[3] : NULL;
    }
  }
}

INLINE void squares_to_points(const tiling *t, int64_t start, int64_t end, transform m, const int side) {
  const int64_t channels = t->images.dims[3];
  for (int64_t tile = start; tile < end; tile++) {
    float *pixels[PATCH_SIDE][PATCH_SIDE], *points = t->points + tile * t->step;
    find_pixels(t, t->first + tile, side, pixels);
    EACH_VECTOR(i, n, channels) {
      square values;
      for (int y = 0; y < side; y++) {
        UNROLLED for (int x = 0; x < side; x++) values[y][x] = pixels[y][x] ? load(pixels[y][x] + i, n) : splat(0);
      }
      transform_square(values, m, side, false);
      for (int p = 0; p < POINTS; p++) store(points + p * channels + i, values[p / PATCH_SIDE][p % PATCH_SIDE], n);
    }
  }
}

static void patches_to_points(const void *job, int64_t start, int64_t end, float *unused) {
  squares_to_points(job, start, end, patch_transform, PATCH_SIDE);
}

static void tiles_to_points(const void *job, int64_t start, int64_t end, float *unused) {
  squares_to_points(job, start, end, tile_transform, TILE_SIDE);
}

static void points_to_tiles(const void *job, int64_t start, int64_t end, float *unused) {
  const tiling *t = job;
  const int64_t channels = t->images.dims[3];
  for (int64_t tile = start; tile < end; tile++) {
    float *pixels[PATCH_SIDE][PATCH_SIDE], *points = t->points + tile * t->step;
    find_pixels(t, t->first + tile, TILE_SIDE, pixels);
    EACH_VECTOR(i, n, channels) {
      square values;
      for (int p = 0; p < POINTS; p++) values[p / PATCH_SIDE][p % PATCH_SIDE] = load(points + p * channels + i, n);
      transform_square(values, tile_transform, TILE_SIDE, true);
      vec bias = t->bias ? load(t->bias + i, n) : splat(0);
      for (int y = 0; y < TILE_SIDE; y++) {
        for (int x = 0; x < TILE_SIDE; x++) {
          if (pixels[y][x]) store(pixels[y][x] + i, values[y][x] + bias, n);
        }
      }
    }
  }
}

// The kernels of all pairs of channels, as they are stored and at the points: [point][output][input].
typedef struct {
  float *taps, *points;
  int64_t pairs, step;
  bool mirrored;
} kernels;

enum { KERNEL_TAPS = KERNEL_SIDE * KERNEL_SIDE };

static kernels kernels_of(call *c, tensor weights, bool mirrored) {
  int64_t pairs = weights.dims[0] * weights.dims[1];
  return (kernels){weights.data, call_scratch(c, POINTS * odd_lines(pairs), sizeof(float)), pairs, odd_lines(pairs),
                   mirrored};
}

// The rows of these two passes are vectors of pairs.
static void kernels_to_points(const void *job, int64_t start, int64_t end, float *unused) {
  const kernels *k = job;
  for (int64_t i = start * LANES; i < end * LANES; i += LANES) {
    vec taps[KERNEL_TAPS];
    square values;
    memset(taps, 0, sizeof taps);
    transpose((float *)taps, LANES, k->taps + i * KERNEL_TAPS, KERNEL_TAPS, least(LANES, k->pairs - i), KERNEL_TAPS);
    for (int tap = 0; tap < KERNEL_TAPS; tap++) {
      values[tap / KERNEL_SIDE][tap % KERNEL_SIDE] = taps[k->mirrored ? KERNEL_TAPS - 1 - tap : tap];
    }
    transform_square(values, kernel_transform, KERNEL_SIDE, false);
    for (int p = 0; p < POINTS; p++) {
      store(k->points + p * k->step + i, values[p / PATCH_SIDE][p % PATCH_SIDE], k->pairs - i);
    }
  }
}

static void points_to_kernels(const void *job, int64_t start, int64_t end, float *unused) {
  const kernels *k = job;
  for (int64_t i = start * LANES; i < end * LANES; i += LANES) {
    vec taps[KERNEL_TAPS];
    square values;
    for (int p = 0; p < POINTS; p++) {
      values[p / PATCH_SIDE][p % PATCH_SIDE] = load(k->points + p * k->step + i, k->pairs - i);
    }
    transform_square(values, kernel_transform, KERNEL_SIDE, true);
    for (int tap = 0; tap < KERNEL_TAPS; tap++) taps[tap] = values[tap / KERNEL_SIDE][tap % KERNEL_SIDE];
    transpose(k->taps + i * KERNEL_TAPS, KERNEL_TAPS, (float *)taps, LANES, KERNEL_TAPS, least(LANES, k->pairs - i));
  }
}

static bool winograd_pays(window w, int64_t inputs, int64_t outputs) {
  enum { FEWEST_CHANNELS = 32, KERNEL_COST = 25 /* in tiles, of transforming the kernels */ };
  const window_axis *axes[] = {&w.down, &w.across};
  for (int i = 0; i < 2; i++) {
    if (axes[i]->taps != KERNEL_SIDE || axes[i]->stride != 1 || axes[i]->dilation != 1) return false;
  }
  int64_t tiles = w.images * ceil_div(w.down.result, TILE_SIDE) * ceil_div(w.across.result, TILE_SIDE);
  int64_t pixels = w.images * w.down.result * w.across.result;
  return least(inputs, outputs) >= FEWEST_CHANNELS && 3 * POINTS * (tiles + KERNEL_COST) < 2 * KERNEL_TAPS * pixels;
}

// allot_rounds gives two tilings room for as many tiles as a cache may hold, and returns that number.
static int64_t allot_rounds(call *c, tiling *a, tiling *b, int64_t tiles) {
  enum { ROUND_SIZE = 1 << 19, FEWEST_TILES = 144 };
  int64_t round = even_part(tiles, most(FEWEST_TILES, ROUND_SIZE / (a->step + b->step)), 6);
  a->points = call_scratch(c, round * a->step, sizeof(float));
  b->points = call_scratch(c, round * b->step, sizeof(float));
  return round;
}

// multiply_points takes one product at each point, given the distances from one point to the next.
static void multiply_points(call *c, product p, int64_t left_step, int64_t right_step, int64_t result_step) {
  int64_t offsets[POINTS][3];
  for (int i = 0; i < POINTS; i++) {
    offsets[i][0] = i * left_step;
    offsets[i][1] = i * right_step;
    offsets[i][2] = i * result_step;
  }
  p.count = POINTS;
  p.offsets = offsets[0];
  multiply(c, p);
}

// winograd_convolve takes images to an output. Backward, it takes dy to dx.
static void winograd_convolve(call *c, window w, tensor images, tensor weights, const float *bias, tensor output,
                              bool backward) {
  kernels k = kernels_of(c, weights, backward);
  over_rows(c, ceil_div(k.pairs, LANES), POINTS * LANES, 0, kernels_to_points, &k);
  matrix by_output = {k.points, weights.dims[1], 1};
  int64_t top = backward ? KERNEL_SIDE - 1 - w.down.pad : w.down.pad,
          left = backward ? KERNEL_SIDE - 1 - w.across.pad : w.across.pad;
  tiling from = tiling_of(images, output, top, left), to = tiling_of(output, output, 0, 0);
  int64_t tiles = w.images * to.down * to.across;
  if (tiles == 0) return;
  to.bias = bias;
  for (int64_t round = allot_rounds(c, &from, &to, tiles); to.first < tiles; from.first = to.first += round) {
    int64_t count = least(round, tiles - to.first);
    over_rows(c, count, from.step, 0, patches_to_points, &from);
    product p = product_of(count, images.dims[3], output.dims[3], (matrix){from.points, from.step, 1},
                           backward ? by_output : transposed(by_output), to.points);
    p.result_step = to.step;
    multiply_points(c, p, images.dims[3], k.step, output.dims[3]);
    over_rows(c, count, to.step, 0, points_to_tiles, &to);
  }
}

static void winograd_weight_grad(call *c, window w, tensor x, tensor dy, tensor gradient) {
  kernels k = kernels_of(c, gradient, false);
  tiling patches = tiling_of(x, dy, w.down.pad, w.across.pad), results = tiling_of(dy, dy, 0, 0);
  int64_t tiles = w.images * results.down * results.across;
  for (int64_t round = allot_rounds(c, &patches, &results, tiles); results.first < tiles;
       patches.first = results.first += round) {
    int64_t count = least(round, tiles - results.first);
    over_rows(c, count, patches.step, 0, patches_to_points, &patches);
    over_rows(c, count, results.step, 0, tiles_to_points, &results);
    product p = product_of(dy.dims[3], count, x.dims[3], (matrix){results.points, 1, results.step},
                           (matrix){patches.points, patches.step, 1}, k.points);
    p.accumulates = results.first > 0;
    multiply_points(c, p, dy.dims[3], x.dims[3], k.step);
  }
  over_rows(c, ceil_div(k.pairs, LANES), POINTS * LANES, 0, points_to_kernels, &k);
}
