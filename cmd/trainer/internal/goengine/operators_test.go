package goengine

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onnxtrain/onnxtrain/graph"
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

func (m message) number(field protowire.Number, n int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m message) text(field protowire.Number, s string) message { return m.with(field, message(s)) }

func encodeAttribute(name string, setting any) message {
	m := message{}.text(1, name)
	switch setting := setting.(type) {
	case float64:
		return protowire.AppendFixed32(protowire.AppendTag(m.number(20, 1), 2, protowire.Fixed32Type), math.Float32bits(float32(setting)))
	case int:
		return m.number(3, setting).number(20, 2)
	case string:
		return m.text(4, setting).number(20, 3)
	}
	for _, n := range setting.([]int) {
		m = m.number(8, n)
	}
	return m.number(20, 7)
}

func (c nodeCase) encode() []byte {
	domain, operator, custom := strings.Cut(c.operator, ":")
	if !custom {
		domain, operator = "", domain
	}
	node := message{}.text(2, "y").text(nodeOperator, operator).text(nodeDomain, domain)
	for name, setting := range c.attributes {
		node = node.with(nodeAttribute, encodeAttribute(name, setting))
	}
	var body message
	for i, operand := range c.operands {
		name := fmt.Sprint("w", i)
		switch operand {
		case c.operands[0]:
			name = "x"
		case nil:
			name = ""
		default:
			stored := message{}.text(8, name).number(tensorType, int(operand.DType())).with(9, operand.Bytes())
			for _, dim := range operand.Shape() {
				stored = stored.number(1, dim)
			}
			body = body.with(graphInitializer, stored)
		}
		node = node.text(1, name)
	}
	dtype := tensor.Float32
	if len(c.operands) > 0 {
		dtype = c.operands[0].DType()
	}
	typed := message{}.with(1, message{}.number(1, int(dtype)))
	body = body.with(graphNode, node).with(11, message{}.text(1, "x").with(2, typed)).with(graphOutput, message{}.text(1, "y"))
	return message{}.number(1, 8).with(modelGraph, body).with(modelOpset, message{}.number(opsetVersion, c.opset))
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
	data := make([]float32, product(shape))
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
