// The few calls into ONNX Runtime's C interface that onnxruntime_go does not offer. A function that
// returns a pointer returns ONNX Runtime's status, which is NULL on success.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

// Pointers into the library are opaque here.
typedef struct onnxrt_opaque *onnxrt_ref;

// A tensor's type and shape. Release it with onnxrt_free_info.
typedef struct {
  char *name;
  int dtype; // 0 for a value that is not a tensor
  int rank;  // -1 if unknown
  int64_t *dims;
  char **dim_names;
  void *data;
} onnxrt_info;

// Everything one run needs. It lives in C memory, so a run passes cgo a single pointer.
typedef struct {
  onnxrt_ref api, session, options;
  size_t inputs, outputs;
  char **names;       // the inputs', then the outputs'
  onnxrt_ref *values; // likewise
} onnxrt_call;

// Finds the loaded library that has this version, and copies its path.
onnxrt_ref onnxrt_find_api(const char *version, char *path, size_t size);

// Releases the status and returns a copy of its message, which the caller frees.
char *onnxrt_take_message(onnxrt_ref api, onnxrt_ref status);

// Writes the names of the execution providers, each followed by a space.
onnxrt_ref onnxrt_providers(onnxrt_ref api, char *names, size_t size);

onnxrt_ref onnxrt_count(onnxrt_ref api, onnxrt_ref session, int outputs, size_t *count);
onnxrt_ref onnxrt_describe(onnxrt_ref api, onnxrt_ref session, int outputs, size_t i, onnxrt_info *info);
onnxrt_ref onnxrt_inspect(onnxrt_ref api, onnxrt_ref value, onnxrt_info *info);
void onnxrt_free_info(onnxrt_info *info);

// Makes a value that views the data without copying it.
onnxrt_ref onnxrt_wrap(onnxrt_ref api, onnxrt_ref memory, void *data, size_t size, int dtype,
                       const int64_t *dims, size_t rank, onnxrt_ref *value);
// Makes a value in the runtime's own memory, which is the only place where it keeps strings.
onnxrt_ref onnxrt_allocate(onnxrt_ref api, int dtype, const int64_t *dims, size_t rank, onnxrt_ref *value);
// Copies strings into a value. Each follows its length, as a uint32_t.
onnxrt_ref onnxrt_set_strings(onnxrt_ref api, onnxrt_ref value, const char *data, size_t count);
void onnxrt_release(onnxrt_ref api, onnxrt_ref value);

onnxrt_ref onnxrt_run(onnxrt_call *call);

// Gives freed memory back to the system, where the C library would keep it.
void onnxrt_trim(void);
