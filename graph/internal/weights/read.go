// Package weights tells a model's parameters from its constants, and works out each one's fan-in.
//
// ONNX does not record the difference, so it is inferred from the exporter's marks, from how the
// graph uses each tensor, and last from names and values.
package weights

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/normalize"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// Read returns a model's graph in normal form, in which each stored tensor has its slot's name,
// and a ZipMap output is the tensor of scores that it is made from.
func Read(model *onnxpb.ModelProto) (*ir.Graph, error) {
	g, err := normalize.Read(withUniqueNames(model))
	if err != nil {
		return nil, err
	}
	for i, output := range g.Outputs {
		if zip := output.Value.From("ai.onnx.ml.ZipMap"); zip != nil && zip.In(0) != nil {
			g.Outputs[i].Value = zip.In(0)
		}
	}
	return g, nil
}

// withUniqueNames renames the tensors of subgraphs whose names are used elsewhere too.
func withUniqueNames(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	if !slices.ContainsFunc(onnxfile.Slots(model), func(slot onnxfile.Slot) bool { return slot.Name != slot.Local }) {
		return model
	}
	model = onnxfile.Clone(model)
	for _, slot := range onnxfile.Slots(model) {
		if slot.Name == slot.Local {
			continue
		}
		rewrite.Rename(slot.Graph, slot.Local, slot.Name)
		if slot.Node == nil {
			slot.Tensor.Name = &slot.Name
		}
		for _, info := range slices.Concat(slot.Graph.Input, slot.Graph.Output) {
			if info.GetName() == slot.Local {
				info.Name = &slot.Name
			}
		}
	}
	return model
}
