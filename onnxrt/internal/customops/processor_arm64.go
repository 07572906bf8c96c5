// Apple's processors are left to ONNX Runtime, which can use their matrix units.

//go:build linux && !purego

package customops

// #include "host.h"
import "C"

func operators() *C.operator_entry { return C.onnxtrain_neon_operators() }
