package data

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func spec(name string, dtype tensor.DType, row ...int) tensor.Spec {
	return tensor.Spec{Name: name, DType: dtype, Shape: append([]int{tensor.Dynamic}, row...)}
}

func dense(kind Kind, inputs, outputs int) Task {
	return Task{Kind: kind, Inputs: []tensor.Spec{spec("x", tensor.Float32, inputs)}, Output: spec("out", tensor.Float32, outputs)}
}

func target(names ...string) Options { return Options{Target: names} }

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustOpen(t testing.TB, path string, task Task, o Options, schema *Schema) *Set {
	t.Helper()
	set, err := Open(t.Context(), path, task, o, schema)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := set.Close(); err != nil {
			t.Error(err)
		}
	})
	return set
}

func mustRead(t testing.TB, text string, task Task, o Options) *Set {
	t.Helper()
	return mustOpen(t, writeFile(t, "data.csv", text), task, o, nil)
}

// drain returns the values of one tensor over a whole pass.
func drain(t testing.TB, set *Set, order Order, name string) []float32 {
	t.Helper()
	epoch := set.Epoch(order)
	defer epoch.Close()
	var values []float32
	for {
		batch, err := epoch.Next()
		if errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			t.Fatal(err)
		}
		if batch != nil {
			values = append(values, batch[name].Float32s()...)
		}
	}
}

func wantValues(t testing.TB, set *Set, name string, want ...float32) {
	t.Helper()
	if got := drain(t, set, Order{BatchSize: 2}, name); !slices.Equal(got, want) {
		t.Errorf("%s = %v, want %v", name, got, want)
	}
}

func wantShape(t testing.TB, set *Set, name, want string) {
	t.Helper()
	batch, err := set.Example(1)
	if err != nil || batch[name].String() != want {
		t.Errorf("%s is %v (%v), want %s", name, batch[name], err, want)
	}
}

func wantFault(t testing.TB, err error, parts ...string) {
	t.Helper()
	if !usererr.Is(err) {
		t.Fatalf("got %v, want a fault of the user's data", err)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

func wantNote(t testing.TB, set *Set, part string) {
	t.Helper()
	if notes := strings.Join(set.Notes(), "\n"); !strings.Contains(notes, part) {
		t.Errorf("the notes %q lack %q", notes, part)
	}
}
