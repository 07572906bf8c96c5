// What an operator needs of ONNX Runtime: tensors, attributes, memory and threads. A function here
// that fails does not return. The run ends with its error, and the call's scratch memory is freed.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { MAX_RANK = 8 };

typedef struct {
  float *data;
  int rank; // -1 for an input that is left out
  int64_t dims[MAX_RANK], size;
} tensor;

// The attributes of all the operators. Each reads those that it has.
typedef struct {
  int64_t transpose_left, transpose_right, sums_left, over_batch;
  // Axis i of a view is axis order[i] of its tensor. An order that is not given starts with -1.
  int64_t left_order[MAX_RANK], right_order[MAX_RANK], result_order[MAX_RANK];
  int64_t query_order[MAX_RANK], key_order[MAX_RANK], value_order[MAX_RANK];
  int64_t group, packed, causal, mask_replaces, zeroes_nan, backward, centred, drops_slope;
  float epsilon, alpha, beta;
  int64_t kernel_shape[2], strides[2], dilations[2], pads[4];
  float low, high;
} attributes;

// One run of one node.
typedef struct call call;

typedef struct {
  const char *name;
  // A letter for each input: f for float32, i for int64, b for uint8, and o for a float32 that may be left out.
  const char *inputs;
  int outputs;
  void (*run)(call *c, const attributes *a);
} operator_entry;

tensor call_input(call *c, int index);
tensor call_output(call *c, int index, int rank, const int64_t *dims);
// call_scratch is aligned for any vector, and lasts until the operator returns.
void *call_scratch(call *c, int64_t count, size_t size);
void call_require(call *c, bool holds, const char *message);

// call_allows_bfloat16 holds only if the processor has add_pairs.
bool call_allows_bfloat16(call *c);

// call_workers says how many threads it pays to wake. Work counts values read or written.
int call_workers(call *c, double work);

// A task must not use the call. Its workspace is its thread's own.
typedef void task_function(const void *job, int64_t index, float *workspace);
void call_tasks(call *c, int workers, int64_t count, int64_t workspace_size, task_function *task, const void *job);

// The tables end with an entry that has no name.
const operator_entry *onnxtrain_avx2_operators(void);
const operator_entry *onnxtrain_avx512_operators(void);
const operator_entry *onnxtrain_neon_operators(void);

// These take the OrtApi, and return an OrtStatus.
void *onnxtrain_new_domain(void *api, const operator_entry *table, int threads, bool bfloat16, void **domain);
void *onnxtrain_add_domain(void *api, void *options, void *domain);

#pragma GCC visibility pop
