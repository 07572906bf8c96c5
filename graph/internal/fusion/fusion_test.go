package fusion_test

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph/internal/fusion"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var op = ir.Op

// sketch collects the inputs of a small model.
type sketch struct {
	random *rand.Rand
	inputs []*ir.Value
	data   map[string]*tensor.Tensor
}

func newSketch() *sketch {
	return &sketch{random: rand.New(rand.NewPCG(1, 2)), data: map[string]*tensor.Tensor{}}
}

func (s *sketch) weight(shape ...int) *ir.Value {
	values, _ := tensor.Zeros(tensor.Float32, shape...)
	for i := range values.Float32s() {
		values.Float32s()[i] = float32(s.random.NormFloat64())
	}
	return ir.Const(values)
}

func (s *sketch) input(shape ...int) *ir.Value {
	v := ir.Input("x"+string(rune('a'+len(s.inputs))), tensor.Float32, shape)
	s.inputs, s.data[v.Name] = append(s.inputs, v), s.weight(shape...).Const
	return v
}

// length returns a number that the runtime cannot know before the run.
func (s *sketch) length(size int) *ir.Value {
	v := s.input(size)
	v.Shape[0] = tensor.Dynamic
	return op("Size", v)
}

func (s *sketch) batchNorm(x *ir.Value, channels int) *ir.Value {
	return op("BatchNormalization", x, s.weight(channels), s.weight(channels), s.weight(channels), s.weight(channels).Exp())
}

// spelledNorm is LayerNorm as older opsets have it, but for the changes.
type spelledNorm struct {
	power, epsilon                *ir.Value
	epsilonFirst, dropAxis, isRMS bool
}

func (n spelledNorm) build(s *sketch) *ir.Value {
	x, terms := s.input(4, 4, 4), []*ir.Value{nil, ir.Float(0.5)}
	if !n.isRMS {
		x = x.Sub(x.Reduce("ReduceMean", !n.dropAxis, -1))
	}
	if n.power == nil {
		n.power = ir.Float(2)
	}
	if terms[0] = x.Pow(n.power).Reduce("ReduceMean", !n.dropAxis, -1); n.epsilon != nil {
		terms[1] = n.epsilon
	}
	if n.epsilonFirst {
		slices.Reverse(terms)
	}
	return x.Div(op("Add", terms...).Sqrt()).Mul(s.weight(4)).Add(s.weight(4))
}

func pad(x *ir.Value, amount int) *ir.Value {
	return op("Pad", x, ir.Ints(0, 0, amount, amount, 0, 0, amount, amount))
}

func pool(kind string, x *ir.Value) *ir.Value {
	return op(kind, x).With("kernel_shape", []int{3, 3}).With("strides", []int{2, 2}).With("pads", []int{0, 0, 0, 0})
}

type build = func(s *sketch) *ir.Value

// Unguarded, ONNX Runtime 1.31 computes another function for each of these, or fails.
var lookalikes = map[string]build{
	"zeros before a maximum": func(s *sketch) *ir.Value { return pool("MaxPool", pad(s.input(2, 3, 6, 6), 1)) },
	"zeros with the channels last": func(s *sketch) *ir.Value {
		padded := op("Pad", s.input(2, 3, 6, 6).Transpose(0, 2, 3, 1), ir.Ints(0, 1, 1, 0, 0, 1, 1, 0))
		return pool("MaxPool", padded.Transpose(0, 3, 1, 2))
	},
	"more zeros than a window": func(s *sketch) *ir.Value { return pool("AveragePool", pad(s.input(2, 3, 6, 6), 3)) },
	"a norm of a product's rows": func(s *sketch) *ir.Value {
		return s.batchNorm(s.input(4, 4).MatMul(s.weight(4, 4)).Transpose(1, 0), 4)
	},
	"a norm of a product's positions": func(s *sketch) *ir.Value {
		return s.batchNorm(s.input(8, 4).MatMul(s.weight(4, 4)).ReshapeTo(2, 4, 4), 4)
	},
	"a norm of a sum over two axes": func(s *sketch) *ir.Value {
		return op("LayerNormalization", s.input(2, 4, 4).Add(s.input(2, 4, 4)), s.weight(4), s.weight(4)).With("axis", 1)
	},
	"a norm of a sum with one scale": func(s *sketch) *ir.Value {
		return op("LayerNormalization", s.input(2, 4, 4).Add(s.input(2, 4, 4)), s.weight(1), s.weight(1))
	},
	"epsilon first":              spelledNorm{epsilonFirst: true}.build,
	"fourth power":               spelledNorm{power: ir.Float(4)}.build,
	"an epsilon for each column": spelledNorm{epsilon: ir.Floats(1, 2, 3, 4)}.build,
	"the same in RMSNorm":        spelledNorm{epsilon: ir.Floats(1, 2, 3, 4), isRMS: true}.build,
	"means without their axis":   spelledNorm{dropAxis: true}.build,
	"a transpose times a vector": func(s *sketch) *ir.Value { return s.input(2, 4, 4).Transpose(0, 2, 1).MatMul(s.weight(4)) },
	"a transpose times shares": func(s *sketch) *ir.Value {
		return s.input(2, 4, 4).Transpose(0, 2, 1).MatMul(op("Softmax", s.weight(4)))
	},
	"indices from the end": func(s *sketch) *ir.Value {
		return s.input(9).Gather(0, op("Range", s.length(2).Neg(), ir.Int(0), ir.Int(1)))
	},
	"indices backwards": func(s *sketch) *ir.Value {
		return s.input(9).Gather(0, op("Range", s.length(8), ir.Int(-1), ir.Int(-1)))
	},
}

func (s *sketch) model(t *testing.T, outputs ...*ir.Value) *onnxpb.ModelProto {
	for i, y := range outputs {
		outputs[i] = y.Neg() // most fusions leave a model's last node alone
	}
	model, err := gradcheck.Model(0, s.inputs, outputs)
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func encode(t *testing.T, model *onnxpb.ModelProto) []byte {
	encoded, err := proto.Marshal(model)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

// compare returns the differences, by output, between the unoptimised model and the guarded one in a stock session.
func (s *sketch) compare(t *testing.T, model *onnxpb.ModelProto) map[string]error {
	want, err := orttest.Runtime(t).Run(t.Context(), encode(t, model), s.data)
	if err != nil {
		t.Fatal(err)
	}
	fusion.Guard(model)
	got, differences := orttest.RunStock(t, encode(t, model), s.data), map[string]error{}
	for name := range want {
		if err := gradcheck.Close(got[name], want[name], 1e-4); err != nil {
			differences[name] = err
		}
	}
	return differences
}

func TestLookalikesKeepTheirMeaningInAStockSession(t *testing.T) {
	for name, build := range lookalikes {
		t.Run(name, func(t *testing.T) {
			s := newSketch()
			model := s.model(t, build(s))
			if differences := s.compare(t, model); len(differences) > 0 {
				t.Error(differences)
			}
			once := proto.CloneOf(model)
			if fusion.Guard(model); !proto.Equal(model, once) {
				t.Error("guarding again changed the model")
			}
		})
	}
}

func TestSoundPatternsStayFusable(t *testing.T) {
	s := newSketch()
	model := s.model(t,
		spelledNorm{}.build(s),
		spelledNorm{isRMS: true}.build(s),
		op("Conv", pad(s.input(2, 3, 6, 6), 1), s.weight(2, 3, 3, 3)),
		pool("AveragePool", pad(s.input(2, 3, 6, 6), 1)),
		s.batchNorm(s.input(8, 4).MatMul(s.weight(4, 4)), 4),
		op("LayerNormalization", s.input(2, 4, 4).Add(s.input(2, 4, 4)), s.weight(4), s.weight(4)),
		s.input(2, 4, 4).Transpose(0, 2, 1).MatMul(s.weight(4, 4)),
		s.input(9).Gather(0, op("Range", ir.Int(0), s.length(2), ir.Int(1))),
	)
	nodes := len(model.Graph.Node)
	if differences := s.compare(t, model); len(differences) > 0 || len(model.Graph.Node) != nodes {
		t.Errorf("%d nodes became %d, and the outputs differ by %v", nodes, len(model.Graph.Node), differences)
	}
}

// layers take and return images of 16 channels, which the runtime puts in a layout of its own.
var layers = map[string]func(s *sketch, x *ir.Value) *ir.Value{
	"pad":        func(_ *sketch, x *ir.Value) *ir.Value { return pad(x, 1) },
	"wide pad":   func(_ *sketch, x *ir.Value) *ir.Value { return pad(x, 3) },
	"reflect":    func(_ *sketch, x *ir.Value) *ir.Value { return pad(x, 1).With("mode", "reflect") },
	"conv":       func(s *sketch, x *ir.Value) *ir.Value { return op("Conv", x, s.weight(16, 16, 2, 2), s.weight(16)) },
	"depthwise":  func(s *sketch, x *ir.Value) *ir.Value { return op("Conv", x, s.weight(16, 1, 3, 3)).With("group", 16) },
	"max":        func(_ *sketch, x *ir.Value) *ir.Value { return pool("MaxPool", x) },
	"max, ceil":  func(_ *sketch, x *ir.Value) *ir.Value { return pool("MaxPool", x).With("ceil_mode", 1) },
	"mean":       func(_ *sketch, x *ir.Value) *ir.Value { return pool("AveragePool", x) },
	"mean, ceil": func(_ *sketch, x *ir.Value) *ir.Value { return pool("AveragePool", x).With("ceil_mode", 1) },
	"mean, pads": func(_ *sketch, x *ir.Value) *ir.Value { return pool("AveragePool", x).With("pads", []int{1, 0, 1, 2}) },
	"batch norm": func(s *sketch, x *ir.Value) *ir.Value { return s.batchNorm(x, 16) },
	"relu":       func(_ *sketch, x *ir.Value) *ir.Value { return op("Relu", x) },
	"clip":       func(_ *sketch, x *ir.Value) *ir.Value { return op("Clip", x, ir.Float(-0.5), ir.Float(1)) },
	"silu":       func(_ *sketch, x *ir.Value) *ir.Value { return x.Mul(x.Sigmoid()) },
	"shift":      func(s *sketch, x *ir.Value) *ir.Value { return x.Add(s.weight(16, 1, 1)) },
	"scale":      func(s *sketch, x *ir.Value) *ir.Value { return x.Mul(s.weight(16, 1, 1)) },
	"scale rows": func(s *sketch, x *ir.Value) *ir.Value { return x.Mul(s.weight(2, 1, 1, 1)) },
	"transpose":  func(_ *sketch, x *ir.Value) *ir.Value { return op("Transpose", x).With("perm", []int{0, 1, 3, 2}) },
	"softmax":    func(_ *sketch, x *ir.Value) *ir.Value { return op("Softmax", x).With("axis", 2) },
	"enlarge":    func(_ *sketch, x *ir.Value) *ir.Value { return op("Resize", x, nil, ir.Floats(1, 1, 2, 1)) },
	"interpolate": func(_ *sketch, x *ir.Value) *ir.Value {
		return op("Resize", x, nil, ir.Floats(1, 1, 1, 2)).With("mode", "linear")
	},
}

// A new version of the runtime shows here if it joins two layers wrongly.
func TestEveryPairOfLayersKeepsItsMeaning(t *testing.T) {
	names := slices.Sorted(maps.Keys(layers))
	for _, first := range names {
		s := newSketch()
		var outputs []*ir.Value
		for _, second := range names {
			outputs = append(outputs, layers[second](s, layers[first](s, s.input(2, 16, 8, 8))))
		}
		model := s.model(t, outputs...)
		differences := s.compare(t, model)
		for i, output := range model.Graph.Output {
			if err := differences[output.GetName()]; err != nil {
				t.Errorf("%s, then %s: %v", first, names[i], err)
			}
		}
	}
}
