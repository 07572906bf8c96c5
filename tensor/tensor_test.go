package tensor_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func Example() {
	pixels := []float32{0, 1, 2, 3, 4, 5}
	batch, err := tensor.New(pixels, 2, 3)
	if err != nil {
		panic(err)
	}
	pixels[5] = 16 // the tensor sees this
	second, _ := batch.Slice(1, 2)
	fmt.Println(second, second.Float32s())
	// Output: float32[1 3] [3 4 16]
}

func TestBadShapesAreErrors(t *testing.T) {
	for want, shape := range map[string][]int{
		"needs 6 values of float32, got 4": {2, 3},
		"negative":                         {-2, -2},
		"too large":                        {1 << 30, 1 << 30, 16},
	} {
		if _, err := tensor.New(make([]float32, 4), shape...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("shape %v: got %v, want %q", shape, err, want)
		}
	}
	if _, err := tensor.Zeros(14, 1); err == nil {
		t.Error("complex numbers were accepted")
	}
	if _, err := tensor.Vector[int64](1, 2).Slice(1, 3); err == nil {
		t.Error("a slice past the end was accepted")
	}
	if _, err := tensor.Data[int32](tensor.Vector[int64](1)); err == nil {
		t.Error("int64 was read as int32")
	}
}

func TestMisalignedBytesAreCopied(t *testing.T) {
	buffer := tensor.Vector[int64](0, 0).Bytes()
	copy(buffer[1:], tensor.Scalar(2.5).Bytes())
	got, err := tensor.FromBytes(tensor.Float64, buffer[1:9])
	if err != nil || got.At(0) != 2.5 || &got.Bytes()[0] == &buffer[1] {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestConvertKeepsValues(t *testing.T) {
	for _, c := range []struct {
		from *tensor.Tensor
		to   tensor.DType
		want *tensor.Tensor
	}{
		{tensor.Vector[float32](1, -2, 65504), tensor.Float16, tensor.Vector[uint16](0x3c00, 0xc000, 0x7bff)},
		{tensor.Vector[float32](1, 1+1.0/256, 1+3.0/256), tensor.BFloat16, tensor.Vector[uint16](0x3f80, 0x3f80, 0x3f82)},
		{tensor.Vector[uint64](1<<62 + 1), tensor.Int64, tensor.Vector[int64](1<<62 + 1)},
		{tensor.Vector(-3.0, 7), tensor.Int8, tensor.Vector[int8](-3, 7)},
		{tensor.Vector(true, false), tensor.Float32, tensor.Vector[float32](1, 0)},
		{tensor.Vector[int32](1, 0), tensor.Bool, tensor.Vector(true, false)},
	} {
		got, err := c.from.Convert(c.to)
		if err != nil || !slices.Equal(got.Bytes(), c.want.Bytes()) {
			t.Errorf("%v to %v: got %v, %v", c.from, c.to, got, err)
		}
	}
}

func TestConvertRefusesWhatDoesNotFit(t *testing.T) {
	for value, to := range map[float64]tensor.DType{
		1.5: tensor.Int64, -1: tensor.Uint64, 256: tensor.Uint8, 2: tensor.Bool,
		1e6: tensor.Float16, 1e300: tensor.Float32, math.NaN(): tensor.Int32,
	} {
		if _, err := tensor.Scalar(value).Convert(to); err == nil {
			t.Errorf("%v was converted to %v", value, to)
		}
	}
}

func TestSpec(t *testing.T) {
	spec := tensor.Spec{Name: "x", DType: tensor.Float32, Shape: []int{tensor.Dynamic, 2}, DimNames: []string{"batch", ""}}
	if got, want := spec.String(), `"x" float32[batch 2]`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if !spec.Accepts(tensor.MustNew(make([]float32, 6), 3, 2)) {
		t.Error("a batch of 3 was refused")
	}
	for _, wrong := range []*tensor.Tensor{
		nil, tensor.Vector[float32](1, 2), tensor.MustNew(make([]float32, 6), 2, 3), tensor.MustNew(make([]int64, 2), 1, 2),
	} {
		if spec.Accepts(wrong) {
			t.Errorf("%v was accepted", wrong)
		}
	}
}
