//go:build (amd64 || (linux && arm64)) && !purego

#include "host.h"

#include <math.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "ort.h"

enum {
  ALIGNMENT = 64,
  MAX_SCRATCH_BLOCKS = 64,
  WORK_PER_THREAD = 1 << 16, // about what repays waking one
};

typedef struct {
  custom_op op; // first, so that the runtime's pointer to it is one to the whole
  const operator_entry *entry;
  int threads;
  bool bfloat16;
} registration;

// One node of a loaded graph. Several runs may use it at once.
typedef struct {
  const registration *operator;
  ref api, allocator;
  attributes attributes;
} node;

struct call {
  const node *node;
  ref context, failure;
  jmp_buf escape;
  int block_count;
  void *blocks[MAX_SCRATCH_BLOCKS];
};

static void check(call *c, ref status) {
  if (!status) return;
  c->failure = status;
  longjmp(c->escape, 1);
}

static ref failure(ref api, const char *message) {
  return FUNCTION(CreateStatus, ref, int, const char *)(STATUS_FAILED, message);
}

void call_require(call *c, bool holds, const char *message) {
  if (!holds) check(c, failure(c->node->api, message));
}

// prefer_huge_pages advises Linux on the memory around a large block, before that is first written. A
// product reads rows that lie pages apart, and spends a twentieth of its time finding small pages.
static void prefer_huge_pages(const void *block, size_t size) {
#ifdef __linux__
  const uintptr_t huge_page = 1 << 21, first = (uintptr_t)block & -huge_page;
  const uintptr_t end = ((uintptr_t)block + size + huge_page - 1) & -huge_page;
  if (size >= huge_page / 4) madvise((void *)first, end - first, MADV_HUGEPAGE);
#endif
}

static tensor tensor_of(call *c, ref value) {
  ref api = c->node->api;
  const int64_t *dims;
  size_t rank;
  int type;
  check(c, FUNCTION(GetTensorElementTypeAndShapeDataReference, ref, ref, int *, const int64_t **, size_t *)(
               value, &type, &dims, &rank));
  call_require(c, rank <= MAX_RANK, "a tensor has too many dimensions");
  tensor t = {.rank = rank, .size = 1};
  for (size_t axis = 0; axis < rank; axis++) t.size *= t.dims[axis] = dims[axis];
  check(c, FUNCTION(GetTensorMutableData, ref, ref, float **)(value, &t.data));
  return t;
}

tensor call_input(call *c, int index) {
  ref api = c->node->api, value = NULL;
  size_t count;
  check(c, FUNCTION(KernelContext_GetInputCount, ref, ref, size_t *)(c->context, &count));
  if ((size_t)index < count) {
    check(c, FUNCTION(KernelContext_GetInput, ref, ref, size_t, ref *)(c->context, index, &value));
  }
  call_require(c, value || c->node->operator->entry->inputs[index] == 'o', "an input is missing");
  return value ? tensor_of(c, value) : (tensor){.rank = -1};
}

tensor call_output(call *c, int index, int rank, const int64_t *dims) {
  ref api = c->node->api, value = NULL;
  check(c, FUNCTION(KernelContext_GetOutput, ref, ref, size_t, const int64_t *, size_t, ref *)(c->context, index, dims,
                                                                                               rank, &value));
  call_require(c, value, "an output is missing");
  tensor output = tensor_of(c, value);
  prefer_huge_pages(output.data, output.size * sizeof(float));
  return output;
}

// Scratch comes from the session's arena, so a steady run asks the system for no memory.
void *call_scratch(call *c, int64_t count, size_t size) {
  ref api = c->node->api;
  call_require(c, c->block_count < MAX_SCRATCH_BLOCKS && count >= 0 && count < (int64_t)1 << 40,
               "it needs too much memory");
  char *block = NULL;
  check(c, FUNCTION(AllocatorAlloc, ref, ref, size_t, char **)(c->node->allocator, count * size + ALIGNMENT, &block));
  call_require(c, block, "out of memory");
  prefer_huge_pages(block, count * size);
  c->blocks[c->block_count++] = block;
  return block + -(uintptr_t)block % ALIGNMENT;
}

static void free_scratch(call *c, int kept) {
  ref api = c->node->api;
  while (c->block_count > kept)
    FUNCTION(AllocatorFree, ref, ref, void *)(c->node->allocator, c->blocks[--c->block_count]);
}

bool call_allows_bfloat16(call *c) { return c->node->operator->bfloat16; }

int call_workers(call *c, double work) {
  int threads = c->node->operator->threads;
  return work >= (double)threads * WORK_PER_THREAD ? threads : work < WORK_PER_THREAD ? 1 : work / WORK_PER_THREAD;
}

typedef struct {
  task_function *task;
  const void *job;
  int64_t count, workspace_size;
  float *workspaces;
  atomic_llong next;
} queue;

// drain takes tasks until none is left, so a thread that starts late just does less. Taking one is a
// locked instruction, which also completes the streamed stores of the last.
static void drain(void *shared, size_t worker) {
  queue *q = shared;
  float *workspace = q->workspaces ? q->workspaces + worker * q->workspace_size : NULL;
  for (int64_t index; (index = q->next++) < q->count;) q->task(q->job, index, workspace);
}

void call_tasks(call *c, int workers, int64_t count, int64_t workspace_size, task_function *task, const void *job) {
  ref api = c->node->api;
  int kept = c->block_count;
  if (workers > count) workers = count;
  queue q = {task, job, count, (workspace_size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT};
  if (workspace_size > 0) q.workspaces = call_scratch(c, workers * q.workspace_size, sizeof(float));
  if (workers > 1) {
    check(c, FUNCTION(KernelContext_ParallelFor, ref, ref, void (*)(void *, size_t), size_t, size_t, void *)(
                 c->context, drain, workers, 0, &q));
  } else {
    drain(&q, 0);
  }
  free_scratch(c, kept);
}

static void attempt(call *c) {
  if (!setjmp(c->escape)) c->node->operator->entry->run(c, &c->node->attributes);
}

static ref compute(ref kernel, ref context) {
  call c = {.node = kernel, .context = context};
  attempt(&c);
  free_scratch(&c, 0);
  return c.failure;
}

// An attribute that is not there keeps its default.
static attributes read_attributes(ref api, ref info) {
  attributes a = {
      .left_order = {-1},
      .right_order = {-1},
      .result_order = {-1},
      .query_order = {-1},
      .key_order = {-1},
      .value_order = {-1},
      .group = 1,
      .strides = {1, 1},
      .dilations = {1, 1},
      .low = -INFINITY,
      .high = INFINITY,
  };
#define OR_DEFAULT(status) FUNCTION(ReleaseStatus, void, ref)(status)
#define SCALAR(getter, name) OR_DEFAULT(FUNCTION(getter, ref, ref, const char *, void *)(info, #name, &a.name))
#define LIST(name)                                                                                     \
  OR_DEFAULT(FUNCTION(KernelInfoGetAttributeArray_int64, ref, ref, const char *, int64_t *, size_t *)( \
      info, #name, a.name, &(size_t){sizeof a.name / sizeof *a.name}))
  SCALAR(KernelInfoGetAttribute_int64, transpose_left);
  SCALAR(KernelInfoGetAttribute_int64, transpose_right);
  SCALAR(KernelInfoGetAttribute_int64, sums_left);
  SCALAR(KernelInfoGetAttribute_int64, drops_slope);
  SCALAR(KernelInfoGetAttribute_int64, over_batch);
  SCALAR(KernelInfoGetAttribute_float, low);
  SCALAR(KernelInfoGetAttribute_float, high);
  SCALAR(KernelInfoGetAttribute_int64, group);
  SCALAR(KernelInfoGetAttribute_int64, packed);
  SCALAR(KernelInfoGetAttribute_int64, causal);
  SCALAR(KernelInfoGetAttribute_int64, mask_replaces);
  SCALAR(KernelInfoGetAttribute_int64, zeroes_nan);
  SCALAR(KernelInfoGetAttribute_int64, backward);
  SCALAR(KernelInfoGetAttribute_int64, centred);
  SCALAR(KernelInfoGetAttribute_float, epsilon);
  SCALAR(KernelInfoGetAttribute_float, alpha);
  SCALAR(KernelInfoGetAttribute_float, beta);
  LIST(query_order);
  LIST(key_order);
  LIST(value_order);
  LIST(left_order);
  LIST(right_order);
  LIST(result_order);
  LIST(kernel_shape);
  LIST(strides);
  LIST(dilations);
  LIST(pads);
  return a;
}

static ref create_node(ref op, ref api, ref info, ref *kernel) {
  node *n = malloc(sizeof *n);
  if (!n) return failure(api, "out of memory");
  *n = (node){op, api, NULL, read_attributes(api, info)};
  ref status = FUNCTION(KernelInfoGetAllocator, ref, ref, int, ref *)(info, DEFAULT_MEMORY, &n->allocator);
  if (status) {
    free(n);
    return status;
  }
  *kernel = n;
  return NULL;
}

static void destroy_node(ref kernel) {
  node *n = kernel;
  ref api = n->api;
  FUNCTION(ReleaseAllocator, void, ref)(n->allocator);
  free(n);
}

static const operator_entry *entry_of(ref op) { return ((registration *)op)->entry; }
static const char *name_of(ref op) { return entry_of(op)->name; }
static const char *on_cpu(ref op) { return NULL; }
static size_t input_count(ref op) { return strlen(entry_of(op)->inputs); }
static size_t output_count(ref op) { return entry_of(op)->outputs; }
static int type_of(char letter) { return letter == 'i' ? TYPE_INT64 : letter == 'b' ? TYPE_UINT8 : TYPE_FLOAT32; }
static int input_type(ref op, size_t i) { return type_of(entry_of(op)->inputs[i]); }
static int output_type(ref op, size_t i) { return TYPE_FLOAT32; }
static int input_is_optional(ref op, size_t i) { return entry_of(op)->inputs[i] == 'o'; }
static int output_is_optional(ref op, size_t i) { return false; }
static int input_memory(ref op, size_t i) { return DEFAULT_MEMORY; }

void *onnxtrain_new_domain(void *api, const operator_entry *table, int threads, bool bfloat16, void **domain) {
  const custom_op op = {
      .version = CUSTOM_OP_VERSION,
      .GetName = name_of,
      .GetExecutionProviderType = on_cpu,
      .GetInputTypeCount = input_count,
      .GetOutputTypeCount = output_count,
      .GetInputType = input_type,
      .GetOutputType = output_type,
      .GetInputCharacteristic = input_is_optional,
      .GetOutputCharacteristic = output_is_optional,
      .GetInputMemoryType = input_memory,
      .CreateKernelV2 = create_node,
      .KernelComputeV2 = compute,
      .KernelDestroy = destroy_node,
  };
  ref status = FUNCTION(CreateCustomOpDomain, ref, const char *, ref *)("onnxtrain", domain);
  for (; !status && table->name; table++) {
    registration *r = malloc(sizeof *r);
    if (!r) return failure(api, "out of memory");
    *r = (registration){op, table, threads, bfloat16};
    status = FUNCTION(CustomOpDomain_Add, ref, ref, ref)(*domain, r);
  }
  return status;
}

void *onnxtrain_add_domain(void *api, void *options, void *domain) {
  return FUNCTION(AddCustomOpDomain, ref, ref, ref)(options, domain);
}
