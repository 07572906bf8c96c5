package average

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Compare names the float tensors in which other differs from first. Any further difference but
// that of the metadata is an error, which speaks of other as "it".
func Compare(first, other *onnxpb.ModelProto) (differing []string, err error) {
	if err := compareBoundaries(first, other); err != nil {
		return nil, err
	}
	first, other = onnxfile.Clone(first), onnxfile.Clone(other)
	theirs := onnxfile.SlotsByName(other)
	for _, slot := range onnxfile.Slots(first) {
		match, ok := theirs[slot.Name]
		if !ok {
			return nil, fmt.Errorf("it lacks the tensor %q", slot.Name)
		}
		if got, want := specOf(match), specOf(slot); got.String() != want.String() {
			return nil, fmt.Errorf("it has the tensor %v in place of %v", got, want)
		}
		a, errA := onnxfile.Decode(slot.Tensor)
		b, errB := onnxfile.Decode(match.Tensor)
		if errA != nil || errB != nil {
			continue // Strings are compared with the graph.
		}
		if !bytes.Equal(a.Bytes(), b.Bytes()) {
			if !a.DType().IsFloat() {
				return nil, fmt.Errorf("it has other values in %q, which is not a float and so is never trained", slot.Name)
			}
			differing = append(differing, slot.Name)
		}
		slot.Set(tensor.Vector[float32]())
		match.Set(tensor.Vector[float32]())
	}
	return differing, compareGraphs(first, other)
}

func specOf(slot onnxfile.Slot) tensor.Spec {
	return tensor.Spec{Name: slot.Name, DType: tensor.DType(slot.Tensor.GetDataType()), Shape: onnxfile.Shape(slot.Tensor)}
}

func boundaries(model *onnxpb.ModelProto) []tensor.Spec {
	return slices.Concat(onnxfile.Inputs(model.GetGraph()), onnxfile.Outputs(model.GetGraph()))
}

func compareBoundaries(first, other *onnxpb.ModelProto) error {
	if got, want := fmt.Sprint(boundaries(other)), fmt.Sprint(boundaries(first)); got != want {
		return fmt.Errorf("its inputs and outputs are %s in place of %s", got, want)
	}
	for _, spec := range boundaries(first) {
		switch got, want := rewrite.IsScaled(other, spec.Name), rewrite.IsScaled(first, spec.Name); {
		case got && !want:
			return fmt.Errorf("it alone standardises %q", spec.Name)
		case want && !got:
			return fmt.Errorf("it alone does not standardise %q", spec.Name)
		}
	}
	return nil
}

func compareGraphs(first, other *onnxpb.ModelProto) error {
	ours, theirs := first.GetGraph().GetNode(), other.GetGraph().GetNode()
	for i, node := range theirs[:min(len(ours), len(theirs))] {
		if node.GetOpType() != ours[i].GetOpType() {
			return fmt.Errorf("its node %q is a %s in place of a %s", node.GetName(), node.GetOpType(), ours[i].GetOpType())
		} else if !proto.Equal(node, ours[i]) {
			return fmt.Errorf("its %s node %q has other names or attributes", node.GetOpType(), node.GetName())
		}
	}
	if len(ours) != len(theirs) {
		return fmt.Errorf("it has %d nodes in place of %d", len(theirs), len(ours))
	}
	essence := func(m *onnxpb.ModelProto) *onnxpb.ModelProto {
		return &onnxpb.ModelProto{OpsetImport: m.OpsetImport, Functions: m.Functions, Graph: &onnxpb.GraphProto{SparseInitializer: m.Graph.SparseInitializer}}
	}
	if !proto.Equal(essence(first), essence(other)) {
		return errors.New("it has other opsets, functions or sparse tensors")
	}
	return nil
}
