//go:build cgo

package onnxrt_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// slowModel squares a matrix many times, and takes seconds unless the matrix is small.
func slowModel() []byte {
	const products = 300
	parts := [][]byte{input("x0", tensor.Float32), node("Neg", "y", fmt.Sprint("x", products)), output("y")}
	for i := range products {
		parts = append(parts, node("MatMul", fmt.Sprint("x", i+1), fmt.Sprint("x", i), "x0"))
	}
	return model(parts...)
}

func TestCancellingStopsARunThatHasBegun(t *testing.T) {
	x, _ := tensor.Zeros(tensor.Float32, 1024, 1024)
	y := tensor.MustNew(make([]float32, x.Len()), x.Shape()...)
	y.Float32s()[0] = 7
	binding := bind(t, slowModel(), tensors{"x0": x}, tensors{"y": y})
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := binding.Run(ctx); !errors.Is(err, context.DeadlineExceeded) || y.At(0) != 7 {
		t.Errorf("got %v, and the output is %v", err, y.At(0))
	}
}

func TestAnEarlierRunsContextCannotStopALaterRun(t *testing.T) {
	x, y := tensor.MustNew([]float32{1}, 1, 1), tensor.MustNew([]float32{0}, 1, 1)
	binding := bind(t, slowModel(), tensors{"x0": x}, tensors{"y": y})
	for i := range 200 {
		ctx, cancel := context.WithCancel(t.Context())
		must(t, binding.Run(ctx))
		cancel()
		if i%2 == 0 {
			runtime.Gosched() // the cancellation lands before the next run, and otherwise during it
		}
		if err := binding.Run(ctx); !errors.Is(err, context.Canceled) {
			t.Fatalf("with an ended context: %v", err)
		}
		must(t, binding.Run(context.Background()))
	}
	wantTensor(t, y, tensor.MustNew([]float32{-1}, 1, 1))
}

func TestABoundRunAllocatesNothing(t *testing.T) {
	binding := bind(t, doubler(), tensors{"x": tensor.Vector[float32](1)}, tensors{"y": tensor.Vector[float32](0)})
	for _, ctx := range []context.Context{context.Background(), t.Context()} {
		if allocations := testing.AllocsPerRun(100, func() { must(t, binding.Run(ctx)) }); allocations != 0 {
			t.Errorf("%v allocations with %v", allocations, ctx)
		}
	}
}

func TestCloseDuringUse(t *testing.T) {
	shared := load(t, doubler())
	rt, err := onnxrt.Open(onnxrt.Config{Threads: 2})
	must(t, err)
	session, err := rt.Load(doubler())
	must(t, err)
	idle, err := session.Bind(tensors{"x": tensor.Vector[float32](1)}, tensors{"y": nil})
	must(t, err)

	var started, finished sync.WaitGroup
	for worker := range 8 {
		started.Add(1)
		finished.Go(func() { runUntilClosed(t, session, float32(worker), sync.OnceFunc(started.Done)) })
	}
	started.Wait()
	finished.Go(func() { _ = session.Close() })
	must(t, errors.Join(rt.Close(), rt.Close()))
	finished.Wait()

	_, loadErr := rt.Load(doubler())
	for _, err := range []error{loadErr, idle.Run(t.Context())} {
		if !errors.Is(err, onnxrt.ErrClosed) {
			t.Errorf("after Close: %v", err)
		}
	}
	_, err = shared.Run(t.Context(), tensors{"x": tensor.Vector[float32](1)})
	must(t, err) // another Runtime's session lives on
}

func runUntilClosed(t *testing.T, session *onnxrt.Session, x float32, warm func()) {
	defer warm()
	for run := 0; ; run++ {
		outputs, err := session.Run(t.Context(), tensors{"x": tensor.Vector(x)})
		if errors.Is(err, onnxrt.ErrClosed) {
			return
		}
		if err != nil {
			t.Error(err)
			return
		}
		wantTensor(t, outputs["y"], tensor.Vector(2*x))
		if run == 50 {
			warm()
		}
	}
}

// The collector panics if it finds pinned memory whose owner has gone.
func TestForgettingToCloseDoesNotPanic(t *testing.T) {
	orttest.Runtime(t)
	rt, err := onnxrt.Open(onnxrt.Config{})
	must(t, err)
	session, err := rt.Load(doubler())
	must(t, err)
	_, err = session.Bind(tensors{"x": tensor.Vector(make([]float32, 100)...)}, nil)
	must(t, err)
	runtime.GC()
	runtime.GC()
	time.Sleep(10 * time.Millisecond) // finalizers run on a goroutine of their own
}

func BenchmarkBindingRun(b *testing.B) {
	binding := bind(b, doubler(), tensors{"x": tensor.Vector[float32](1)}, tensors{"y": tensor.Vector[float32](0)})
	ctx := b.Context()
	b.ReportAllocs()
	for b.Loop() {
		if err := binding.Run(ctx); err != nil {
			b.Fatal(err)
		}
	}
}
