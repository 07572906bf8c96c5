// Factors in bfloat16. A lane then holds two numbers, from two steps of a product's depth, and add_pairs adds
// both of their products to a float32 sum. To the tiles, that is a product of half the depth.
//
// Each step of the depth's first half is paired with one of the second, so no value changes its lane.
#pragma once

#include "tile.h"

typedef uint32_t bits __attribute__((vector_size(sizeof(vec))));

// rounded leaves the nearest bfloat16 in the high half of each lane. Of two, it takes the even one.
INLINE bits rounded(vec v) {
  bits nearest = (bits)v + 0x7fff + ((bits)v >> 16 & 1);
  return (bits)choose(v == v, (vec)nearest, splat(NAN)); // the carry could turn a NaN into a number
}

// pair_values may write over the first values. There may be fewer of the second, and zeros then take their place.
static void pair_values(float *to, const float *first, int64_t size, const float *second, int64_t second_size) {
  EACH_VECTOR(i, n, size) {
    vec partner = i < second_size ? load(second + i, second_size - i) : splat(0);
    store(to + i, (vec)(rounded(load(first + i, n)) >> 16 | (rounded(partner) & 0xffff0000)), n);
  }
}

// pair_panels works in place, on a block of the right factor as pack leaves it.
static void pair_panels(float *panels, int64_t depth, int64_t columns) {
  const int64_t half = ceil_div(depth, 2);
  for (int64_t j = 0; j < columns; j += PANEL) {
    float *panel = panels + j * depth;
    int64_t width = round_up(least(PANEL, columns - j), LANES);
    pair_values(panel, panel, half * width, panel + half * width, (depth - half) * width);
  }
}

// paired_left writes a left factor in the order in which it lies. It may lie there already, with that step.
static matrix paired_left(matrix m, int64_t rows, int64_t depth, float *to, int64_t to_step) {
  const int64_t half = ceil_div(depth, 2);
  if (m.column_step == 1) {
    for (int64_t row = 0; row < rows; row++) {
      const float *from = m.data + row * m.row_step;
      pair_values(to + row * to_step, from, half, from + half, depth - half);
    }
    return (matrix){to, to_step, 1};
  }
  for (int64_t k = 0; k < half; k++) {
    const float *from = m.data + k * m.column_step;
    pair_values(to + k * to_step, from, rows, from + half * m.column_step, k + half < depth ? rows : 0);
  }
  return (matrix){to, 1, to_step};
}
