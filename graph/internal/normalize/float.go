package normalize

import (
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// narrowFloats makes float32 the only floating-point type.
func narrowFloats(g *ir.Graph) {
	narrowValues(g.Inputs)
	narrowValues(g.Roots())
	ir.Walk(g.Roots(), func(node *ir.Node) {
		narrowValues(node.Inputs)
		for _, body := range node.Bodies() {
			narrowValues(body.Inputs)
			narrowValues(body.Outputs)
		}
		if node.Domain != "" {
			return
		}
		for _, name := range onnxfile.TypeAttributes {
			if tensor.DType(node.Int(name, 0)).IsFloat() {
				node.With(name, int(tensor.Float32))
			}
		}
		if fill, ok := node.Attributes["value"].(*tensor.Tensor); ok {
			node.With("value", Narrow(fill))
		}
	})
}

func narrowValues(values []*ir.Value) {
	for _, v := range values {
		if v == nil {
			continue
		}
		if v.DType.IsFloat() {
			v.DType = tensor.Float32
		}
		if v.Const != nil {
			v.Const = Narrow(v.Const)
		}
		if element := v.Type.GetSequenceType().GetElemType().GetTensorType(); element != nil {
			v.Type = proto.CloneOf(v.Type)
			narrowElement(v.Type.GetSequenceType().GetElemType().GetTensorType())
		}
	}
}

func narrowElement(element *onnxpb.TypeProto_Tensor) {
	if tensor.DType(element.GetElemType()).IsFloat() {
		element.ElemType = new(int32(tensor.Float32))
	}
	element.Shape = nil
}

// Narrow returns a float tensor as float32, and any other as it is. A finite value stays finite,
// as masks are often made of the lowest float64.
func Narrow(t *tensor.Tensor) *tensor.Tensor {
	if !t.DType().IsFloat() || t.DType() == tensor.Float32 {
		return t
	}
	values := make([]float32, t.Len())
	for i := range values {
		value := t.At(i)
		if !math.IsInf(value, 0) {
			value = max(-math.MaxFloat32, min(value, math.MaxFloat32))
		}
		values[i] = float32(value)
	}
	return tensor.MustNew(values, t.Shape()...)
}

// foldNumberCast lets rules see the numbers that exporters write as casts, such as the bounds of ReLU6.
func foldNumberCast(node *ir.Node) {
	if op := node.Operator(); op != "Cast" && op != "CastLike" {
		return
	}
	if _, isNumber := node.In(0).ConstFloat(); isNumber && node.Out(0).DType == tensor.Float32 {
		node.Out(0).Become(node.In(0).Float())
	}
}
