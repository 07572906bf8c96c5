// The part of ONNX Runtime's C interface that custom operators use. Tests check the positions, the
// signatures and the order of the fields against the runtime's own header.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
  CreateStatus = 0,
  CreateCustomOpDomain = 26,
  CustomOpDomain_Add = 27,
  AddCustomOpDomain = 28,
  GetTensorMutableData = 51,
  AllocatorAlloc = 75,
  AllocatorFree = 76,
  KernelInfoGetAttribute_float = 85,
  KernelInfoGetAttribute_int64 = 86,
  KernelContext_GetInputCount = 88,
  KernelContext_GetInput = 90,
  KernelContext_GetOutput = 91,
  ReleaseStatus = 93,
  ReleaseAllocator = 132,
  KernelInfoGetAttributeArray_int64 = 163,
  KernelContext_ParallelFor = 274,
  KernelInfoGetAllocator = 278,
  GetTensorElementTypeAndShapeDataReference = 414,
};

typedef void *ref;

// FUNCTION(position, result type, parameter types...) is that entry of the table named api.
#define FUNCTION(position, result, ...) ((result (*)(__VA_ARGS__))((void **)api)[position])

// OrtCustomOp. The runtime reads no field that is newer than the version.
enum { CUSTOM_OP_VERSION = 16 };
typedef struct {
  uint32_t version;
  ref CreateKernel;
  const char *(*GetName)(ref op);
  const char *(*GetExecutionProviderType)(ref op);
  int (*GetInputType)(ref op, size_t index);
  size_t (*GetInputTypeCount)(ref op);
  int (*GetOutputType)(ref op, size_t index);
  size_t (*GetOutputTypeCount)(ref op);
  ref KernelCompute;
  void (*KernelDestroy)(ref kernel);
  int (*GetInputCharacteristic)(ref op, size_t index);
  int (*GetOutputCharacteristic)(ref op, size_t index);
  int (*GetInputMemoryType)(ref op, size_t index);
  ref GetVariadicInputMinArity;
  ref GetVariadicInputHomogeneity;
  ref GetVariadicOutputMinArity;
  ref GetVariadicOutputHomogeneity;
  ref (*CreateKernelV2)(ref op, ref api, ref info, ref *kernel);
  ref (*KernelComputeV2)(ref kernel, ref context);
} custom_op;

enum { TYPE_FLOAT32 = 1, TYPE_UINT8 = 2, TYPE_INT64 = 7, DEFAULT_MEMORY = 0, STATUS_FAILED = 1 };
