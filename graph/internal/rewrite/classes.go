package rewrite

import (
	"errors"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/labels"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/grow"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ClassWeight is a graph.ClassWeight.
type ClassWeight struct {
	Name string
	Axis int
}

// keepsClasses lists the operators that pass on a score for each class, however many there are.
var keepsClasses = []string{
	"Softmax", "LogSoftmax", "Identity", "Cast", "Dropout", "Relu", "Sigmoid", "Exp", "Log",
	"Squeeze", "Flatten", "Transpose", "GlobalAveragePool", "Normalizer",
}

// classAdder follows the scores from a last layer to the outputs, and lengthens all that counts classes.
type classAdder struct {
	*editor
	index
	slots  map[string]onnxfile.Slot
	labels []string
	// classes is the number that the model has so far, and grown lists the weights that are done.
	classes int
	grown   []ClassWeight
	// scores marks the values that have an entry for each class, and ranks those that hold a class's index.
	scores, ranks map[string]bool
}

// AddClasses gives an output one more class for each label, and returns the weights that have grown.
func AddClasses(model *onnxpb.ModelProto, output string, added []string) (*onnxpb.ModelProto, []ClassWeight, error) {
	e := edit(model)
	a := &classAdder{
		editor: e, index: newIndex(e.graph), slots: onnxfile.SlotsByName(e.model), labels: added,
		scores: map[string]bool{}, ranks: map[string]bool{},
	}
	layer, err := a.lastLayer(output)
	if err == nil {
		err = a.growLayer(layer)
	}
	if err != nil {
		return nil, nil, err
	}
	nodes, _ := onnxfile.Sorted(e.graph.Node) // the model was checked for cycles when it was read
	for _, node := range nodes {
		if err := a.follow(node); err != nil {
			return nil, nil, err
		}
	}
	a.redeclare()
	for _, entry := range e.model.MetadataProps {
		entry.Value = new(labels.Extend(entry.GetKey(), entry.GetValue(), a.classes, added))
	}
	return e.model, a.grown, nil
}

func (a *classAdder) lastLayer(output string) (*onnxpb.NodeProto, error) {
	var inputs []string
	for _, input := range onnxfile.Inputs(a.graph) {
		inputs = append(inputs, input.Name)
	}
	data := a.downstream(inputs...)
	for node := a.producer[output]; node != nil; {
		read := slices.DeleteFunc(slices.Clone(node.Input), func(name string) bool { return !data[name] })
		switch op := node.GetOpType(); {
		case len(read) == 1 && read[0] == node.Input[0] && slices.Contains([]string{"Gemm", "MatMul", "Conv"}, op):
			return node, nil
		case len(read) == 1 && slices.Contains(slices.Concat(keepsClasses, []string{"Add", "Mul", "Div", "Reshape", "ZipMap"}), op):
			node = a.producer[read[0]]
		default:
			return nil, fmt.Errorf("its output %q comes from %s, and not from one linear layer with a weight for each class", output, describeNode(node))
		}
	}
	return nil, fmt.Errorf("no layer computes its output %q", output)
}

func describeNode(node *onnxpb.NodeProto) string {
	return fmt.Sprintf("the %s that computes %q", node.GetOpType(), node.Output[0])
}

func (a *classAdder) growLayer(layer *onnxpb.NodeProto) error {
	slot, transposed, err := a.own(layer.Input[1])
	if err != nil {
		return err
	}
	shape, axis := onnxfile.Shape(slot.Tensor), 1
	switch isConv := layer.GetOpType() == "Conv"; {
	case isConv && (transposed || len(shape) < 3 || onnxfile.Attribute(layer, "group").GetI() > 1), !isConv && len(shape) != 2:
		return fmt.Errorf("the weight %q of %s is not one filter or column for each class", slot.Name, describeNode(layer))
	case isConv || transposed != (onnxfile.Attribute(layer, "transB").GetI() != 0):
		axis = 0
	}
	if a.classes, a.scores[layer.Output[0]] = shape[axis], true; a.classes < 2 {
		return errors.New("its last layer has one score, and not one for each class")
	}
	if err := a.growWeight(slot, axis); err != nil || len(layer.Input) < 3 || layer.Input[2] == "" {
		return err
	}
	return a.growBias(layer.Input[2])
}

// own returns the stored tensor that a value is, if nothing else reads it.
func (a *classAdder) own(name string) (slot onnxfile.Slot, transposed bool, err error) {
	for {
		node := a.producer[name]
		if len(a.readers[name]) > 1 {
			return slot, false, fmt.Errorf("its last layer shares %q with another part of the graph", name)
		}
		if slot, stored := a.slots[name]; stored {
			return slot, transposed, nil
		}
		if !slices.Contains([]string{"Transpose", "Identity", "Cast"}, node.GetOpType()) {
			return slot, false, fmt.Errorf("%q is computed, and not stored as it is used", name)
		}
		a.scores[name] = true
		name, transposed = node.Input[0], transposed != (node.GetOpType() == "Transpose")
	}
}

func (a *classAdder) growWeight(slot onnxfile.Slot, axis int) error {
	value, err := onnxfile.Decode(slot.Tensor)
	if err == nil && !value.DType().IsFloat() {
		err = fmt.Errorf("the weight %q holds %v, and not floats", slot.Name, value.DType())
	}
	if err == nil {
		value, err = grow.ByMean(value, axis, len(a.labels))
	}
	if err == nil {
		a.replace(slot, value)
		a.grown = append(a.grown, ClassWeight{slot.Name, axis})
	}
	return err
}

// replace sets a stored tensor, and the shape that is declared for it.
func (a *classAdder) replace(slot onnxfile.Slot, value *tensor.Tensor) {
	slot.Set(value)
	for _, info := range slices.Concat(a.graph.Input, a.graph.ValueInfo) {
		if info.GetName() == slot.Local {
			info.Type = onnxfile.Declare(tensor.Spec{DType: value.DType(), Shape: value.Shape()}).Type
		}
	}
}

func (a *classAdder) isScalar(name string) bool {
	slot, stored := a.slots[name]
	return stored && !slices.ContainsFunc(slot.Tensor.GetDims(), func(dim int64) bool { return dim != 1 })
}

func (a *classAdder) growBias(name string) error {
	if a.isScalar(name) {
		return nil
	}
	slot, _, err := a.own(name)
	if err != nil {
		return err
	}
	shape := onnxfile.Shape(slot.Tensor)
	if axis := slices.Index(shape, a.classes); axis >= 0 && slices.Max(slices.Concat(shape[:axis], shape[axis+1:], []int{1})) == 1 {
		return a.growWeight(slot, axis)
	}
	return fmt.Errorf("the bias %q has the shape %v, and not one value for each class", slot.Name, shape)
}

// follow adapts a node that reads the scores or a class's index, and marks its outputs.
func (a *classAdder) follow(node *onnxpb.NodeProto) (err error) {
	op, reads := node.GetOpType(), onnxfile.Reads(node)
	if slices.ContainsFunc(reads, func(name string) bool { return a.ranks[name] }) {
		return a.followRanks(node)
	}
	if !slices.ContainsFunc(reads, func(name string) bool { return a.scores[name] }) || a.scores[node.Output[0]] {
		return nil
	}
	other := node.Input[len(node.Input)-1]
	if a.scores[other] {
		other = node.Input[0]
	}
	switch {
	case op == "ArgMax", op == "TopK":
		a.ranks[node.Output[len(node.Output)-1]] = true
		return nil
	case op == "ReduceMax":
		return nil
	case op == "ZipMap":
		return a.extendAttribute(node, "classlabels_strings", "classlabels_int64s")
	case op == "Add":
		err = a.growBias(other)
	case op == "Reshape":
		err = a.growShape(other)
	case (op == "Mul" || op == "Div") && a.isScalar(other), slices.Contains(keepsClasses, op):
	default:
		return fmt.Errorf("%s reads the scores, and may depend on their number", describeNode(node))
	}
	a.scores[node.Output[0]] = true
	return err
}

func (a *classAdder) growShape(name string) error {
	slot, _, err := a.own(name)
	if err != nil {
		return err
	}
	shape, err := integers(slot)
	for axis := len(shape) - 1; axis > 0; axis-- {
		if shape[axis] == int64(a.classes) {
			shape[axis] += int64(len(a.labels))
			a.replace(slot, tensor.Vector(shape...))
			break
		}
	}
	return err
}

// integers returns a copy of a stored tensor's values.
func integers(slot onnxfile.Slot) ([]int64, error) {
	value, err := onnxfile.Decode(slot.Tensor)
	if err == nil {
		value, err = value.Convert(tensor.Int64)
	}
	if err != nil {
		return nil, err
	}
	return tensor.Data[int64](value.Clone())
}

// redeclare corrects the shapes of the outputs, and leaves those of inner values to the runtime.
func (a *classAdder) redeclare() {
	a.graph.ValueInfo = slices.DeleteFunc(a.graph.ValueInfo, func(info *onnxpb.ValueInfoProto) bool { return a.scores[info.GetName()] })
	for _, output := range a.graph.Output {
		for _, dim := range slices.Backward(output.GetType().GetTensorType().GetShape().GetDim()) {
			if a.scores[output.GetName()] && dim.GetDimValue() == int64(a.classes) {
				dim.Value = &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(a.classes + len(a.labels))}
				break
			}
		}
	}
}
