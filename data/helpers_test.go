package data_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func spec(name string, dtype tensor.DType, row ...int) tensor.Spec {
	return tensor.Spec{Name: name, DType: dtype, Shape: append([]int{tensor.Dynamic}, row...)}
}

func dense(kind graph.TargetKind, inputs, outputs int) data.Task {
	return data.Task{Kind: kind, Inputs: []tensor.Spec{spec("x", tensor.Float32, inputs)}, Output: spec("out", tensor.Float32, outputs)}
}

func target(names ...string) data.Options { return data.Options{Target: names} }

func writeFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t testing.TB, path string, task data.Task, o data.Options, schema *data.Schema) (*data.Set, error) {
	return data.Load(t.Context(), files.Source(path, table.Options{}), task, schema, o)
}

func mustOpen(t testing.TB, path string, task data.Task, o data.Options, schema *data.Schema) *data.Set {
	t.Helper()
	return mustLoad(t, files.Source(path, table.Options{}), task, schema, o)
}

func mustLoad(t testing.TB, source data.Source, task data.Task, schema *data.Schema, o data.Options) *data.Set {
	t.Helper()
	set, err := data.Load(t.Context(), source, task, schema, o)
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

func mustRead(t testing.TB, text string, task data.Task, o data.Options) *data.Set {
	t.Helper()
	return mustOpen(t, writeFile(t, "data.csv", text), task, o, nil)
}

// drain returns the values of one tensor over a whole pass.
func drain(t testing.TB, set *data.Set, order data.Order, name string) []float32 {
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

func wantValues(t testing.TB, set *data.Set, name string, want ...float32) {
	t.Helper()
	if got := drain(t, set, data.Order{BatchSize: 2}, name); !slices.Equal(got, want) {
		t.Errorf("%s = %v, want %v", name, got, want)
	}
}

func wantShape(t testing.TB, set *data.Set, name, want string) {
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

func wantNote(t testing.TB, set *data.Set, part string) {
	t.Helper()
	if notes := fmt.Sprint(set.Notes()); !strings.Contains(notes, part) {
		t.Errorf("the notes %q lack %q", notes, part)
	}
}

func guesses(set *data.Set) (texts []string) {
	for _, note := range set.Notes() {
		if note.Guess {
			texts = append(texts, note.Text)
		}
	}
	return texts
}

func onDisk(set *data.Set) bool { return strings.Contains(fmt.Sprint(set.Notes()), "read from disk") }
