//go:build !purego

package kernel

import "golang.org/x/sys/cpu"

var useWideAssembly = cpu.X86.HasAVX512F

//go:noescape
func aliseWideAssembly(w, grad, m, v, psi, trace, target *float32, n int, s *AdamStep, lanes *aliseSums)
