//go:build cgo

package onnxrt_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// A program that may download ONNX Runtime asks for that itself. This one then runs a model on
// memory that it binds once and reuses.
func Example() {
	ctx := context.Background()
	rt, err := onnxrt.Open(onnxrt.Config{})
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		if _, err = onnxrt.Install(ctx, onnxrt.InstallConfig{Log: os.Stderr}); err == nil {
			rt, err = onnxrt.Open(onnxrt.Config{})
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	defer rt.Close() // closes the session and the binding too

	session, err := rt.Load(doubler()) // the bytes of an .onnx file that computes y = x + x
	if err != nil {
		log.Fatal(err)
	}
	x, y := make([]float32, 2), make([]float32, 2)
	binding, err := session.Bind(
		map[string]*tensor.Tensor{"x": tensor.Vector(x...)},
		map[string]*tensor.Tensor{"y": tensor.Vector(y...)},
	)
	if err != nil {
		log.Fatal(err)
	}
	for i := range x {
		x[i] = 1.5
		if err := binding.Run(ctx); err != nil {
			log.Fatal(err)
		}
		fmt.Println(y)
	}
	// Output:
	// [3 0]
	// [3 3]
}
