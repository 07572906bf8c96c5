package rewrite

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// largeTensor is the number of elements from which an unchanged weight is worth a Cast to keep its 16 bits.
const largeTensor = 1 << 12

func isHalf[T ~int32 | ~int64](dtype T) bool {
	return int64(dtype) == int64(tensor.Float16) || int64(dtype) == int64(tensor.BFloat16)
}

// Widen makes a model of float16 or bfloat16 compute in float32, as training does. Its inputs and
// outputs keep their types, and so do the large initializers that are not changing.
func Widen(model *onnxpb.ModelProto, changing func(name string) bool) (*onnxpb.ModelProto, error) {
	if !hasHalves(model) {
		return model, nil
	}
	e := edit(model)
	x := newIndex(e.graph)
	kept := map[*onnxpb.TensorProto]bool{}
	var entering []string
	for _, t := range e.graph.Initializer {
		isOutput := slices.Contains(names(e.graph.Output), t.GetName())
		if isHalf(t.GetDataType()) && !changing(t.GetName()) && (isOutput || len(t.RawData)/2+len(t.Int32Data) >= largeTensor) {
			kept[t], entering = true, append(entering, t.GetName())
		}
	}
	for _, input := range onnxfile.Inputs(e.graph) {
		if isHalf(input.DType) {
			entering = append(entering, input.Name)
		}
	}
	leaving := slices.DeleteFunc(onnxfile.Outputs(e.graph), func(o tensor.Spec) bool { return !isHalf(o.DType) || x.producer[o.Name] == nil })
	boundary := slices.Clone(entering)
	for _, output := range leaving {
		boundary = append(boundary, output.Name)
	}
	if err := widenAll(e.model, kept, boundary); err != nil {
		return nil, err
	}
	for _, name := range entering {
		if slices.ContainsFunc(x.readers[name], func(reader *onnxpb.NodeProto) bool { return reader.GetOpType() != "Cast" }) {
			inner := e.fresh(name + "/float32")
			Rename(e.graph, name, inner)
			e.addAs(inner, "Cast", []string{name}, intAttribute("to", int64(tensor.Float32)))
		}
	}
	for _, output := range leaving {
		if last := x.producer[output.Name]; last.GetOpType() == "Cast" && len(x.readers[output.Name]) == 0 && onnxfile.Attribute(last, "to") != nil {
			onnxfile.Attribute(last, "to").I = new(int64(output.DType))
			continue
		}
		inner := e.fresh(output.Name + "/float32")
		Rename(e.graph, output.Name, inner)
		e.addAs(output.Name, "Cast", []string{inner}, intAttribute("to", int64(output.DType)))
	}
	return e.finish()
}

func hasHalves(model *onnxpb.ModelProto) bool {
	return slices.ContainsFunc(onnxfile.Tensors(model), func(t *onnxpb.TensorProto) bool { return isHalf(t.GetDataType()) }) ||
		slices.ContainsFunc(onnxfile.Inputs(model.GetGraph()), func(input tensor.Spec) bool { return isHalf(input.DType) }) ||
		len(halfAttributes(model)) > 0
}

func halfAttributes(model *onnxpb.ModelProto) []*onnxpb.AttributeProto {
	var found []*onnxpb.AttributeProto
	for _, nodes := range nodeLists(model) {
		for _, node := range *nodes {
			for _, a := range node.Attribute {
				if slices.Contains(onnxfile.TypeAttributes, a.GetName()) && isHalf(a.GetI()) {
					found = append(found, a)
				}
			}
		}
	}
	return found
}

// widenAll changes every 16-bit float type in place, but for the kept tensors and the main graph's
// values that boundary names.
func widenAll(model *onnxpb.ModelProto, kept map[*onnxpb.TensorProto]bool, boundary []string) error {
	for _, t := range onnxfile.Tensors(model) {
		if !isHalf(t.GetDataType()) || kept[t] {
			continue
		}
		value, err := onnxfile.Decode(t)
		if err != nil {
			return err
		}
		onnxfile.SetData(t, tensor.MustNew(value.Float32s(), value.Shape()...))
	}
	for _, a := range halfAttributes(model) {
		a.I = new(int64(tensor.Float32))
	}
	for _, graph := range graphsOf(model) {
		for _, info := range slices.Concat(graph.Input, graph.Output, graph.ValueInfo) {
			if graph != model.Graph || !slices.Contains(boundary, info.GetName()) {
				widenType(info.GetType())
			}
		}
	}
	for _, function := range model.GetFunctions() {
		for _, info := range function.GetValueInfo() {
			widenType(info.GetType())
		}
	}
	return nil
}

func widenType(declared *onnxpb.TypeProto) {
	if declared == nil {
		return
	}
	if element := declared.GetTensorType(); isHalf(element.GetElemType()) {
		element.ElemType = new(int32(tensor.Float32))
	}
	widenType(declared.GetSequenceType().GetElemType())
	widenType(declared.GetOptionalType().GetElemType())
}
