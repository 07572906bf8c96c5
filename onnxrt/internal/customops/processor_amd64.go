//go:build !purego

package customops

// #include "host.h"
import "C"

import "golang.org/x/sys/cpu"

// operators returns the widest that the processor can run, or nil.
func operators() *C.operator_entry {
	switch {
	case cpu.X86.HasAVX512F:
		return C.onnxtrain_avx512_operators()
	case cpu.X86.HasAVX2 && cpu.X86.HasFMA:
		return C.onnxtrain_avx2_operators()
	}
	return nil
}
