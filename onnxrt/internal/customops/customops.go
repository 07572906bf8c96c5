//go:build (amd64 || (linux && arm64)) && !purego

package customops

// // Debugging information would add a third to the time that the kernels take to compile.
// #cgo CFLAGS: -O2 -g0 -fno-fast-math
// #cgo LDFLAGS: -lm
// #include "host.h"
import "C"

import (
	"sync"
	"unsafe"
)

type settings struct {
	threads  int
	bfloat16 bool
}

// domains holds the operators for each of their settings. Sessions refer to them, so they are never freed.
var domains = struct {
	sync.Mutex
	bySettings map[settings]unsafe.Pointer
}{bySettings: map[settings]unsafe.Pointer{}}

// Add puts the operators into an OrtSessionOptions, if the processor can run them. It takes the
// OrtApi, and returns an OrtStatus. Only if [HasBFloat16] may bfloat16 be set.
func Add(api, options unsafe.Pointer, threads int, bfloat16 bool) unsafe.Pointer {
	table := operators()
	if table == nil {
		return nil
	}
	domains.Lock()
	defer domains.Unlock()
	domain := domains.bySettings[settings{threads, bfloat16}]
	if domain == nil {
		if status := C.onnxtrain_new_domain(api, table, C.int(threads), C.bool(bfloat16), &domain); status != nil {
			return status
		}
		domains.bySettings[settings{threads, bfloat16}] = domain
	}
	return C.onnxtrain_add_domain(api, options, domain)
}
