package data_test

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// checkLoaded demands a fault of the user's data, or rows that the model could take.
func checkLoaded(t *testing.T, set *data.Set, task data.Task, err error) {
	if err != nil {
		if !usererr.Is(err) {
			t.Fatalf("%v is not marked as bad input", err)
		}
		return
	}
	defer set.Close()
	batch, err := set.Example(set.Len())
	if err != nil || !task.Inputs[0].Accepts(batch["x"]) {
		t.Fatalf("got %v (%v)", batch, err)
	}
	for _, value := range batch["x"].Float32s() {
		if math.IsNaN(float64(value)) {
			t.Fatal("a value is NaN")
		}
	}
	if _, err := data.ParseSchema(set.Schema().String()); err != nil {
		t.Fatal(err)
	}
}

func section(text string) *io.SectionReader {
	return io.NewSectionReader(strings.NewReader(text), 0, int64(len(text)))
}

func FuzzTable(f *testing.F) {
	for _, text := range savedForms {
		f.Add(text, uint8(0))
	}
	f.Add(pets, uint8(5))
	f.Add(cleanJSON, uint8(7))
	f.Fuzz(func(t *testing.T, text string, mode uint8) {
		task := dense([]graph.TargetKind{graph.TargetClasses, graph.TargetBinary, graph.TargetValues}[mode%3], -1, 2-min(int(mode%3), 1))
		o := data.Options{Missing: []string{data.MissingError, data.MissingSkip, data.MissingFill}[mode/3%3]}
		if mode/9%2 == 0 {
			o.Target = []string{"label"}
		}
		set, err := data.Load(t.Context(), table.Section("table", section(text), table.Options{}), task, nil, o)
		checkLoaded(t, set, task, err)

		stream, err := data.OpenStream(t.Context(), pipe(text), task, nil, o)
		if err == nil {
			defer stream.Close()
			for err == nil || data.IsBadRow(err) {
				_, err = stream.Next()
			}
		}
		if !errors.Is(err, io.EOF) && !usererr.Is(err) {
			t.Fatalf("%v is not marked as bad input", err)
		}
	})
}

func FuzzArray(f *testing.F) {
	for _, name := range append(arrayFixtures[:len(arrayFixtures)-1:len(arrayFixtures)-1], "pb/input_0.pb", "pb/output_0.pb") {
		content, err := os.ReadFile(fixture(name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(content), filepath.Ext(name) == ".npz")
	}
	f.Fuzz(func(t *testing.T, content string, labelled bool) {
		source := array.Section("x.pb", section(content)) // any other format is known by its content
		set, err := data.Load(t.Context(), source, squares(), nil, data.Options{Unlabelled: !labelled})
		checkLoaded(t, set, squares(), err)
	})
}
