package rewrite

import (
	"bytes"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// SeparateStatistics gives each BatchNorm layer its own mean and variance. Exporters merge equal
// tensors, so a fresh layer's variance is often the same tensor as its scale, and training one would
// change the other. A model without such a merge is returned as it is.
func SeparateStatistics(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	if !slices.ContainsFunc(model.GetGraph().GetNode(), isNorm) {
		return model
	}
	e := edit(model)
	x, slots := newIndex(e.graph), onnxfile.SlotsByName(e.model)
	left := map[string]int{} // the uses of each tensor that have not been given a copy
	changed, repeats := false, repeatedNorms(e.graph.Node)
	for _, node := range e.graph.Node {
		if !isNorm(node) {
			continue
		}
		for i, role := range []string{"running_mean", "running_var"} {
			name := node.Input[3+i]
			source := x.source(name)
			value, err := onnxfile.Decode(slots[source].Tensor)
			if _, counted := left[source]; !counted {
				left[source] = x.uses(source)
			}
			if err != nil || left[source] < 2 || !Uniform(value) {
				continue
			}
			left[source]--
			if repeats[node] != nil {
				continue
			}
			changed = true
			if name != source && len(x.readers[name]) == 1 && !slices.Contains(names(e.graph.Output), name) {
				x.producer[name].Output = nil // the exporter's Identity has kept the statistic's name
				onnxfile.AddInitializer(e.model, name, value)
			} else {
				node.Input[3+i] = e.initializer(node.Output[0]+"."+role, value)
			}
		}
	}
	if !changed {
		return model
	}
	for node, last := range repeats {
		copy(node.Input[3:], last.Input[3:])
	}
	e.remove(func(string) bool { return false }) // drops the nodes that are left without outputs
	return e.model
}

func isNorm(node *onnxpb.NodeProto) bool {
	return node.GetOpType() == "BatchNormalization" && len(node.Input) == 5 && len(node.Output) > 0
}

// repeatedNorms maps the earlier applications of each layer to its last. Nodes are one layer if they
// name the same four tensors. If two of the four are one, a merge may have made other layers alike.
func repeatedNorms(nodes []*onnxpb.NodeProto) map[*onnxpb.NodeProto]*onnxpb.NodeProto {
	repeats, lasts := map[*onnxpb.NodeProto]*onnxpb.NodeProto{}, map[[4]string]*onnxpb.NodeProto{}
	for _, node := range slices.Backward(nodes) {
		if !isNorm(node) || len(slices.Compact(slices.Sorted(slices.Values(node.Input[1:])))) < 4 {
			continue
		}
		if layer := [4]string(node.Input[1:]); lasts[layer] == nil {
			lasts[layer] = node
		} else {
			repeats[node] = lasts[layer]
		}
	}
	return repeats
}

// Uniform reports whether every element of a tensor is the same.
func Uniform(t *tensor.Tensor) bool {
	if t.DType() == tensor.String {
		text, _ := tensor.Data[string](t)
		return !slices.ContainsFunc(text, func(s string) bool { return s != text[0] })
	}
	data, size := t.Bytes(), t.DType().Size()
	return len(data) == 0 || bytes.Equal(data[size:], data[:len(data)-size])
}

// source returns the value that name is a copy of.
func (x index) source(name string) string {
	for x.producer[name].GetOpType() == "Identity" && len(x.producer[name].Input) == 1 {
		name = x.producer[name].Input[0]
	}
	return name
}

// uses counts the inputs that read a value or a copy of it.
func (x index) uses(name string) int {
	count := 0
	for _, node := range x.readers[name] {
		if node.GetOpType() == "Identity" && len(node.Output) == 1 {
			count += x.uses(node.Output[0])
		} else {
			count++
		}
	}
	return count
}
