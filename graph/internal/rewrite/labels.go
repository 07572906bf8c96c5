package rewrite

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// followRanks adds the new labels to a node that turns a class's index into its label.
func (a *classAdder) followRanks(node *onnxpb.NodeProto) error {
	switch node.GetOpType() {
	case "Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze":
		a.ranks[node.Output[0]] = true
		return nil
	case "ArrayFeatureExtractor", "Gather":
		return a.extendTable(node.Input[0])
	case "LabelEncoder", "CategoryMapper":
		if keys := cmp.Or(onnxfile.Attribute(node, "keys_int64s"), onnxfile.Attribute(node, "cats_int64s")); keys != nil {
			for i := range a.labels {
				keys.Ints = append(slices.Clip(keys.Ints), int64(a.classes+i))
			}
			return a.extendAttribute(node, "values_strings", "cats_strings", "values_int64s")
		}
	}
	return fmt.Errorf("%s reads the best class, and may depend on their number", describeNode(node))
}

func (a *classAdder) extendTable(name string) error {
	slot, _, err := a.own(name)
	if err != nil {
		return err
	}
	dtype := tensor.DType(slot.Tensor.GetDataType())
	if dtype.IsFloat() || !slices.Equal(slot.Tensor.GetDims(), []int64{int64(a.classes)}) {
		return fmt.Errorf("the best class is looked up in %q, which is no list of labels", slot.Name)
	}
	if dtype == tensor.String {
		var words []string
		for _, word := range slot.Tensor.StringData {
			words = append(words, string(word))
		}
		a.replace(slot, tensor.Vector(append(words, a.labels...)...))
		return nil
	}
	numbers, err := integers(slot)
	if err == nil {
		numbers, err = a.extendNumbers(numbers)
	}
	if err != nil {
		return err
	}
	table, err := tensor.Vector(numbers...).Convert(dtype)
	if err == nil {
		a.replace(slot, table)
	}
	return err
}

// extendAttribute adds the labels to the first of these attributes that lists any.
func (a *classAdder) extendAttribute(node *onnxpb.NodeProto, names ...string) (err error) {
	for _, name := range names {
		switch list := onnxfile.Attribute(node, name); {
		case len(list.GetInts()) > 0:
			list.Ints, err = a.extendNumbers(list.Ints)
			return err
		case len(list.GetStrings()) > 0:
			for _, label := range a.labels {
				list.Strings = append(slices.Clip(list.Strings), []byte(label))
			}
			return nil
		}
	}
	return fmt.Errorf("%s holds its labels in a form that cannot be added to", describeNode(node))
}

// extendNumbers adds the labels to a list of integers. A list that only counts the classes has no
// need of names, and counts on.
func (a *classAdder) extendNumbers(numbers []int64) ([]int64, error) {
	counts := true
	for class, number := range numbers {
		counts = counts && number == int64(class)
	}
	numbers = slices.Clone(numbers)
	for _, label := range a.labels {
		number, err := strconv.ParseFloat(label, 64)
		if err != nil || number != float64(int64(number)) {
			if number = float64(len(numbers)); !counts {
				return nil, fmt.Errorf("its graph holds labels as whole numbers, and %q is none", label)
			}
		}
		numbers = append(numbers, int64(number))
	}
	return numbers, nil
}
