//go:build !amd64 || purego

package kernel

const useWideAssembly = false

func aliseWideAssembly(_, _, _, _, _, _, _ *float32, _ int, _ *AdamStep, _ *aliseSums) {
	panic("kernel: this build has no AVX-512")
}
