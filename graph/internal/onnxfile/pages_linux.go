package onnxfile

import "golang.org/x/sys/unix"

// newWeights returns memory for weights. Large pages make it faster to fill, and to read in each step.
func newWeights(size int) []byte {
	const large, heapPage = 1 << 18, 8 << 10
	if size < large {
		return make([]byte, size)
	}
	data := make([]byte, size+-size&(heapPage-1)) // Neighbours with no gap between them can share a large page.
	_ = unix.Madvise(data, unix.MADV_HUGEPAGE)    // It is only advice.
	return data[:size:size]
}
