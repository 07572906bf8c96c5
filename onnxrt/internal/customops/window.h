// The geometry that convolutions and pooling share.
#pragma once

#include "rows.h"

enum { MAX_TAPS = 1 << 10 };

// On each axis, tap k of result position p reads the source at p*stride + k*dilation - pad.
typedef struct {
  int64_t source, result, taps, stride, dilation, pad;
  bool overhangs;
} window_axis;

typedef struct {
  int64_t images, taps;
  window_axis down, across;
} window;

static tensor input_images(call *c, int index) {
  tensor images = call_input(c, index);
  call_require(c, images.rank == 4, "images need 4 dimensions");
  return images;
}

static window_axis axis_of(call *c, const attributes *a, int axis, int64_t source) {
  window_axis w = {source, 0, a->kernel_shape[axis], a->strides[axis], a->dilations[axis], a->pads[axis]};
  int64_t after = a->pads[2 + axis];
  call_require(c,
               least(w.taps, least(w.stride, w.dilation)) > 0 && least(source, least(w.pad, after)) >= 0 &&
                   (source | w.taps | w.stride | w.dilation | w.pad | after) < 1 << 30,
               "the window is out of range");
  // The division rounds towards zero, as in the runtime's MaxPool: a window may overhang a small image.
  int64_t room = w.pad + source + after - (w.taps - 1) * w.dilation - 1;
  w.result = room / w.stride + 1;
  w.overhangs = room < 0;
  call_require(c, w.result >= 0, "the window is larger than the padded image");
  return w;
}

static window window_of(call *c, const attributes *a, int64_t images, const int64_t source_size[2]) {
  window w = {.images = images, .down = axis_of(c, a, 0, source_size[0]), .across = axis_of(c, a, 1, source_size[1])};
  w.taps = w.down.taps * w.across.taps;
  call_require(c, w.taps <= MAX_TAPS, "the window has too many taps");
  return w;
}

static window window_over(call *c, const attributes *a, tensor source) {
  return window_of(c, a, source.dims[0], source.dims + 1);
}

static window convolution_over(call *c, const attributes *a, tensor source) {
  window w = window_over(c, a, source);
  call_require(c, !w.down.overhangs && !w.across.overhangs, "the kernel is larger than the padded image");
  return w;
}

static void require_results(call *c, window w, tensor dy) {
  call_require(c, dy.dims[0] == w.images && dy.dims[1] == w.down.result && dy.dims[2] == w.across.result,
               "dy does not fit the window");
}

// window_behind is the window that gave dy, from a source whose height and width are an input.
static window window_behind(call *c, const attributes *a, tensor dy, int size_input) {
  window w = window_of(c, a, dy.dims[0], (const int64_t *)input_of_size(c, size_input, 2));
  require_results(c, w, dy);
  return w;
}

static tensor output_results(call *c, int index, window w, int64_t channels) {
  return call_output(c, index, 4, (int64_t[]){w.images, w.down.result, w.across.result, channels});
}

static tensor output_source(call *c, window w, int64_t channels) {
  return call_output(c, 0, 4, (int64_t[]){w.images, w.down.source, w.across.source, channels});
}

// A sweep visits positions along an axis. At each, some of the window's taps read an image.
typedef struct {
  int64_t positions, taps, image_size;
  int32_t *tap_numbers;
  int32_t *reads; // [positions][taps]: where in the image, or -1 for nowhere
  // Away from the edges, the position a period later reads with the same taps, a shift further on.
  int64_t period, shift;
  int32_t *repeats; // [positions]: how many read alike in that way, from this one on
} sweep;

static sweep new_sweep(call *c, int64_t positions, int64_t most_taps, int64_t image_size) {
  int32_t *space = call_scratch(c, (positions + 1) * most_taps + positions, sizeof *space);
  return (sweep){positions, 0, image_size, space, space + most_taps, .repeats = space + (positions + 1) * most_taps};
}

static sweep with_repeats(sweep s, int64_t period, int64_t shift) {
  s.period = period;
  s.shift = shift;
  for (int64_t p = s.positions - 1; p >= 0; p--) {
    bool alike = p + period < s.positions;
    for (int64_t k = 0; alike && k < s.taps; k++) {
      alike = (s.reads[p * s.taps + k] < 0) == (s.reads[(p + period) * s.taps + k] < 0);
    }
    s.repeats[p] = alike ? s.repeats[p + period] + 1 : 1;
  }
  return s;
}

// forward_sweep visits the results, and reads the source.
static sweep forward_sweep(call *c, window_axis w) {
  sweep s = new_sweep(c, w.result, w.taps, w.source);
  for (; s.taps < w.taps; s.taps++) s.tap_numbers[s.taps] = s.taps;
  for (int64_t p = 0; p < s.positions; p++) {
    for (int64_t k = 0; k < s.taps; k++) {
      int64_t at = p * w.stride + k * w.dilation - w.pad;
      s.reads[p * s.taps + k] = at >= 0 && at < w.source ? at : -1;
    }
  }
  return with_repeats(s, 1, w.stride);
}

// backward_sweep visits the source from first on, and reads the results that each position fed.
// Stepping by the stride, it meets only some of the taps, and leaves the others out.
static sweep backward_sweep(call *c, window_axis w, int64_t first, int64_t step) {
  sweep s = new_sweep(c, ceil_div(w.source - first, step), w.taps, w.result);
  for (int64_t k = w.taps - 1; k >= 0; k--) {
    if ((first + w.pad - k * w.dilation) % step == 0) s.tap_numbers[s.taps++] = k;
  }
  for (int64_t p = 0; p < s.positions; p++) {
    for (int64_t k = 0; k < s.taps; k++) {
      int64_t at = first + p * step + w.pad - s.tap_numbers[k] * w.dilation;
      s.reads[p * s.taps + k] = at >= 0 && at % w.stride == 0 && at / w.stride < w.result ? at / w.stride : -1;
    }
  }
  return with_repeats(s, w.stride / step, 1);
}

// A scan sweeps a batch of images along both axes. A line is one row of its positions.
typedef struct {
  const float *images;
  int64_t channels, window_width;
  sweep down, across;
} scan;

static scan forward_scan(call *c, window w, tensor source) {
  return (scan){source.data, source.dims[3], w.across.taps, forward_sweep(c, w.down), forward_sweep(c, w.across)};
}

static scan backward_scan(call *c, window w, tensor dy) {
  return (scan){dy.data, dy.dims[3], w.across.taps, backward_sweep(c, w.down, 0, 1), backward_sweep(c, w.across, 0, 1)};
}

// A hit is a tap that falls within the image, and the offset of the pixel there.
typedef struct {
  int64_t tap, offset;
} hit;

// line_hits lists the rows of the image that a line reads.
INLINE int line_hits(const scan *s, int64_t line, hit *hits) {
  const int32_t *reads = s->down.reads + line % s->down.positions * s->down.taps;
  int64_t top = line / s->down.positions * s->down.image_size;
  int count = 0;
  for (int k = 0; k < s->down.taps; k++) {
    if (reads[k] < 0) continue;
    hits[count++] =
        (hit){s->down.tap_numbers[k] * s->window_width, (top + reads[k]) * s->across.image_size * s->channels};
  }
  return count;
}

// pixel_hits lists the pixels that one position of such a line reads.
INLINE int pixel_hits(const scan *s, const hit *rows, int row_count, int64_t position, hit *hits) {
  const int32_t *reads = s->across.reads + position * s->across.taps;
  int count = 0;
  for (int i = 0; i < row_count; i++) {
    for (int k = 0; k < s->across.taps; k++) {
      if (reads[k] < 0) continue;
      hits[count++] = (hit){rows[i].tap + s->across.tap_numbers[k], rows[i].offset + reads[k] * s->channels};
    }
  }
  return count;
}

// A group is pixels of a scan's output that read alike, so they share the work of going through the hits.
enum { GROUP = 4 };
typedef struct {
  const hit *hits;
  int hit_count;
  int64_t output, output_step; // offsets of the first pixel, and from one to the next
  int64_t image, image_step;   // to be added to a hit's offset
} group;

// A group_function makes GROUP pixels, or one.
typedef void group_function(const void *job, group g, int pixels, float *sums);

INLINE void each_group(const scan *s, int64_t start, int64_t end, group_function *visit, const void *job, float *sums) {
  const sweep across = s->across;
  hit rows[MAX_TAPS], hits[MAX_TAPS];
  group g = {hits, .output_step = across.period * s->channels, .image_step = across.shift * s->channels};
  for (int64_t line = start; line < end; line++) {
    int row_count = line_hits(s, line, rows);
    for (int64_t phase = 0; phase < least(across.period, across.positions); phase++) {
      for (int64_t p = phase; p < across.positions; p += across.repeats[p] * across.period) {
        g.hit_count = pixel_hits(s, rows, row_count, p, hits);
        for (int64_t done = 0; done < across.repeats[p];) {
          g.output = (line * across.positions + p) * s->channels + done * g.output_step;
          g.image = done * g.image_step;
          if (across.repeats[p] - done >= GROUP) {
            visit(job, g, GROUP, sums);
            done += GROUP;
          } else {
            visit(job, g, 1, sums);
            done++;
          }
        }
      }
    }
  }
}

// read_at is where a hit falls for one pixel of a group.
INLINE int64_t read_at(group g, int h, int pixel) { return g.image + g.hits[h].offset + pixel * g.image_step; }
INLINE int64_t output_at(group g, int pixel) { return g.output + pixel * g.output_step; }

static row_pass over_lines(call *c, window w, const scan *s, int64_t sum_count, row_function *function,
                           const void *job) {
  return over_rows(c, w.images * s->down.positions, s->across.positions * s->channels, sum_count, function, job);
}
