package rewrite

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Merge adds each adapter to its weight, and removes the nodes that [AddLoRA] made. That of a
// quantised weight stays as it is, since rounding the sum would lose most of what it has learned.
// The sums of float32 initializers are left to the changes, as together they are as large as the model.
func Merge(model *onnxpb.ModelProto, adapters []Adapter) (*onnxpb.ModelProto, onnxfile.Changes, error) {
	e := edit(model)
	x, slots := newIndex(e.graph), onnxfile.SlotsByName(e.model)
	added, changes := map[string]bool{}, onnxfile.Changes{}
	for _, adapter := range adapters {
		if _, ok := slots[adapter.A]; !ok {
			continue // a later cut dropped the layer
		}
		if !tensor.DType(slots[adapter.Weight].Tensor.GetDataType()).IsFloat() {
			continue
		}
		if err := adapter.merge(slots, changes); err != nil {
			return nil, nil, fmt.Errorf("merging the adapter of %q: %w", adapter.Weight, err)
		}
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
	merged, err := e.finish()
	return merged, changes, err
}

func (a Adapter) merge(slots map[string]onnxfile.Slot, changes onnxfile.Changes) error {
	var values [3]*tensor.Tensor
	for i, name := range []string{a.Weight, a.A, a.B} {
		var err error
		if values[i], err = onnxfile.Decode(slots[name].Tensor); err != nil {
			return err
		}
	}
	slot, weight, down, up := slots[a.Weight], values[0], values[1], values[2]
	if weight.Len() == 0 {
		return nil
	}
	if weight.DType() == tensor.Float32 && slot.Node == nil && slot.Graph == slots[a.A].Graph {
		slot.Set(weight) // as raw data
		changes[slot.Local] = func(data []byte) {
			sum, _ := tensor.FromBytes(tensor.Float32, data, len(data)/tensor.Float32.Size()) // the shape is the data's own
			a.addProduct(sum.Float32s(), down, up)
		}
		return nil
	}
	sum := slices.Clone(weight.Float32s())
	a.addProduct(sum, down, up)
	merged, err := tensor.MustNew(sum, weight.Shape()...).Convert(weight.DType())
	if err == nil {
		slot.Set(merged)
	}
	return err
}

// addProduct adds the scaled product of the factors to a weight's values. It sums in float64.
func (a Adapter) addProduct(sum []float32, down, up *tensor.Tensor) {
	left, right := rowsOf(down), rowsOf(up)
	if a.convolution {
		left, right = right, left
	} else if a.outputsFirst {
		left, right = transposed(right), transposed(left)
	}
	product := make([]float64, len(right[0]))
	for row, factors := range left {
		clear(product)
		for k, factor := range factors {
			floats.AddScaled(product, factor, right[k])
		}
		values := sum[row*len(product):][:len(product)]
		for column, term := range product {
			values[column] += float32(a.scale * term)
		}
	}
}

// rowsOf cuts a tensor along its first axis.
func rowsOf(t *tensor.Tensor) [][]float64 {
	values := make([]float64, t.Len())
	for i, value := range t.Float32s() {
		values[i] = float64(value)
	}
	return slices.Collect(slices.Chunk(values, t.Len()/t.Shape()[0]))
}

func transposed(rows [][]float64) [][]float64 {
	columns := make([][]float64, len(rows[0]))
	for _, row := range rows {
		for i, value := range row {
			columns[i] = append(columns[i], value)
		}
	}
	return columns
}
