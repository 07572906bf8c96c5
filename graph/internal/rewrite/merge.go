package rewrite

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Merge adds each adapter to its weight, and removes the nodes that [AddLoRA] made. That of a
// quantised weight stays as it is, since rounding the sum would lose most of what it has learned.
func Merge(model *onnxpb.ModelProto, adapters []Adapter) (*onnxpb.ModelProto, error) {
	e := edit(model)
	x, slots := newIndex(e.graph), onnxfile.SlotsByName(e.model)
	added := map[string]bool{}
	for _, adapter := range adapters {
		if _, ok := slots[adapter.A]; !ok {
			continue // a later cut dropped the layer
		}
		if !tensor.DType(slots[adapter.Weight].Tensor.GetDataType()).IsFloat() {
			continue
		}
		merged, err := adapter.merged(slots)
		if err != nil {
			return nil, fmt.Errorf("merging the adapter of %q: %w", adapter.Weight, err)
		}
		slots[adapter.Weight].Set(merged)
		for _, base := range adapter.bases {
			if node := x.producer[base]; node != nil {
				sum := x.readers[base][0]
				node.Output, sum.Output = sum.Output, nil
			}
		}
		for _, name := range adapter.added {
			added[name] = true
		}
	}
	e.remove(func(name string) bool { return added[name] })
	return e.finish()
}

func (a Adapter) merged(slots map[string]onnxfile.Slot) (*tensor.Tensor, error) {
	var values [3]*tensor.Tensor
	for i, name := range []string{a.Weight, a.A, a.B} {
		var err error
		if values[i], err = onnxfile.Decode(slots[name].Tensor); err != nil {
			return nil, err
		}
	}
	weight, left, right := values[0], values[1], values[2]
	if a.convolution {
		left, right = right, left
	}
	rows, rank := left.Shape()[0], left.Shape()[1]
	columns := right.Len() / rank
	rowStride, columnStride := columns, 1
	if a.outputsFirst && !a.convolution {
		rowStride, columnStride = 1, rows
	}

	sum, leftValues, rightValues := slices.Clone(weight.Float32s()), left.Float32s(), right.Float32s()
	for row := range rows {
		for column := range columns {
			product := 0.0
			for k := range rank {
				product += float64(leftValues[row*rank+k]) * float64(rightValues[k*columns+column])
			}
			sum[row*rowStride+column*columnStride] += float32(a.scale * product)
		}
	}
	return tensor.MustNew(sum, weight.Shape()...).Convert(weight.DType())
}
