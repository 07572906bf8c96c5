#include "calls.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

// OrtApi is a table of functions that only ever grows at its end, so a position in it is a stable
// name. Tests check the positions and the signatures against ONNX Runtime's header.
enum {
  GetErrorMessage = 2,
  Run = 9,
  SessionGetInputCount = 30,
  SessionGetOutputCount = 31,
  SessionGetInputTypeInfo = 33,
  SessionGetOutputTypeInfo = 34,
  SessionGetInputName = 36,
  SessionGetOutputName = 37,
  CreateTensorAsOrtValue = 48,
  CreateTensorWithDataAsOrtValue = 49,
  GetTensorMutableData = 51,
  CastTypeInfoToTensorInfo = 55,
  GetTensorElementType = 60,
  GetDimensionsCount = 61,
  GetDimensions = 62,
  GetSymbolicDimensions = 63,
  GetTensorTypeAndShape = 65,
  AllocatorFree = 76,
  GetAllocatorWithDefaultOptions = 78,
  ReleaseStatus = 93,
  ReleaseValue = 96,
  ReleaseTypeInfo = 98,
  ReleaseTensorTypeAndShapeInfo = 99,
  GetAvailableProviders = 125,
  ReleaseAvailableProviders = 126,
  GetResizedStringTensorElementBuffer = 252,
  TensorTypeAndShape_HasShape = 390,
};

typedef onnxrt_ref ref;

// FUNCTION(position, result type, parameter types...) is that entry of the table named api.
#define FUNCTION(position, result, ...) ((result(*)(__VA_ARGS__))((void **)api)[position])

#define TRY(call)              \
  do {                         \
    ref failure = (call);      \
    if (failure) return failure; \
  } while (0)

char *onnxrt_take_message(ref api, ref status) {
  char *message = strdup(FUNCTION(GetErrorMessage, const char *, ref)(status));
  FUNCTION(ReleaseStatus, void, ref)(status);
  return message;
}

ref onnxrt_providers(ref api, char *names, size_t size) {
  char **list;
  int count;
  TRY(FUNCTION(GetAvailableProviders, ref, char ***, int *)(&list, &count));
  size_t used = 0;
  for (int i = 0; i < count && used < size; i++) {
    used += snprintf(names + used, size - used, "%s ", list[i]);
  }
  return FUNCTION(ReleaseAvailableProviders, ref, char **, int)(list, count);
}

ref onnxrt_count(ref api, ref session, int outputs, size_t *count) {
  return FUNCTION(outputs ? SessionGetOutputCount : SessionGetInputCount, ref, ref, size_t *)(session, count);
}

static ref read_shape(ref api, ref shape, onnxrt_info *info) {
  TRY(FUNCTION(GetTensorElementType, ref, ref, int *)(shape, &info->dtype));
  size_t rank;
  TRY(FUNCTION(GetDimensionsCount, ref, ref, size_t *)(shape, &rank));
  info->rank = rank;
  info->dims = calloc(rank + 1, sizeof *info->dims);
  return FUNCTION(GetDimensions, ref, ref, int64_t *, size_t)(shape, info->dims, rank);
}

static ref read_type(ref api, ref type, onnxrt_info *info) {
  ref shape = NULL;
  TRY(FUNCTION(CastTypeInfoToTensorInfo, ref, ref, ref *)(type, &shape));
  if (!shape) return NULL;
  TRY(read_shape(api, shape, info));
  if (!FUNCTION(TensorTypeAndShape_HasShape, bool, ref)(shape)) info->rank = -1;
  if (info->rank <= 0) return NULL;

  const char *names[info->rank];
  TRY(FUNCTION(GetSymbolicDimensions, ref, ref, const char **, size_t)(shape, names, info->rank));
  info->dim_names = calloc(info->rank, sizeof *info->dim_names);
  for (int axis = 0; axis < info->rank; axis++) info->dim_names[axis] = strdup(names[axis]);
  return NULL;
}

ref onnxrt_describe(ref api, ref session, int outputs, size_t i, onnxrt_info *info) {
  info->rank = -1;
  ref allocator, type;
  char *name;
  TRY(FUNCTION(GetAllocatorWithDefaultOptions, ref, ref *)(&allocator));
  int get_name = outputs ? SessionGetOutputName : SessionGetInputName;
  TRY(FUNCTION(get_name, ref, ref, size_t, ref, char **)(session, i, allocator, &name));
  info->name = strdup(name);
  TRY(FUNCTION(AllocatorFree, ref, ref, void *)(allocator, name));

  int get_type = outputs ? SessionGetOutputTypeInfo : SessionGetInputTypeInfo;
  TRY(FUNCTION(get_type, ref, ref, size_t, ref *)(session, i, &type));
  ref status = read_type(api, type, info);
  FUNCTION(ReleaseTypeInfo, void, ref)(type);
  return status;
}

ref onnxrt_inspect(ref api, ref value, onnxrt_info *info) {
  ref shape;
  TRY(FUNCTION(GetTensorTypeAndShape, ref, ref, ref *)(value, &shape));
  ref status = read_shape(api, shape, info);
  FUNCTION(ReleaseTensorTypeAndShapeInfo, void, ref)(shape);
  return status ? status : FUNCTION(GetTensorMutableData, ref, ref, void **)(value, &info->data);
}

void onnxrt_free_info(onnxrt_info *info) {
  for (int axis = 0; info->dim_names && axis < info->rank; axis++) free(info->dim_names[axis]);
  free(info->dim_names);
  free(info->dims);
  free(info->name);
}

ref onnxrt_wrap(ref api, ref memory, void *data, size_t size, int dtype, const int64_t *dims, size_t rank, ref *value) {
  // ONNX Runtime takes a tensor with a null address for one that it has yet to allocate.
  static int64_t nothing;
  return FUNCTION(CreateTensorWithDataAsOrtValue, ref, ref, void *, size_t, const int64_t *, size_t, int, ref *)(
      memory, size ? data : &nothing, size, dims, rank, dtype, value);
}

ref onnxrt_allocate(ref api, int dtype, const int64_t *dims, size_t rank, ref *value) {
  ref allocator;
  TRY(FUNCTION(GetAllocatorWithDefaultOptions, ref, ref *)(&allocator));
  return FUNCTION(CreateTensorAsOrtValue, ref, ref, const int64_t *, size_t, int, ref *)(allocator, dims, rank, dtype, value);
}

ref onnxrt_set_strings(ref api, ref value, const char *data, size_t count) {
  for (size_t i = 0; i < count; i++) {
    uint32_t length;
    char *buffer;
    memcpy(&length, data, sizeof length);
    TRY(FUNCTION(GetResizedStringTensorElementBuffer, ref, ref, size_t, size_t, char **)(value, i, length, &buffer));
    memcpy(buffer, data + sizeof length, length);
    data += sizeof length + length;
  }
  return NULL;
}

void onnxrt_release(ref api, ref value) { FUNCTION(ReleaseValue, void, ref)(value); }

ref onnxrt_run(onnxrt_call *c) {
  ref api = c->api;
  return FUNCTION(Run, ref, ref, ref, char **, ref *, size_t, char **, size_t, ref *)(
      c->session, c->options, c->names, c->values, c->inputs, c->names + c->inputs, c->outputs, c->values + c->inputs);
}

void onnxrt_trim(void) {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}
