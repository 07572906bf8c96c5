// A core can fetch from memory only a fraction of what it can multiply. So while one part of a product
// is computed, the memory of the next is prefetched, a few cache lines at a time.
#pragma once

#include "vector.h"

enum { TURN = 8 }; // the steps of a tile's depth between prefetches

typedef struct {
  const float *data;
  int64_t step, rows, columns;
} area;

typedef struct {
  const float *next, *row_end;
  int64_t lines_per_turn;
  int count;
  area areas[4]; // the last is fetched first
} lookahead;

static void plan_lookahead(lookahead *l, int64_t turns) {
  int64_t lines = 0;
  for (int i = 0; i < l->count; i++) lines += l->areas[i].rows * ceil_div(l->areas[i].columns, LINE);
  l->lines_per_turn = least(TURN, ceil_div(lines, most(turns, 1))); // more would hold up the present part's loads
}

static void look_at(lookahead *l, area a) {
  if (a.step == a.columns) a.columns *= a.rows, a.rows = least(a.rows, 1);
  if (a.rows > 0 && a.columns > 0) l->areas[l->count++] = a;
}

INLINE void look_ahead(lookahead *l) {
  for (int64_t i = l->lines_per_turn; i > 0; i--) {
    if (__builtin_expect(l->next >= l->row_end, 0)) {
      if (l->count == 0) {
        l->lines_per_turn = 0;
        return;
      }
      area *a = &l->areas[l->count - 1];
      l->next = a->data;
      l->row_end = a->data + a->columns;
      a->data += a->step;
      l->count -= --a->rows == 0;
    }
    __builtin_prefetch(l->next, 0, 2);
    l->next += LINE;
  }
}
