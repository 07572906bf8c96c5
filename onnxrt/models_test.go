//go:build cgo

package onnxrt_test

import (
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The tests' models are encoded by hand, so that they do not depend on package graph. The numbers
// are the fields of onnx.proto.

type tensors = map[string]*tensor.Tensor

func field[T string | []byte](number protowire.Number, parts ...T) []byte {
	var content []byte
	for _, part := range parts {
		content = append(content, part...)
	}
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

func integer(number protowire.Number, value int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), uint64(value))
}

func model(parts ...[]byte) []byte {
	const irVersion, opset = 10, 21
	return slices.Concat(integer(1, irVersion), field(8, integer(2, opset)), field(7, field(2, "test"), slices.Concat(parts...)))
}

func node(operator, output string, inputs ...string) []byte {
	content := slices.Concat(field(4, operator), field(2, output))
	for _, name := range inputs {
		content = append(content, field(1, name)...)
	}
	return field(1, content)
}

// input declares an input of unknown rank.
func input(name string, dtype tensor.DType) []byte {
	return field(11, field(1, name), field(2, field(1, integer(1, int(dtype)))))
}

// shapedInput declares a float32 input. A dimension is a size or a name.
func shapedInput(name string, dims ...any) []byte {
	var shape []byte
	for _, dim := range dims {
		if size, fixed := dim.(int); fixed {
			shape = append(shape, field(1, integer(1, size))...)
		} else {
			shape = append(shape, field(1, field(2, fmt.Sprint(dim)))...)
		}
	}
	return field(11, field(1, name), field(2, field(1, integer(1, int(tensor.Float32)), field(2, shape))))
}

// output declares an output, and leaves its type to the runtime.
func output(name string) []byte { return field(12, field(1, name)) }

func initializer(name string, value *tensor.Tensor) []byte {
	content := slices.Concat(field(8, name), integer(2, int(value.DType())), field(9, value.Bytes()))
	for _, dim := range value.Shape() {
		content = append(content, integer(1, dim)...)
	}
	return field(5, content)
}

// doubler computes y = x + x.
func doubler() []byte {
	return model(input("x", tensor.Float32), node("Add", "y", "x", "x"), output("y"))
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, model []byte) *onnxrt.Session {
	t.Helper()
	session, err := orttest.Runtime(t).Load(model)
	must(t, err)
	t.Cleanup(func() { must(t, session.Close()) })
	return session
}

func bind(t testing.TB, model []byte, inputs, outputs tensors) *onnxrt.Binding {
	t.Helper()
	binding, err := load(t, model).Bind(inputs, outputs)
	must(t, err)
	return binding
}

func wantTensor(t testing.TB, got, want *tensor.Tensor) {
	t.Helper()
	if got == nil {
		t.Fatalf("got no tensor, want %v", want)
	}
	if got.String() != want.String() || !slices.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("got %v %v, want %v %v", got, got.Float32s(), want, want.Float32s())
	}
}
