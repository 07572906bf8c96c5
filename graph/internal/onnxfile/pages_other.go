//go:build !linux

package onnxfile

// newWeights returns memory for weights.
func newWeights(size int) []byte { return make([]byte, size) }
