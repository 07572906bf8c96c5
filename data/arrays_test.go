package data_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// arrayFixtures are written by tools/make_array_fixtures.py.
var arrayFixtures = []string{"plain.safetensors", "plain.npz", "compressed.npz", "foreign.npz", "matrix.npy", "npy/x_train.npy", "pb"}

func fixture(name string) string { return filepath.Join("testdata", "arrays", name) }

func squares() data.Task {
	task := dense(graph.TargetClasses, 4, 2)
	task.Inputs[0] = spec("x", tensor.Float32, 2, 2)
	return task
}

func saveTensors(t *testing.T, tensors data.Batch) string {
	t.Helper()
	var out bytes.Buffer
	if err := safetensors.Write(&out, safetensors.File{Tensors: tensors}); err != nil {
		t.Fatal(err)
	}
	return writeFile(t, "data.safetensors", out.String())
}

func TestArrayFormats(t *testing.T) {
	for _, name := range arrayFixtures {
		t.Run(name, func(t *testing.T) {
			set := mustOpen(t, fixture(name), squares(), data.Options{}, nil)
			wantValues(t, set, "x", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
			wantValues(t, set, data.Target, 1, 0, 1)
			wantShape(t, set, "x", "float32[1 2 2]")
			wantShape(t, set, data.Target, "int64[1]")
			again := mustOpen(t, fixture(name), squares(), data.Options{Unlabelled: true}, set.Schema())
			wantValues(t, again, "x", 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)
		})
	}
	if label := mustOpen(t, fixture("foreign.npz"), squares(), data.Options{}, nil).Schema().Label(1); label != "öl" {
		t.Errorf("class 1 is %q", label)
	}
}

func TestEveryTruncatedArrayFileIsRefused(t *testing.T) {
	for _, name := range []string{"plain.safetensors", "compressed.npz", "matrix.npy", "pb/input_0.pb"} {
		content, err := os.ReadFile(fixture(name))
		if err != nil {
			t.Fatal(err)
		}
		for size := 0; size < len(content); size += 7 {
			_, err := open(t, writeFile(t, filepath.Base(name), string(content[:size])), squares(), data.Options{Unlabelled: true}, nil)
			wantFault(t, err, filepath.Base(name))
		}
	}
}

func TestAShapeIsCheckedBeforeAllocating(t *testing.T) {
	content, err := os.ReadFile(fixture("matrix.npy"))
	if err != nil {
		t.Fatal(err)
	}
	for shape, want := range map[string]string{"(3000000000, 5)": "cut short", "(99999999999999, 5)": "limit"} {
		huge := strings.Replace(string(content), "(3, 5), }"+strings.Repeat(" ", len(shape)-6), shape+", }", 1)
		_, err := open(t, writeFile(t, "huge.npy", huge), squares(), data.Options{}, nil)
		wantFault(t, err, want)
	}
}

func TestArraysThatDoNotFit(t *testing.T) {
	x, y := tensor.MustNew(make([]float32, 12), 2, 2, 3), tensor.Vector[int64](0, 1)
	task := dense(graph.TargetClasses, 6, 2)
	task.Inputs[0] = spec("pixels", tensor.Float32, 3, 2)
	for want, tensors := range map[string]data.Batch{
		`does not fit the model's input "pixels" float32[? 3 2]`: {"pixels": x, "target": y},
		"data.Options.Inputs":        {"picture": x, "target": y},
		"data.Options.Target":        {"pixels": x, "answer": y},
		"does not have 1 rows":       {"pixels": x, "target": tensor.Vector[int64](0)},
		"target[1]: the label 5 ":    {"pixels": tensor.MustNew(make([]float32, 12), 2, 6), "target": tensor.Vector[int64](0, 5)},
		"pixels[0]: the value is mi": {"pixels": tensor.MustNew(slices.Repeat([]float64{math.NaN()}, 12), 2, 6), "target": y},
	} {
		_, err := open(t, saveTensors(t, tensors), task, data.Options{}, nil)
		wantFault(t, err, want)
	}
}

func TestArrayOptions(t *testing.T) {
	task := dense(graph.TargetValues, 1, 1)
	task.Inputs = append(task.Inputs, tensor.Spec{Name: "rate", DType: tensor.Int64, Shape: []int{}})
	path := saveTensors(t, data.Batch{"a": tensor.Vector(1, math.NaN(), 3), "rate": tensor.Scalar[int32](16), "b": tensor.Vector[int8](4, 5, 6)})
	o := data.Options{Inputs: map[string][]string{"x": {"a"}}, Target: []string{"b"}, Missing: data.MissingSkip}
	set := mustOpen(t, path, task, o, nil)
	wantValues(t, set, data.Target, 4, 6)
	wantShape(t, set, data.Target, "float32[1 1]")
	wantValues(t, set, "rate", 16)
	o.Missing, o.Fill, o.Target = data.MissingFill, new(9.0), []string{"x"}
	wantValues(t, mustOpen(t, path, task, o, nil), data.Target, 1, 9, 3)
}

func TestAStateHasItsRowsOnAnotherAxis(t *testing.T) {
	task := dense(graph.TargetValues, 1, 1)
	task.Inputs = append(task.Inputs, tensor.Spec{Name: "state", DType: tensor.Float32, Shape: []int{2, tensor.Dynamic, 2}})
	state := tensor.MustNew([]float64{10, 11, 20, 21, 30, 31, -10, -11, -20, -21, -30, -31}, 2, 3, 2)
	set := mustOpen(t, saveTensors(t, data.Batch{"x": tensor.Vector(1.0, 2, 3), "state": state, "target": tensor.Vector(1.0, 2, 3)}), task, data.Options{}, nil)
	wantShape(t, set, "state", "float32[2 1 2]")
	wantValues(t, set, "state", 10, 11, 20, 21, -10, -11, -20, -21, 30, 31, -30, -31)
	if got := drain(t, set, data.Order{BatchSize: 3, Rank: 1, Ranks: 3}, "state"); !slices.Equal(got, []float32{20, 21, -20, -21}) {
		t.Errorf("the second rank got %v", got)
	}
}

func TestLargeArraysAreReadWhereTheyLie(t *testing.T) {
	const rows = 300_000
	values := make([]float32, rows)
	for i := range values {
		values[i] = float32(i)
	}
	path := saveTensors(t, data.Batch{"x": tensor.MustNew(values, rows, 1), "target": tensor.Vector(values...)})
	scratch := filepath.Join(t.TempDir(), "unused")
	set := mustOpen(t, path, dense(graph.TargetValues, 1, 1), data.Options{MemoryMB: 1, Scratch: scratch}, nil)
	order := data.Order{BatchSize: 1000, Shuffle: true}
	x := drain(t, set, order, "x")
	if _, err := os.Stat(scratch); !onDisk(set) || err == nil || !slices.Equal(x, drain(t, set, order, data.Target)) || !slices.Equal(slices.Sorted(slices.Values(x)), values) {
		t.Error("the rows were copied, lost or parted from their targets")
	}
}
