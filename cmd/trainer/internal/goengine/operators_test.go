package goengine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// nodeCase is a model of one node, whose first operand is the input "x" and the rest are weights.
type nodeCase struct {
	operator   string
	opset      int
	operands   []*tensor.Tensor
	attributes map[string]any
}

func encodeAttribute(name string, setting any) *onnxpb.AttributeProto {
	a := &onnxpb.AttributeProto{Name: &name}
	switch setting := setting.(type) {
	case float64:
		a.Type, a.F = onnxpb.AttributeProto_FLOAT.Enum(), new(float32(setting))
	case int:
		a.Type, a.I = onnxpb.AttributeProto_INT.Enum(), new(int64(setting))
	case string:
		a.Type, a.S = onnxpb.AttributeProto_STRING.Enum(), []byte(setting)
	case []int:
		a.Type, a.Ints = onnxpb.AttributeProto_INTS.Enum(), int64s(setting)
	}
	return a
}

func int64s(values []int) (wide []int64) {
	for _, value := range values {
		wide = append(wide, int64(value))
	}
	return wide
}

func (c nodeCase) encode() []byte {
	domain, operator, custom := strings.Cut(c.operator, ":")
	if !custom {
		domain, operator = "", domain
	}
	node := &onnxpb.NodeProto{Output: []string{"y"}, OpType: &operator, Domain: &domain}
	for name, setting := range c.attributes {
		node.Attribute = append(node.Attribute, encodeAttribute(name, setting))
	}
	body := &onnxpb.GraphProto{Node: []*onnxpb.NodeProto{node}, Output: []*onnxpb.ValueInfoProto{{Name: new("y")}}}
	for i, operand := range c.operands {
		name := fmt.Sprint("w", i)
		switch operand {
		case c.operands[0]:
			name = "x"
		case nil:
			name = ""
		default:
			body.Initializer = append(body.Initializer, &onnxpb.TensorProto{
				Name: &name, DataType: new(int32(operand.DType())), Dims: int64s(operand.Shape()), RawData: operand.Bytes(),
			})
		}
		node.Input = append(node.Input, name)
	}
	element := &onnxpb.TypeProto_Tensor{ElemType: new(int32(tensor.Float32))}
	if len(c.operands) > 0 {
		element.ElemType = new(int32(c.operands[0].DType()))
	}
	body.Input = []*onnxpb.ValueInfoProto{{Name: new("x"), Type: &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{TensorType: element}}}}
	encoded, _ := proto.Marshal(&onnxpb.ModelProto{ // ONNX has no required fields
		IrVersion: new(int64(8)), Graph: body, OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(c.opset))}},
	})
	return encoded
}

func (c nodeCase) predict() error {
	model, err := graph.Parse(c.encode())
	if err != nil {
		return err
	}
	engine, err := Load(model)
	if err != nil {
		return err
	}
	_, err = engine.Predict(context.Background(), map[string]*tensor.Tensor{"x": c.operands[0]})
	return err
}

var source = rand.New(rand.NewPCG(1, 2))

func noise(shape ...int) *tensor.Tensor {
	data := make([]float32, tensor.Elements(shape))
	for i := range data {
		data[i] = float32(2 * source.NormFloat64())
	}
	return tensor.MustNew(data, shape...)
}

func positive(shape ...int) *tensor.Tensor {
	t := noise(shape...)
	for i, x := range t.Float32s() {
		t.Float32s()[i] = 0.1 + x*x
	}
	return t
}

func node(operator string, operands ...*tensor.Tensor) nodeCase {
	return nodeCase{operator, 20, operands, map[string]any{}}
}

func (c nodeCase) set(name string, setting any) nodeCase { c.attributes[name] = setting; return c }
func (c nodeCase) at(opset int) nodeCase                 { c.opset = opset; return c }

func validCases() []nodeCase {
	ints, twice := tensor.Vector[int64], noise(2, 3)
	cases := []nodeCase{
		node("Gemm", noise(1, 3), noise(3, 4), noise(4)), node("Gemm", noise(2, 3), noise(4, 3)).set("transB", 1),
		node("Gemm", noise(3, 3), noise(3, 3), noise(3, 1)).set("transA", 1).set("alpha", 0.5).set("beta", 2.0),
		node("Gemm", noise(2, 1), noise(1, 1), noise(1)), node("Gemm", noise(0, 3), noise(3, 2)),
		node("MatMul", noise(2, 5, 3), noise(3, 4)), node("MatMul", noise(3), noise(3, 4)), node("MatMul", noise(2, 3), noise(3)),
		node("Max", twice, noise(3), noise()), node("Min", twice, noise(2, 1)), node("ReduceSum", twice, ints(0)),
		node("Equal", twice, twice), node("Less", twice, noise(3)), node("Greater", twice, noise()),
		node("Not", tensor.Vector(true, false)), node("Where", tensor.Vector(true, false, true), noise(2, 1), noise(3)),
		node("Mul", twice, twice), node("Pow", positive(2, 3), noise()),
		node("BatchNormalization", noise(3, 3, 2), noise(3), noise(3), noise(3), positive(3)).set("epsilon", 0.1),
		node("LayerNormalization", noise(2, 3, 4), noise(4), noise(4)),
		node("LayerNormalization", noise(2, 3, 4), noise(3, 4)).set("axis", 1).set("epsilon", 0.5),
		node("ReduceMean", noise(2, 3, 4), ints(-1, 0)).set("keepdims", 0), node("ReduceMean", noise(2, 3)),
		node("ReduceMean", noise(2, 3)).set("axes", []int{1}).at(13), node("ReduceMean", noise(2, 3)).set("noop_with_empty_axes", 1),
		node("LeakyRelu", noise(9)).set("alpha", 0.3), node("Elu", noise(9)).set("alpha", 0.3), node("Gelu", noise(9)).set("approximate", "tanh"),
		node("Clip", noise(9), nil, tensor.Scalar[float32](0.5)), node("Clip", noise(9)).set("min", -0.5).set("max", 1.0).at(10),
		node("Dropout", noise(9), tensor.Scalar[float32](0.5), tensor.Scalar(false)),
		node("Constant").set("value_ints", []int{3, 4}), node("Constant").set("value_float", 0.5),
		node("Cast", noise(9)).set("to", 7), node("Cast", noise(9)).set("to", 11),
		node("Shape", noise(2, 3, 4)), node("Shape", noise(2, 3, 4)).set("start", 1).set("end", -1),
		node("Reshape", noise(2, 3, 4), ints(0, -1, 2)), node("Reshape", noise(2, 3), ints(-1)),
		node("Flatten", noise(2, 3, 4)), node("Flatten", noise(2, 3, 4)).set("axis", -1), node("Flatten", noise(2, 3)).set("axis", 2),
		node("Squeeze", noise(1, 3, 1)), node("Squeeze", noise(1, 3, 1), ints(-1)), node("Unsqueeze", noise(2, 3), ints(-1, 0)),
		node("Unsqueeze", noise(2)).set("axes", []int{1}).at(11),
		node("Transpose", noise(2, 3, 4)), node("Transpose", noise(2, 3, 4)).set("perm", []int{1, 2, 0}),
		node("Concat", twice, noise(2, 1), twice).set("axis", -1), node("Concat", noise(1), noise(1)).set("axis", 0),
		node("Gather", noise(2, 3, 2), tensor.MustNew([]int64{-1, 0}, 1, 2)).set("axis", 1), node("Gather", noise(3), tensor.Scalar[int64](1)),
	}
	for _, name := range strings.Fields("Add Sub Mul Div PRelu") {
		cases = append(cases, node(name, noise(3, 3), noise(3)), node(name, noise(2, 3, 4), noise(3, 1)))
	}
	for _, name := range strings.Fields("Softmax LogSoftmax") {
		cases = append(cases, node(name, noise(2, 3, 4)), node(name, noise(2, 3, 4)).at(11), node(name, noise(3, 3)).set("axis", 0))
	}
	for _, name := range strings.Fields("Log Sqrt Reciprocal") {
		cases = append(cases, node(name, positive(9)))
	}
	for _, name := range strings.Fields("Abs Neg Exp Sin Cos Erf Tanh Relu Sigmoid Softplus HardSwish LeakyRelu Elu Selu HardSigmoid Gelu Identity") {
		cases = append(cases, node(name, noise(20)))
	}
	return cases
}

func TestEveryOperatorMatchesONNXRuntime(t *testing.T) {
	rt, tested := orttest.Runtime(t), map[string]bool{}
	for _, c := range validCases() {
		tested[c.operator] = true
		t.Run(c.operator, func(t *testing.T) {
			encoded := c.encode()
			if len(c.operands) == 0 {
				c.operands = append(c.operands, noise(1))
			}
			inputs := map[string]*tensor.Tensor{"x": c.operands[0]}
			want, err := rt.Run(t.Context(), encoded, inputs)
			check(t, err)
			model, err := graph.Parse(encoded)
			check(t, err)
			engine, err := Load(model)
			check(t, err)
			for range 2 { // the first run must leave the weights alone
				got, err := engine.Predict(t.Context(), inputs)
				check(t, err)
				agree(t, got["y"], want["y"])
			}
		})
	}
	for name := range operators {
		if !tested[name] {
			t.Errorf("%s has no case", name)
		}
	}
}

func TestWhatIsLackingIsNamed(t *testing.T) {
	for want, c := range map[string]nodeCase{
		`lacks "Conv"`:               node("Conv", noise(1, 1, 3), noise(1, 1, 2)),
		`lacks "com.example.Relu"`:   node("com.example:Relu", noise(2)),
		`"Add" with the attribute "`: node("Add", noise(2, 3), noise(2)).set("axis", 0).set("broadcast", 1).at(6),
		"cannot read":                node("Add", noise(2), tensor.Vector[uint8](1, 2)),
		"do not broadcast":           node("Add", noise(2, 3), noise(2)),
		"do not multiply":            node("Gemm", noise(2, 3), noise(2, 3)),
		`"alpha" is int64`:           node("Elu", noise(2)).set("alpha", 1),
		"over the limit":             node("Add", noise(1<<15, 1), noise(1<<15)),
	} {
		if err := c.predict(); !errors.Is(err, ErrUnsupported) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestDamagedNodesNeverPanic(t *testing.T) {
	odd := []*tensor.Tensor{
		nil, noise(), noise(0), noise(1), noise(3), noise(2, 0), noise(3, 2), noise(1, 2, 3),
		tensor.Vector[int64](-1, -1), tensor.Vector[int64](7), tensor.Vector[int64](0, 0), tensor.Vector[int64](1<<62, 0, -1),
	}
	refused := 0
	for range 30 {
		for _, c := range validCases() {
			c.operands = append(slices.Clone(c.operands), noise(2))[:max(1, len(c.operands)+source.IntN(3)-1)]
			if i := source.IntN(len(c.operands)); i > 0 {
				c.operands[i] = odd[source.IntN(len(odd))]
			} else {
				c.operands[0] = odd[1+source.IntN(7)]
			}
			if names := operators[c.operator].attributes; len(names) > 0 && source.IntN(2) == 0 {
				c.set(names[source.IntN(len(names))], []any{-5, -1, 0, 2, 9, []int{0, 0}, []int{4}}[source.IntN(7)])
			}
			if err := c.predict(); err != nil {
				refused++
			}
		}
	}
	if refused < 500 {
		t.Errorf("only %d damaged nodes were refused", refused)
	}
}
