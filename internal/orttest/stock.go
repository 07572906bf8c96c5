//go:build cgo

package orttest

import (
	"slices"
	"testing"

	ort "github.com/yalue/onnxruntime_go" //nolint:depguard // a session of onnxrt would not have the default options

	"github.com/onnxtrain/onnxtrain/tensor"
)

// RunStock runs a model as a server that knows nothing of this project would: with ONNX Runtime's
// default options, and so with every fusion. It returns the float32 outputs that have an axis.
func RunStock(t testing.TB, model []byte, inputs map[string]*tensor.Tensor) map[string]*tensor.Tensor {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatalf("stock ONNX Runtime: %v", err)
		}
	}
	specs, err := Runtime(t).Describe(t.Context(), model)
	check(err)
	var inputNames, outputNames []string
	for _, spec := range specs {
		if spec.DType == tensor.Float32 && (spec.Shape == nil || len(spec.Shape) > 0) {
			outputNames = append(outputNames, spec.Name)
		}
	}
	var fed []ort.Value
	for name, input := range inputs {
		value, err := ort.NewCustomDataTensor(converted[int64](input.Shape()), input.Bytes(), ort.TensorElementDataType(input.DType()))
		check(err)
		defer value.Destroy() //nolint:errcheck // fails only when it is called twice
		inputNames, fed = append(inputNames, name), append(fed, value)
	}
	session, err := ort.NewDynamicAdvancedSessionWithONNXData(model, inputNames, outputNames, nil)
	check(err)
	defer session.Destroy() //nolint:errcheck // as above
	fetched := make([]ort.Value, len(outputNames))
	check(session.Run(fed, fetched))

	outputs := map[string]*tensor.Tensor{}
	for i, value := range fetched {
		data := slices.Clone(value.(*ort.Tensor[float32]).GetData())
		outputs[outputNames[i]] = tensor.MustNew(data, converted[int](value.GetShape())...)
		check(value.Destroy())
	}
	return outputs
}

func converted[To, From int | int64](sizes []From) []To {
	result := make([]To, len(sizes))
	for i, size := range sizes {
		result[i] = To(size)
	}
	return result
}
