// Apple's processors are left to ONNX Runtime, which can use their matrix units.

//go:build linux && !purego

package customops

// #include <sys/auxv.h>
// #include "host.h"
import "C"

func operators() *C.operator_entry { return C.onnxtrain_neon_operators() }

// HasBFloat16 reports whether the processor multiplies vectors of bfloat16.
func HasBFloat16() bool {
	const hwcap2BF16 = 1 << 14
	return C.getauxval(C.AT_HWCAP2)&hwcap2BF16 != 0
}
