// Winograd's method computes a 4x4 tile of a 3x3 convolution from a 6x6 patch with 36 products for
// each pair of channels, instead of 144. Patch and kernel are evaluated as polynomials at a few
// points, multiplied there, and interpolated back. It rounds about ten times worse than direct sums.
#pragma once

#include "multiply.h"
#include "points.h"
#include "window.h"

// A task makes one block of the result. It transforms the factors' blocks as it needs them, since that costs
// less than to fetch them transformed from memory. The three blocks together fit a 1 MB cache.
enum { BLOCK_TILES = 48, STEP_DEPTH = 32 };

typedef struct {
  grid left, right, result;
  move_function *from_left, *from_right, *to_result;
  bool turns_left;
  int64_t slices, slice_depth, block_rows, down, across;
} winograd_job;

// factor_regions gives what a result's region needs of the factors, for some of their depth.
static void factor_regions(const winograd_job *j, region r, int64_t first, int64_t end, region *left, region *right) {
  const int64_t depth = least(STEP_DEPTH, end - first);
  *left = j->turns_left ? (region){first, r.row, depth, r.rows} : (region){r.row, first, r.rows, depth};
  *right = (region){first, r.column, depth, r.columns};
}

static block block_at(float *points, region r) {
  int64_t row_step = round_up(r.columns, LANES);
  return (block){r, points, row_step, odd_lines(r.rows * row_step)};
}

static float *end_of(block b) { return b.points + POINTS * b.point_step; }

// multiply_points multiplies two blocks at each point.
static void multiply_points(block left, bool turned, block right, block sums, bool adds, lookahead *next) {
  static const float zeros[PANEL];
  plan_lookahead(next, POINTS * sums.r.rows * sums.row_step / (6 * PANEL) * (right.r.rows / TURN));
  for (int point = 0; point < POINTS; point++) {
    matrix factor = {left.points + point * left.point_step, left.row_step, 1};
    for (int64_t j = 0; j < sums.row_step; j += PANEL) {
      float *result = sums.points + point * sums.point_step + j;
      tile t = {
          .left = turned ? transposed(factor) : factor,
          .right = right.points + point * right.point_step + j,
          .right_step = right.row_step,
          .start = adds ? result : zeros,
          .start_step = adds ? sums.row_step : 0,
          .result = result,
          .result_step = sums.row_step,
          .depth = right.r.rows,
          .columns = least(PANEL, sums.row_step - j),
          .scale = 1,
          .lookahead = next,
      };
      multiply_panel(&t, sums.r.rows);
    }
  }
}

static void winograd_task(const void *job, int64_t task, float *workspace) {
  const winograd_job *j = job;
  const int64_t slice = task / j->across / j->down, start = slice * j->slice_depth;
  const int64_t end = least(start + j->slice_depth, j->right.rows);
  grid result = j->result;
  result.data += slice * result.rows * result.row_step; // each slice has its own kernels
  region r = {task / j->across % j->down * j->block_rows, task % j->across * WIDEST_BLOCK}, next_left, next_right;
  r.rows = least(j->block_rows, result.rows - r.row);
  r.columns = least(WIDEST_BLOCK, result.columns - r.column);
  const block sums = block_at(workspace, r);
  factor_regions(j, r, start, end, &next_left, &next_right);
  for (int64_t first = start; first < end; first += STEP_DEPTH) {
    const block left = block_at(end_of(sums), next_left), right = block_at(end_of(left), next_right);
    j->from_left(&j->left, left);
    j->from_right(&j->right, right);
    lookahead memory = {0};
    if (first + STEP_DEPTH < end) {
      factor_regions(j, r, first + STEP_DEPTH, end, &next_left, &next_right);
      look_at(&memory, memory_of(&j->right, next_right));
      look_at(&memory, memory_of(&j->left, next_left));
    } else if (!result.streams) {
      look_at(&memory, memory_of(&result, r));
    }
    multiply_points(left, j->turns_left, right, sums, first > start, &memory);
  }
  j->to_result(&result, sums);
}

static void run_winograd(call *c, winograd_job j) {
  j.block_rows = j.turns_left ? WIDEST_BLOCK : even_part(j.result.rows, BLOCK_TILES, 6);
  j.down = ceil_div(j.result.rows, j.block_rows);
  j.across = ceil_div(j.result.columns, WIDEST_BLOCK);
  int workers = call_workers(c, (double)POINTS * j.result.rows * j.result.columns * j.right.rows / LANES);
  int64_t workspace = odd_lines(j.block_rows * WIDEST_BLOCK) + odd_lines(j.block_rows * STEP_DEPTH) +
                      odd_lines(STEP_DEPTH * WIDEST_BLOCK);
  call_tasks(c, workers, j.slices * j.down * j.across, POINTS * workspace, winograd_task, &j);
}

static bool winograd_pays(window w, int64_t inputs, int64_t outputs) {
  enum { FEWEST_CHANNELS = 16, KERNEL_COST = 25 /* in tiles, of transforming the kernels */ };
  const window_axis *axes[] = {&w.down, &w.across};
  for (int i = 0; i < 2; i++) {
    if (axes[i]->taps != KERNEL_SIDE || axes[i]->stride != 1 || axes[i]->dilation != 1) return false;
  }
  int64_t tiles = w.images * ceil_div(w.down.result, TILE_SIDE) * ceil_div(w.across.result, TILE_SIDE);
  int64_t pixels = w.images * w.down.result * w.across.result;
  return least(inputs, outputs) >= FEWEST_CHANNELS && 3 * POINTS * (tiles + KERNEL_COST) < 2 * KERNEL_TAPS * pixels;
}

// winograd_convolve takes images to an output. Backward, it takes dy to dx.
static void winograd_convolve(call *c, window w, tensor images, tensor weights, const float *bias, tensor output,
                              bool backward) {
  if (output.size == 0) return;
  int64_t top = backward ? KERNEL_SIDE - 1 - w.down.pad : w.down.pad,
          left = backward ? KERNEL_SIDE - 1 - w.across.pad : w.across.pad;
  winograd_job j = {
      .left = tiles_of(images, output, top, left),
      .right = kernels_of(weights, backward),
      .result = tiles_of(output, output, 0, 0),
      .from_left = patches_to_points,
      .from_right = kernels_to_points,
      .to_result = points_to_tiles,
      .slices = 1,
      .slice_depth = images.dims[3],
  };
  j.right.mirrored = backward;
  j.result.bias = bias;
  j.result.streams = is_streamed(output);
  run_winograd(c, j);
}

static void winograd_weight_grad(call *c, window w, tensor x, tensor dy, tensor gradient) {
  winograd_job j = {
      .left = tiles_of(dy, dy, 0, 0),
      .right = tiles_of(x, dy, w.down.pad, w.across.pad),
      .result = kernels_of(gradient, true),
      .from_left = tiles_to_points,
      .from_right = patches_to_points,
      .to_result = points_to_kernels,
      .turns_left = true,
  };
  // Few kernels can be shared only along the tiles.
  enum { SLICE_TILES = 192, MOST_SLICES = 16, MOST_SUMS = 1 << 19 };
  int64_t slices = most(1, least(MOST_SLICES, MOST_SUMS / gradient.size));
  j.slice_depth = even_part(j.right.rows, most(SLICE_TILES, ceil_div(j.right.rows, slices)), STEP_DEPTH);
  j.slices = ceil_div(j.right.rows, j.slice_depth);
  row_pass partial = {.slices = j.slices, .sum_count = gradient.size};
  if (j.slices > 1) j.result.data = partial.sums = call_scratch(c, j.slices * gradient.size, sizeof(float));
  run_winograd(c, j);
  if (j.slices > 1) add_slices(&partial, 0, gradient.size, gradient.data);
}
