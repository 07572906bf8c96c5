// The transforms of Winograd's method, which take squares of images and kernels to the points and back.
#pragma once

#include "product.h"

enum { KERNEL_SIDE = 3, TILE_SIDE = 4, PATCH_SIDE = 6 };
enum { KERNEL_TAPS = KERNEL_SIDE * KERNEL_SIDE, POINTS = PATCH_SIDE * PATCH_SIDE };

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

// transform_line takes some values to the points, or with the transpose, back from them.
INLINE void transform_line(vec *to, int to_step, const vec *from, transform m, const int side, const bool back) {
  const int inputs = back ? PATCH_SIDE : side, outputs = back ? side : PATCH_SIDE;
  UNROLLED for (int i = 0; i < outputs; i++) {
    vec sum = splat(-0.0f); // which the compiler knows to change nothing
    UNROLLED for (int k = inputs - 1; k >= 0; k--) {
      float factor = back ? m[k][i] : m[i][k];
      if (factor != 0) sum += from[k] * factor;
    }
    to[i * to_step] = sum;
  }
}

// A square is transformed along its rows, which become the columns of a halfway square, and then again.
typedef vec halfway[PATCH_SIDE][PATCH_SIDE];

// At each point there is one matrix product. Its factors and its result are each a grid of squares: of images, with
// a row for each tile and a column for each channel, or of kernels, with a channel on either axis.
typedef struct {
  float *data;
  int64_t rows, columns;
  // Of images:
  int64_t height, width, down, across; // in pixels, and in tiles
  int64_t top, left;                   // how far a square starts before its tile
  const float *bias;
  bool streams;
  // Of kernels:
  int64_t row_step, column_step;
  bool mirrored;
} grid;

enum { WIDEST_BLOCK = 64 };

// A block is a region of a grid at the points: [point][row][column], in whole vectors.
typedef struct {
  region r;
  float *points;
  int64_t row_step, point_step;
} block;

// A move_function takes a region of a grid to the points, or back.
typedef void move_function(const grid *g, block b);

static grid tiles_of(tensor images, tensor output, int64_t top, int64_t left) {
  int64_t down = ceil_div(output.dims[1], TILE_SIDE), across = ceil_div(output.dims[2], TILE_SIDE);
  return (grid){
      .data = images.data,
      .rows = images.dims[0] * down * across,
      .columns = images.dims[3],
      .height = images.dims[1],
      .width = images.dims[2],
      .down = down,
      .across = across,
      .top = top,
      .left = left,
  };
}

// kernels_of has a column for each of the weights' inputs, or for each of their outputs.
static grid kernels_of(tensor weights, bool by_input) {
  const int64_t steps[] = {weights.dims[1] * KERNEL_TAPS, KERNEL_TAPS};
  return (grid){weights.data, weights.dims[!by_input], weights.dims[by_input], .row_step = steps[!by_input],
                .column_step = steps[by_input]};
}

// find_pixels gives a block's first channel in each pixel of a square, or the substitute outside the image.
INLINE void find_pixels(const grid *g, block b, int64_t row, const int side, float *pixels[][PATCH_SIDE],
                        float *substitute) {
  const int64_t tile = b.r.row + row, line = tile / g->across, image = line / g->down;
  const int64_t top = line % g->down * TILE_SIDE - g->top, left = tile % g->across * TILE_SIDE - g->left;
  for (int64_t y = top; y < top + side; y++) {
    int64_t at = ((image * g->height + y) * g->width + left) * g->columns + b.r.column;
    uint64_t width = y >= 0 && y < g->height ? g->width : 0;
    UNROLLED for (int x = 0; x < side; x++, at += g->columns) {
      pixels[y - top][x] = (uint64_t)(left + x) < width ? g->data + at : substitute;
    }
  }
}

INLINE void finish_to_points(block b, int64_t row, int64_t column, halfway half, transform m, const int side) {
  float *to = b.points + row * b.row_step + column;
  for (int y = 0; y < PATCH_SIDE; y++) {
    vec line[PATCH_SIDE];
    transform_line(line, 1, half[y], m, side, false);
    UNROLLED for (int x = 0; x < PATCH_SIDE; x++, to += b.point_step) store(to, line[x], LANES);
  }
}

INLINE void start_from_points(block b, int64_t row, int64_t column, halfway half, transform m, const int side) {
  const float *from = b.points + row * b.row_step + column;
  for (int y = 0; y < PATCH_SIDE; y++) {
    vec line[PATCH_SIDE];
    UNROLLED for (int x = 0; x < PATCH_SIDE; x++, from += b.point_step) line[x] = load(from, LANES);
    transform_line(&half[0][y], PATCH_SIDE, line, m, side, true);
  }
}

INLINE void squares_to_points(const grid *g, block b, transform m, const int side) {
  static const float zeros[WIDEST_BLOCK];
  for (int64_t row = 0; row < b.r.rows; row++) {
    float *pixels[PATCH_SIDE][PATCH_SIDE];
    find_pixels(g, b, row, side, pixels, (float *)zeros);
    EACH_VECTOR(i, n, b.r.columns) {
      halfway half;
      for (int y = 0; y < side; y++) {
        vec line[PATCH_SIDE];
        UNROLLED for (int x = 0; x < side; x++) line[x] = load(pixels[y][x] + i, n);
        transform_line(&half[0][y], PATCH_SIDE, line, m, side, false);
      }
      finish_to_points(b, row, i, half, m, side);
    }
  }
}

static void patches_to_points(const grid *g, block b) { squares_to_points(g, b, patch_transform, PATCH_SIDE); }
static void tiles_to_points(const grid *g, block b) { squares_to_points(g, b, tile_transform, TILE_SIDE); }

static void points_to_tiles(const grid *g, block b) {
  const bool streams = g->streams;
  for (int64_t row = 0; row < b.r.rows; row++) {
    float *pixels[PATCH_SIDE][PATCH_SIDE];
    find_pixels(g, b, row, TILE_SIDE, pixels, NULL);
    EACH_VECTOR(i, n, b.r.columns) {
      halfway half;
      start_from_points(b, row, i, half, tile_transform, TILE_SIDE);
      vec bias = g->bias ? load(g->bias + b.r.column + i, n) : splat(0);
      for (int y = 0; y < TILE_SIDE; y++) {
        vec line[TILE_SIDE];
        transform_line(line, 1, half[y], tile_transform, TILE_SIDE, true);
        UNROLLED for (int x = 0; x < TILE_SIDE; x++) {
          if (pixels[y][x]) put(pixels[y][x] + i, line[x] + bias, n, streams);
        }
      }
    }
  }
}

INLINE float *kernel_at(const grid *g, int64_t row, int64_t column) {
  return g->data + row * g->row_step + column * g->column_step;
}

// turn_taps takes up to LANES kernels to a vector for each tap, or back.
INLINE void turn_taps(float *to, int64_t to_step, const float *from, int64_t from_step, int64_t count,
                      const bool back) {
  if (count < LANES) {
    transpose(to, to_step, from, from_step, back ? KERNEL_TAPS : count, back ? count : KERNEL_TAPS);
    return;
  }
  UNROLLED for (int tap = 0; tap < KERNEL_TAPS; tap += LANES) {
    if (back) {
      transpose_square(to + tap, to_step, from + tap * from_step, from_step, KERNEL_TAPS - tap, LANES);
    } else {
      transpose_square(to + tap * to_step, to_step, from + tap, from_step, LANES, KERNEL_TAPS - tap);
    }
  }
}

static void kernels_to_points(const grid *g, block b) {
  for (int64_t row = 0; row < b.r.rows; row++) {
    EACH_VECTOR(i, n, b.r.columns) {
      const float *from = kernel_at(g, b.r.row + row, b.r.column + i);
      vec taps[KERNEL_TAPS];
      float *to = (float *)&taps[g->mirrored ? KERNEL_TAPS - 1 : 0];
      if (n < LANES) memset(taps, 0, sizeof taps);
      turn_taps(to, g->mirrored ? -LANES : LANES, from, g->column_step, n, false);
      halfway half;
      UNROLLED for (int y = 0; y < KERNEL_SIDE; y++) {
        transform_line(&half[0][y], PATCH_SIDE, taps + y * KERNEL_SIDE, kernel_transform, KERNEL_SIDE, false);
      }
      finish_to_points(b, row, i, half, kernel_transform, KERNEL_SIDE);
    }
  }
}

static void points_to_kernels(const grid *g, block b) {
  for (int64_t row = 0; row < b.r.rows; row++) {
    EACH_VECTOR(i, n, b.r.columns) {
      halfway half;
      start_from_points(b, row, i, half, kernel_transform, KERNEL_SIDE);
      vec taps[KERNEL_TAPS];
      UNROLLED for (int y = 0; y < KERNEL_SIDE; y++) {
        transform_line(taps + y * KERNEL_SIDE, 1, half[y], kernel_transform, KERNEL_SIDE, true);
      }
      turn_taps(kernel_at(g, b.r.row + row, b.r.column + i), KERNEL_TAPS, (float *)taps, LANES, n, true);
    }
  }
}

// memory_of covers about what a region of a grid reads or writes.
static area memory_of(const grid *g, region r) {
  if (g->column_step == KERNEL_TAPS)
    return (area){kernel_at(g, r.row, r.column), g->row_step, r.rows, r.columns * KERNEL_TAPS};
  if (g->row_step == KERNEL_TAPS)
    return (area){kernel_at(g, r.row, r.column), g->column_step, r.columns, r.rows * KERNEL_TAPS};
  int64_t first = r.row / g->across, last = (r.row + r.rows - 1) / g->across; // lines of tiles
  int64_t top = first / g->down * g->height + most(0, first % g->down * TILE_SIDE - g->top);
  int64_t end = last / g->down * g->height + least(g->height, last % g->down * TILE_SIDE + TILE_SIDE + g->top);
  return (area){g->data + top * g->width * g->columns + r.column, g->columns, (end - top) * g->width, r.columns};
}
