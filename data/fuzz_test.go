package data

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// checkLoaded demands a fault of the user's data, or rows that the model could take.
func checkLoaded(t *testing.T, set *Set, task Task, err error) {
	defer set.Close()
	if err != nil {
		if !usererr.Is(err) {
			t.Fatalf("%v is not marked as bad input", err)
		}
		return
	}
	batch, err := set.Example(set.Len())
	if err != nil || !task.Inputs[0].Accepts(batch["x"]) {
		t.Fatalf("got %v (%v)", batch, err)
	}
	for _, value := range batch["x"].Float32s() {
		if math.IsNaN(float64(value)) {
			t.Fatal("a value is NaN")
		}
	}
	if _, err := ParseSchema(set.Schema().String()); err != nil {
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
		task := dense([]Kind{Classes, Binary, Values}[mode%3], -1, 2-min(int(mode%3), 1))
		o := Options{Missing: []string{MissingError, MissingSkip, MissingFill}[mode/3%3], Input: strings.NewReader(text)}
		if mode/9%2 == 0 {
			o.Target = []string{"label"}
		}
		set := &Set{}
		checkLoaded(t, set, task, set.loadTable(t.Context(), &source{data: section(text), options: o.tableOptions(nil)}, task, o))

		stream, err := OpenStream(t.Context(), Stdin, task, o, nil)
		if err == nil {
			defer stream.Close()
			for err == nil || IsBadRow(err) {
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
		data, err := os.ReadFile(fixture(name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data), filepath.Ext(name) == ".npz")
	}
	f.Fuzz(func(t *testing.T, data string, labelled bool) {
		arrays, err := array.Read("x.pb", section(data)) // any other format is known by its content
		if err == nil {
			set := &Set{}
			checkLoaded(t, set, squares(), set.loadArrays(t.Context(), arrays, squares(), Options{Unlabelled: !labelled}))
		}
	})
}
