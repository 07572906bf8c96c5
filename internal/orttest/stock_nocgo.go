//go:build !cgo

package orttest

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// RunStock fails the test, as ONNX Runtime cannot be loaded without cgo.
func RunStock(t testing.TB, _ []byte, _ map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	t.Fatal("running ONNX Runtime needs cgo")
	return nil
}
