package main

/*
#cgo CFLAGS: -O2

// MULTIPLIER defines a function that takes at least so many floating-point operations, all in
// registers. Its sums are independent, and enough to keep every multiplier busy.
#define MULTIPLIER(name, bytes, count)                                             \
  static float name(double operations, float factor) {                             \
    float __attribute__((vector_size(bytes))) sums[count] = {0};                   \
    _Pragma("GCC unroll 24") for (int i = 0; i < count; i++) sums[i] += (float)i;  \
    for (long turns = operations / (2 * count * bytes / 4); turns > 0; turns--) {  \
      _Pragma("GCC unroll 24") for (int i = 0; i < count; i++) sums[i] += sums[i] * factor; \
    }                                                                              \
    _Pragma("GCC unroll 24") for (int i = 1; i < count; i++) sums[0] += sums[i];   \
    return sums[0][0] + sums[0][bytes / 4 - 1];                                    \
  }

#ifdef __x86_64__
__attribute__((target("avx512f"))) MULTIPLIER(wide, 64, 24)
__attribute__((target("avx2,fma"))) MULTIPLIER(narrow, 32, 14)
float multiply(double operations, float factor, int avx512) { return (avx512 ? wide : narrow)(operations, factor); }
#else
MULTIPLIER(narrow, 16, 24)
float multiply(double operations, float factor, int avx512) { return narrow(operations, factor); }
#endif
*/
import "C"

import (
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sys/cpu"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
)

// peakArithmetic takes as many floating-point operations as a step's products do, as fast as the cores can.
func peakArithmetic(gigaflops string) (worker.Step, error) {
	count, err := strconv.ParseFloat(gigaflops, 64)
	threads, avx512 := runtime.GOMAXPROCS(0), 0
	if cpu.X86.HasAVX512F {
		avx512 = 1
	}
	return func(int) (float64, error) {
		var cores sync.WaitGroup
		for range threads {
			cores.Go(func() { C.multiply(C.double(count*1e9/float64(threads)), 0, C.int(avx512)) })
		}
		cores.Wait()
		return 0, nil
	}, err
}
