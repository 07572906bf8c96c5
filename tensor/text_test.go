package tensor_test

import (
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestStringsGoThroughEveryOperation(t *testing.T) {
	words := tensor.MustNew([]string{"a", "", "é\x00", "d", "e", "f"}, 3, 2)
	want := func(got *tensor.Tensor, err error) func(...string) {
		return func(want ...string) {
			t.Helper()
			if text, _ := tensor.Data[string](got); err != nil || !slices.Equal(text, want) {
				t.Errorf("got %q and %v, want %q", text, err, want)
			}
		}
	}
	want(words.Slice(1, 2))("é\x00", "d")
	want(words.Take(1, []int{1}))("", "d", "f")
	want(words.Clone().Reshape(6))("a", "", "é\x00", "d", "e", "f")
	want(tensor.FromBytes(tensor.String, words.Bytes(), 6))("a", "", "é\x00", "d", "e", "f")
	pair := tensor.Vector("x", "y")
	want(pair, tensor.Copy(pair, tensor.Vector("p", "q")))("p", "q")

	if _, err := tensor.FromBytes(tensor.String, words.Bytes()[:len(words.Bytes())-1], 6); err == nil {
		t.Error("a string that is cut short was accepted")
	}
	if _, err := words.Convert(tensor.Float32); err == nil {
		t.Error("strings became numbers")
	}
}
