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

// domains holds the operators for each number of threads. Sessions refer to them, so they are never freed.
var domains = struct {
	sync.Mutex
	byThreads map[int]unsafe.Pointer
}{byThreads: map[int]unsafe.Pointer{}}

// Add puts the operators into an OrtSessionOptions, if the processor can run them. It takes the
// OrtApi, and returns an OrtStatus.
func Add(api, options unsafe.Pointer, threads int) unsafe.Pointer {
	table := operators()
	if table == nil {
		return nil
	}
	domains.Lock()
	defer domains.Unlock()
	domain := domains.byThreads[threads]
	if domain == nil {
		if status := C.onnxtrain_new_domain(api, table, C.int(threads), &domain); status != nil {
			return status
		}
		domains.byThreads[threads] = domain
	}
	return C.onnxtrain_add_domain(api, options, domain)
}
