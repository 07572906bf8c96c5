// Products with a matrix of 4-bit numbers, of which only a slab is ever expanded to floats.
#pragma once

#include "multiply.h"

enum { SLAB_ROWS = 384 };

// Each row of the matrix is cut into blocks. A number stands for (number - zero) * scale, with its block's.
typedef struct {
  const uint8_t *bytes; // two numbers in each, the first in the low bits
  const float *scales, *zeros;
  int64_t blocks, block_size;
  float *slab;
} packed_rows;

// unpack_numbers returns the LANES numbers that start at a byte.
INLINE vec unpack_numbers(const uint8_t *bytes) {
  mask words, shifts;
  UNROLLED for (int lane = 0; lane < LANES; lane++) {
    int32_t word = 0;
    memcpy(&word, bytes + lane / 8 * sizeof word, LANES < 8 ? LANES / 2 : sizeof word);
    words[lane] = word;
    shifts[lane] = lane % 8 * 4;
  }
  return __builtin_convertvector(words >> shifts & 15, vec);
}

static void expand_rows(const void *job, int64_t start, int64_t end, float *unused) {
  const packed_rows p = *(const packed_rows *)job;
  for (int64_t block = start * p.blocks; block < end * p.blocks; block++) {
    const float scale = p.scales[block], zero = p.zeros ? p.zeros[block] : 8;
    for (int64_t i = block * p.block_size; i < (block + 1) * p.block_size; i += LANES) {
      store(p.slab + i, (unpack_numbers(p.bytes + i / 2) - zero) * scale, LANES);
    }
  }
}

// QuantizedLinear(x, bytes, scales, zeros; transpose_right) -> result
// The bytes are [rows, blocks, block size / 2]. Without zeros, each is 8.
static void quantized_linear(call *c, const attributes *a) {
  tensor x = call_input(c, 0), bytes = call_input(c, 1);
  call_require(c, x.rank >= 1 && bytes.rank == 3 && bytes.size > 0 && 2 * bytes.dims[2] % LANES == 0,
               "the weights are not rows of blocks");
  const int64_t height = bytes.dims[0], blocks = bytes.dims[1], block_size = 2 * bytes.dims[2];
  const int64_t width = blocks * block_size, rows = rows_of(x);
  call_require(c, width_of(x) == (a->transpose_right ? width : height), "the factors' inner sizes differ");
  const float *scales = input_of_size(c, 2, height * blocks), *zeros = input_of_size(c, 3, height * blocks);
  tensor result = x;
  result.dims[result.rank - 1] = a->transpose_right ? height : width;
  result = output_like(c, 0, result);

  const int64_t slab_rows = even_part(height, SLAB_ROWS, PANEL);
  float *slab = call_scratch(c, slab_rows * width, sizeof(float));
  for (int64_t first = 0; first < height; first += slab_rows) {
    const int64_t count = least(slab_rows, height - first), block = first * blocks;
    packed_rows part = {(const uint8_t *)bytes.data + first * width / 2,
                        scales + block,
                        zeros ? zeros + block : NULL,
                        blocks,
                        block_size,
                        slab};
    over_rows(c, count, width, 0, expand_rows, &part);
    matrix right = {slab, width, 1};
    product p;
    if (a->transpose_right) {
      p = product_of(rows, width, count, (matrix){x.data, width, 1}, transposed(right), result.data + first);
      p.result_step = height;
    } else {
      p = product_of(rows, count, width, (matrix){x.data + first, height, 1}, right, result.data);
      p.accumulates = first > 0;
    }
    p.offsets = (int64_t[3]){0}; // only a stack may write to a part of a result, or add to it
    multiply(c, p);
  }
}
