// Attention: softmax(scale * queries * keys' + mask) * values. The weights exist for only a few queries at
// a time, in the cache, and the gradient computes them again.
#pragma once

#include "activation.h"
#include "heads.h"

enum { QUERY_BLOCK = 48 };

typedef struct {
  heads query, key, value, mask, result; // the gradient reads dy in place of the result
  heads d_query, d_key, d_value;
  int64_t batch, head_count;
  float scale;
  bool causal, mask_replaces, zeroes_nan;
  int workers;
} attention_job;

// A query_block is some queries of one head, and their scores for the keys that any of them sees.
typedef struct {
  const attention_job *job;
  int64_t head, first, rows, keys;
  head scores;
} query_block;

static query_block first_block(const attention_job *j, int64_t head, float **workspace) {
  return (query_block){j, head, .scores = new_head(workspace, QUERY_BLOCK, j->key.view.dims[1])};
}

static bool next_block(query_block *b) {
  const int64_t queries = b->job->query.view.dims[1], keys = b->job->key.view.dims[1];
  b->first += b->rows;
  b->scores.rows = b->rows = least(QUERY_BLOCK, queries - b->first);
  b->scores.columns = b->keys = b->job->causal ? least(keys, b->first + b->rows) : keys;
  return b->rows > 0;
}

// block_of returns the rows of a block's queries, and seen_by those of its keys.
static head block_of(const heads *h, const query_block *b) { return rows_from(head_at(h, b->head), b->first, b->rows); }
static head seen_by(head h, const query_block *b) { return rows_from(h, 0, b->keys); }

// coming returns a block's share of the head that its thread is likely to take next.
static area coming(const heads *h, const query_block *b) {
  const attention_job *j = b->job;
  if (b->head + j->workers >= j->batch * j->head_count) return (area){0};
  const head next = head_at(h, b->head + j->workers);
  const int64_t queries = j->query.view.dims[1], first = next.rows * b->first / queries;
  return (area){next.data + first * next.step, next.step, next.rows * (b->first + b->rows) / queries - first,
                next.columns};
}

INLINE vec mask_at(head mask, int64_t row, int64_t i, int64_t n) {
  const float *values = mask.data + row * mask.step;
  return mask.columns == 1 ? splat(*values) : load(values + i, n);
}

// mask_scores returns a row's largest score. It also hides the lanes after the last key, so that the
// row is whole vectors from here on.
INLINE float mask_scores(const query_block b, head mask, int64_t row, bool causal, bool replaces) {
  static const float lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  const int64_t seen = causal ? least(b.keys, b.first + row + 1) : b.keys;
  float *scores = b.scores.data + row * b.scores.step;
  vec peak = splat(-INFINITY);
  EACH_VECTOR(i, n, b.keys) {
    vec score = load(scores + i, LANES), term = mask.data ? mask_at(mask, row, i, n) : splat(0);
    score = replaces ? choose(term != 0.0f, term, score) : score + term;
    if (seen - i < LANES) score = choose(load(lanes, LANES) < (float)(seen - i), score, splat(-INFINITY));
    store(scores + i, score, LANES);
    peak = larger(peak, score);
  }
  return max_lanes(peak);
}

// softmax makes each of its passes over all the rows, so that one row's sum does not hold up the next.
static void softmax(const query_block b) {
  const float negligible = -40; // a smaller weight adds nothing, and its gradient could be a slow denormal
  const head scores = b.scores, mask = b.job->mask.data ? block_of(&b.job->mask, &b) : (head){0};
  float peaks[QUERY_BLOCK], shares[QUERY_BLOCK];
  for (int64_t row = 0; row < b.rows; row++)
    peaks[row] = mask_scores(b, mask, row, b.job->causal, b.job->mask_replaces);
  for (int64_t row = 0; row < scores.rows; row++) {
    vec sum = splat(0);
    EACH_VECTOR(i, n, scores.columns) {
      float *at = scores.data + row * scores.step + i;
      vec below = load(at, LANES) - peaks[row], weight = only(~(below < negligible), exp_negative(below));
      store(at, weight, LANES);
      sum += weight;
    }
    shares[row] = 1 / sum_lanes(sum);
  }
  for (int64_t row = 0; row < scores.rows; row++) {
    float *weights = scores.data + row * scores.step;
    EACH_VECTOR(i, n, scores.columns) store(weights + i, load(weights + i, LANES) * shares[row], LANES);
    if (b.job->zeroes_nan && isnan(shares[row])) clear_values(weights, scores.columns);
  }
}

// weigh leaves the weights in the block's scores. A row that is all -inf, or has a NaN, becomes NaN.
static void weigh(const query_block *b, head queries, head turned_keys) {
  const attention_job *j = b->job;
  multiply_heads(b->scores, as_left(queries), turned_keys, j->scale, false, coming(&j->query, b), coming(&j->key, b));
  softmax(*b);
}

static void attention_task(const void *job, int64_t index, float *workspace) {
  const attention_job *j = job;
  const head turned_keys = turned_copy(&workspace, head_at(&j->key, index));
  const head values = padded_copy(&workspace, head_at(&j->value, index));
  for (query_block b = first_block(j, index, &workspace); next_block(&b);) {
    weigh(&b, block_of(&j->query, &b), turned_keys);
    multiply_heads(block_of(&j->result, &b), as_left(b.scores), seen_by(values, &b), 1, false, coming(&j->value, &b),
                   coming(&j->result, &b));
  }
}

// through_softmax turns the gradient of a block's weights into that of its scores.
static void through_softmax(const query_block *b, head gradient) {
  const head mask = b->job->mask_replaces && b->job->mask.data ? block_of(&b->job->mask, b) : (head){0};
  for (int64_t row = 0; row < b->rows; row++) {
    float *d = gradient.data + row * gradient.step;
    softmax_grad_row(d, d, b->scores.data + row * b->scores.step, b->keys);
    EACH_VECTOR(i, n, mask.data ? b->keys : 0) store(d + i, only(mask_at(mask, row, i, n) == 0.0f, load(d + i, n)), n);
  }
}

static void attention_grad_task(const void *job, int64_t index, float *workspace) {
  const attention_job *j = job;
  const head keys = padded_copy(&workspace, head_at(&j->key, index)), turned_keys = turned_copy(&workspace, keys);
  const head turned_values = turned_copy(&workspace, head_at(&j->value, index));
  const head d_keys = cleared(head_at(&j->d_key, index)), d_values = cleared(head_at(&j->d_value, index));
  const area none = {0};
  for (query_block b = first_block(j, index, &workspace); next_block(&b);) {
    float *space = workspace;
    const head queries = padded_copy(&space, block_of(&j->query, &b)),
               dy = padded_copy(&space, block_of(&j->result, &b));
    const head d_scores = new_head(&space, b.rows, b.keys);
    weigh(&b, queries, turned_keys);
    multiply_heads(seen_by(d_values, &b), transposed(as_left(b.scores)), dy, 1, true, coming(&j->d_value, &b), none);
    multiply_heads(d_scores, as_left(dy), turned_values, 1, false, coming(&j->value, &b), coming(&j->result, &b));
    through_softmax(&b, d_scores);
    multiply_heads(block_of(&j->d_query, &b), as_left(d_scores), seen_by(keys, &b), j->scale, false,
                   coming(&j->d_query, &b), none);
    multiply_heads(seen_by(d_keys, &b), transposed(as_left(d_scores)), queries, j->scale, true, coming(&j->d_key, &b),
                   none);
  }
}

// operand_of returns the queries, the keys or the values, or their gradient if the tensor is one.
static heads operand_of(call *c, const attributes *a, int index, tensor t) {
  if (a->packed) return third_of(c, heads_of(c, t, a->query_order, a->group), index);
  const int64_t *orders[] = {a->query_order, a->key_order, a->value_order};
  return heads_of(c, t, orders[index], index > 0 ? a->group : 1);
}

static attention_job read_attention(call *c, const attributes *a) {
  call_require(c, a->group >= 1 && a->group <= INT32_MAX, "the group is out of range");
  const tensor mask = call_input(c, 3);
  attention_job j = {
      operand_of(c, a, 0, call_input(c, 0)),
      operand_of(c, a, 1, call_input(c, a->packed ? 0 : 1)),
      operand_of(c, a, 2, call_input(c, a->packed ? 0 : 2)),
      .batch = 1,
      .head_count = 1,
      .scale = *input_of_size(c, 4, 1),
      .causal = a->causal,
      .mask_replaces = a->mask_replaces,
      .zeroes_nan = a->zeroes_nan,
  };
  const int64_t *query = j.query.view.dims, *key = j.key.view.dims;
  call_require(c, query[0] == key[0] && key[1] == j.value.view.dims[1], "the factors' inner sizes differ");
  if (mask.rank >= 0) {
    j.mask = heads_of(c, mask, (int64_t[]){-1}, 1);
    const int64_t *dims = j.mask.view.dims;
    call_require(c, (dims[0] == 1 || dims[0] == key[1]) && (dims[1] == 1 || dims[1] == query[1]),
                 "the mask does not fit the scores");
  }
  heads *inputs[] = {&j.query, &j.key, &j.value, &j.mask};
  broadcast_heads(c, inputs, mask.rank >= 0 ? 4 : 3, &j.batch, &j.head_count);
  return j;
}

// result_of describes the result, but for its data.
static tensor result_of(call *c, const attributes *a, const attention_job *j) {
  tensor t = {.rank = call_input(c, 0).rank};
  for (int i = 1; i < 4; i++) call_require(c, call_input(c, i).rank <= t.rank, "the queries have too few dimensions");
  const int64_t dims[] = {j->value.view.dims[0], j->query.view.dims[1], j->head_count, j->batch};
  for (int axis = 0; axis < t.rank; axis++)
    t.dims[source_axis(c, a->result_order, t.rank, axis)] = dims[t.rank - 1 - axis];
  return t;
}

static void over_heads(call *c, attention_job *j, task_function *task) {
  const int64_t count = j->batch * j->head_count, keys = j->key.view.dims[1];
  const int64_t size = most(j->key.view.dims[0], j->value.view.dims[0]);
  j->workers = call_workers(c, (double)count * j->query.view.dims[1] * keys * size / LANES);
  int64_t workspace = head_size(keys, size) + 2 * head_size(size, keys);
  workspace += 2 * head_size(QUERY_BLOCK, keys) + 2 * head_size(QUERY_BLOCK, size);
  call_tasks(c, j->workers, count, workspace, task, j);
}

// Attention(queries, keys, values, mask, scale; their orders, result_order, group, and flags) -> result
//
// Each is [batch, heads, length, size] in its order, or lacks the first axes. A group of neighbouring heads
// shares one head of keys and values. A causal query sees the keys up to its own position. The mask is added
// to the scores, or with mask_replaces takes their place where it is not zero. With zeroes_nan, a query
// whose weights are NaN gets zeros in their place.
//
// If the inputs are packed, the first holds the heads of all three in turn, and so does the first gradient.
static void attention(call *c, const attributes *a) {
  attention_job j = read_attention(c, a);
  j.result = heads_of(c, output_like(c, 0, result_of(c, a, &j)), a->result_order, 1);
  j.result.head_count = j.head_count;
  over_heads(c, &j, attention_task);
}

// AttentionGrad(the same inputs, dy; the same attributes) -> dQueries, dKeys, dValues, in their inputs' orders
static void attention_grad(call *c, const attributes *a) {
  attention_job j = read_attention(c, a);
  j.result = heads_of(c, input_like(c, 5, result_of(c, a, &j)), a->result_order, 1);
  j.result.head_count = j.head_count;
  heads totals[3], *parts[] = {&j.d_query, &j.d_key, &j.d_value};
  tensor outputs[3];
  for (int i = 0; i < 3; i++) {
    outputs[i] = output_like(c, i, a->packed && i > 0 ? (tensor){.rank = 1} : call_input(c, i));
    totals[i] = operand_of(c, a, i, outputs[a->packed ? 0 : i]);
    totals[i].head_count = j.head_count;
    *parts[i] = unshared(c, totals[i], j.batch);
  }
  over_heads(c, &j, attention_grad_task);
  for (int i = 0; i < 3; i++) add_shares(&totals[i], parts[i], j.batch);
}
