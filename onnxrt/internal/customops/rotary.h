// The rotary embedding, which turns each feature in the first half of a head with its match in the second.
#pragma once

#include "heads.h"

typedef struct {
  heads x, cos, sin, y;
  bool backward;
} rotary_job;

static void rotary_task(const void *job, int64_t index, float *unused) {
  const rotary_job *j = job;
  const head x = head_at(&j->x, index), cos = head_at(&j->cos, index), sin = head_at(&j->sin, index);
  const head y = head_at(&j->y, index);
  const int64_t half = x.columns / 2;
  for (int64_t row = 0; row < y.rows; row++) {
    const float *from = x.data + row * x.step, *c = cos.data + row * cos.step, *s = sin.data + row * sin.step;
    float *to = y.data + row * y.step;
    EACH_VECTOR(i, n, half) {
      vec first = load(from + i, n), second = load(from + half + i, n);
      vec to_first = j->backward ? load(s + half + i, n) : -load(s + i, n);
      vec to_second = j->backward ? -load(s + i, n) : load(s + half + i, n);
      store(to + i, mul_add(second, to_first, first * load(c + i, n)), n);
      store(to + half + i, mul_add(first, to_second, second * load(c + half + i, n)), n);
    }
  }
}

static heads angles_for(call *c, int index, const heads *x) {
  heads h = heads_of(c, call_input(c, index), (int64_t[]){-1}, 1);
  for (int i = 0; i < 4; i++) {
    call_require(c, h.view.dims[i] == x->view.dims[i] || (i > 0 && h.view.dims[i] == 1),
                 "the angles do not fit the heads");
  }
  h.head_count = x->head_count;
  return h;
}

// Rotary(x, cos, sin; result_order, backward) -> x * cos + (-second half, first half) * sin
//
// x lies in the result's order. With backward, it applies the transpose, and so is its own gradient.
static void rotary(call *c, const attributes *a) {
  const tensor x = call_input(c, 0);
  rotary_job j = {heads_of(c, x, a->result_order, 1), .backward = a->backward};
  call_require(c, j.x.view.dims[0] % 2 == 0, "a head has an odd size");
  j.cos = angles_for(c, 1, &j.x);
  j.sin = angles_for(c, 2, &j.x);
  j.y = heads_of(c, output_like(c, 0, x), a->result_order, 1);
  call_tasks(c, call_workers(c, 2.0 * x.size), j.x.view.dims[3] * j.x.head_count, 0, rotary_task, &j);
}
