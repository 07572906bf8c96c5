package mpi

import (
	"errors"
	"testing"
)

func TestWithoutALauncherTheWorldIsOneRank(t *testing.T) {
	w, err := Init()
	if err != nil {
		t.Fatal(err)
	}
	values := []float32{1, 2}
	if err := errors.Join(w.Sum(t.Context(), values), w.Agree(map[string]string{"a": "b"}), w.Close(), w.Close()); err != nil {
		t.Fatal(err)
	}
	if w.Rank() != 0 || w.Size() != 1 || values[0] != 1 || values[1] != 2 {
		t.Errorf("rank %d of %d, values %v", w.Rank(), w.Size(), values)
	}
	if err := w.Sum(t.Context(), values); !errors.Is(err, errClosed) {
		t.Errorf("after Close: %v", err)
	}
}
