//go:build !purego

package customops

// #cgo emulate_bfloat16 CFLAGS: -DEMULATE_BFLOAT16
// #include "host.h"
// #ifdef EMULATE_BFLOAT16
// enum { emulates_bfloat16 = 1 };
// #else
// enum { emulates_bfloat16 = 0 };
// #endif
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

// HasBFloat16 reports whether the processor multiplies vectors of bfloat16, and gains by it. Those with
// AMX take longer over that instruction than over the two of float32 that it replaces.
//
// The build tag emulate_bfloat16 lets the tests run on any processor with AVX-512.
func HasBFloat16() bool {
	return cpu.X86.HasAVX512F && (cpu.X86.HasAVX512BF16 && !cpu.X86.HasAMXBF16 || C.emulates_bfloat16 == 1)
}
