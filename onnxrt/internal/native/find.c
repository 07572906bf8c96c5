// Finds ONNX Runtime among the libraries that the process has loaded. onnxruntime_go keeps its
// handle to itself, and a host program may have loaded the library from anywhere.
#define _GNU_SOURCE
#include "calls.h"

#include <stdio.h>
#include <string.h>

enum { API_VERSION = 24 }; // ONNX Runtime 1.24

typedef struct {
  onnxrt_ref (*get_api)(uint32_t version);
  const char *(*get_version)(void);
} api_base;

// Returns the function table behind an OrtGetApiBase, if its library has the wanted version.
static onnxrt_ref api_of(void *get_api_base, const char *version) {
  if (!get_api_base) return NULL;
  const api_base *base = ((const api_base *(*)(void))get_api_base)();
  return strcmp(base->get_version(), version) == 0 ? base->get_api(API_VERSION) : NULL;
}

#ifdef _WIN32
#include <windows.h>

#define PSAPI_VERSION 2
#include <psapi.h>

onnxrt_ref onnxrt_find_api(const char *version, char *path, size_t size) {
  HMODULE modules[2048];
  DWORD bytes;
  if (!EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &bytes)) return NULL;
  for (size_t i = 0; i < min(bytes, sizeof modules) / sizeof *modules; i++) {
    onnxrt_ref api = api_of((void *)GetProcAddress(modules[i], "OrtGetApiBase"), version);
    if (!api) continue;
    WCHAR wide[4096] = {0};
    GetModuleFileNameW(modules[i], wide, ARRAYSIZE(wide) - 1);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, size, NULL, NULL);
    return api;
  }
  return NULL;
}

#else
#include <dlfcn.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>

static const char *image_name(int index) { return _dyld_get_image_name(index); }

#else
#include <link.h>

typedef struct {
  int skip;
  const char *name;
} image_search;

static int visit_image(struct dl_phdr_info *image, size_t size, void *data) {
  image_search *search = data;
  if (search->skip-- > 0) return 0;
  search->name = image->dlpi_name;
  return 1;
}

// Opening a library from within dl_iterate_phdr can deadlock, so each name takes its own walk.
static const char *image_name(int index) {
  image_search search = {index, NULL};
  dl_iterate_phdr(visit_image, &search);
  return search.name;
}
#endif

onnxrt_ref onnxrt_find_api(const char *version, char *path, size_t size) {
  const char *name;
  for (int i = 0; (name = image_name(i)); i++) {
    void *image = dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
    if (!image) continue;
    void *symbol = dlsym(image, "OrtGetApiBase");
    onnxrt_ref api = api_of(symbol, version);
    Dl_info owner;
    if (api && dladdr(symbol, &owner)) snprintf(path, size, "%s", owner.dli_fname);
    dlclose(image);
    if (api) return api;
  }
  return NULL;
}
#endif
