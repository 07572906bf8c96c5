package graph_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestSelectByNamesAndGlobs(t *testing.T) {
	m := loadCase("two_input-legacy").model
	for _, c := range []struct{ train, freeze, want []string }{
		{[]string{"head.1.*"}, nil, []string{"head.1.weight", "head.1.bias"}},
		{[]string{"tower.?.bias", "mean"}, nil, []string{"mean", "tower.0.bias", "tower.2.bias"}},
		{nil, []string{"head.*", "*.weight", "log_scale"}, []string{"tower.0.bias", "tower.2.bias"}},
	} {
		if got := must(m.Select(c.train, c.freeze)); !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(c.want))) {
			t.Errorf("%q less %q gives %q", c.train, c.freeze, got)
		}
	}
	for want, patterns := range map[string][2][]string{
		`"towr.*" matches no weight; the model's parameters are log_scale`: {{"towr.*"}, nil},
		`"towr" matches no weight`:               {nil, {"towr"}},
		"cannot be trained (a running statistic": {{"head.1.running_var"}, nil},
		"matches no parameter":                   {{"*.running_*"}, nil},
		"leaves nothing to train":                {nil, {"*"}},
	} {
		_, err := m.Select(patterns[0], patterns[1])
		refused(t, err, graph.ErrInvalidInput, want)
	}
}

func TestConstantsAreNotParameters(t *testing.T) {
	positions, causal := filled(0, 4, 4), filled(0, 4, 4)
	for i := range 16 {
		angle := float64(i/4) / math.Pow(100, float64(i%4/2))
		positions.Float32s()[i] = float32(math.Sin(angle + math.Pi/2*float64(i%2)))
		if i%4 > i/4 {
			causal.Float32s()[i] = -1e9
		}
	}
	m := newSketch(18).input("x", dyn, 4, 3).weight("a", 3).weight("b", 3).weight("w", 3, 4).weight("c", 4).
		stored("d", positions).stored("e", causal).weight("f", 4, 4).number("g", 0.5).weight("h", 4).weight("i", 4, 1).weight("j", 1).weight("k", 4).
		nodes("x1 = Mul x a; x2 = Add x1 b; x3 = MatMul x2 w; x4 = Add x3 c; x5 = Add x4 d; x6 = Add x5 e; x7 = Add x6 f; x8 = Mul x7 g").
		nodes("above = Greater x8 h; x9 = Where above x8 x7; x10 = MatMul x9 i; y = Add x10 j").output("y").model()
	if got, want := must(m.Select(nil, nil)), []string{"w", "c", "f", "i", "j"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q: %v", got, want, m.Weights())
	}
}

func TestWeightsTrainHoweverTheyAreStored(t *testing.T) {
	plain := linear(dyn).output("z")
	w, bias, b := must(plain.model().Value("w")), must(plain.model().Value("b")), labelled(4)
	want := gradientOf(t, plain.model(), graph.CrossEntropy(), b)

	listed := linear(dyn).input("w", 3, 4).input("b", 4).output("z")
	listed.IrVersion = new(int64(3))
	typed := linear(dyn).output("z")
	typed.Graph.Initializer[0].RawData, typed.Graph.Initializer[0].FloatData = nil, w.Float32s()
	for name, s := range map[string]*sketch{
		"as inputs too": listed,
		"as numbers":    typed,
		"in Constant nodes": newSketch(18).input("x", dyn, 3).nodes("w = Constant", attributes{"value": w}).
			nodes("b = Constant", attributes{"value": bias}).nodes("z = Gemm x w b").output("z"),
	} {
		t.Run(name, func(t *testing.T) {
			m := s.model()
			sameResult(t, gradientOf(t, m, graph.CrossEntropy(), b), want)
			zeroed := must(m.WithValues(batch{"w": filled(0, 3, 4)}))
			near(t, "the export", stock(t, zeroed, batch{"x": noise(1, 3)})["z"].Float32s(), bias.Float32s())
		})
	}
}

// branching keeps a weight under one name in each branch of an If that takes the second.
func branching() *graph.Model {
	branch := func(w *tensor.Tensor) *sketch {
		return newSketch(18).stored("w", w).nodes("product = MatMul x w").output("product")
	}
	s := newSketch(18).input("x", dyn, 3).stored("condition", tensor.Scalar(false)).nodes("z = If condition", attributes{"then_branch": branch(filled(2, 3, 4))})
	s.Graph.Node[0].Attribute = append(s.Graph.Node[0].Attribute, attribute("else_branch", branch(noise(3, 4))))
	return s.output("z").model()
}

func TestWeightsInSubgraphsTrain(t *testing.T) {
	m, b := branching(), labelled(4)
	got := gradientOf(t, m, graph.CrossEntropy(), b)
	plain := newSketch(18).input("x", dyn, 3).stored("w", noise(3, 4)).nodes("z = MatMul x w").output("z").model()
	near(t, "the branch that is taken", got.gradients["w#2"], gradientOf(t, plain, graph.CrossEntropy(), b).gradients["w"])
	near(t, "the other", got.gradients["w"], make([]float32, 12))
	zeroed := must(m.WithValues(batch{"w#2": filled(0, 3, 4)}))
	near(t, "the export", stock(t, zeroed, batch{"x": noise(1, 3)})["z"].Float32s(), make([]float32, 4))
}

func TestFloat16WeightsTrainInFloat32(t *testing.T) {
	s := newSketch(18).typedInput("x", tensor.Float16, dyn, 3).stored("w", must(noise(3, 4).Convert(tensor.Float16))).nodes("z = MatMul x w").output("z")
	s.Graph.Output[0] = onnxfile.Declare(tensor.Spec{Name: "z", DType: tensor.Float16})
	half, b := s.model(), labelled(4)
	halves := batch{"x": must(b["x"].Convert(tensor.Float16)), graph.Target: b[graph.Target]}
	b["x"] = must(halves["x"].Convert(tensor.Float32))
	full := newSketch(18).input("x", dyn, 3).stored("w", must(must(half.Value("w")).Convert(tensor.Float32))).nodes("z = MatMul x w").output("z")
	for _, given := range []batch{b, halves} {
		sameResult(t, gradientOf(t, half, graph.CrossEntropy(), given), gradientOf(t, full.model(), graph.CrossEntropy(), b))
	}
	if got := must(must(half.WithValues(batch{"w": filled(0.5, 3, 4)})).Value("w")); got.DType() != tensor.Float16 || got.At(0) != 0.5 {
		t.Errorf("the export holds %v", got)
	}
}

// mergedNorm is a fresh BatchNorm whose statistics an exporter has merged with its scale and shift.
func mergedNorm() *graph.Model {
	return linear(dyn).stored("bn.weight", filled(1, 4)).stored("bn.bias", filled(0, 4)).
		nodes("bn.running_var = Identity bn.weight; y = BatchNormalization z bn.weight bn.bias bn.bias bn.running_var").output("y").model()
}

func TestStatisticsMergedWithWeightsComeApart(t *testing.T) {
	m, b := mergedNorm(), labelled(4)
	apart := linear(dyn).stored("bn.weight", filled(1, 4)).stored("bn.bias", filled(0, 4)).stored("mean", filled(0, 4)).stored("variance", filled(1, 4)).
		nodes("y = BatchNormalization z bn.weight bn.bias mean variance").output("y").model()
	for _, mode := range []graph.BatchNormMode{graph.BatchNormFrozen, graph.BatchNormTraining} {
		request := graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: b, BatchNorm: mode}
		sameResult(t, run(t, m, compile(t, m, request), b), run(t, apart, compile(t, apart, request), b))
	}
	trained, inputs := batch{"bn.weight": filled(3, 4), "bn.bias": filled(2, 4)}, batch{"x": b["x"]}
	near(t, "the export", stock(t, must(m.WithValues(trained)), inputs)["y"].Float32s(), stock(t, must(apart.WithValues(trained)), inputs)["y"].Float32s())
}

func TestUntrainableModelsSayWhy(t *testing.T) {
	for want, s := range map[string]*sketch{
		"decision trees":   newSketch(18).input("x", dyn, 3).nodes("y = ai.onnx.ml.TreeEnsembleRegressor x"),
		"no float weights": newSketch(18).input("x", dyn, 3).nodes("y = Relu x"),
		"like constants":   newSketch(18).input("x", dyn, 3).number("two", 2).nodes("y = Mul x two"),
		"quantised": newSketch(18).input("x", dyn, 1).stored("q", tensor.Vector[int8](1, 2)).number("scale", 0.1).
			nodes("w = DequantizeLinear q scale; y = Mul x w"),
	} {
		_, err := s.output("y").model().Select(nil, nil)
		if refused(t, err, nil, want); !errors.As(err, new(*graph.UnsupportedError)) {
			t.Errorf("%v is not an UnsupportedError", err)
		}
	}
}

func TestFanIn(t *testing.T) {
	m := newSketch(18).input("x", dyn, 4, 6, 6).typedInput("ids", tensor.Int64, dyn).ints("flat", 0, -1).ints("matrix", 96, 5).
		weight("conv", 6, 2, 3, 3).weight("conv_bias", 6, 1, 1).weight("bn_scale", 6).weight("bn_shift", 6).stored("mean", filled(0, 6)).stored("var", filled(1, 6)).
		weight("reshaped", 6, 16, 5).weight("bias", 5).weight("gemm", 7, 5).weight("gemm_bias", 7).weight("transposed", 3, 7).
		weight("table", 9, 3).weight("ln_scale", 3).weight("ln_shift", 3).
		nodes("c = Conv x conv", attributes{"group": 2}).
		nodes("d = Add c conv_bias; r = Relu d; n = BatchNormalization r bn_scale bn_shift mean var; f = Reshape n flat; w = Reshape reshaped matrix").
		nodes("g = MatMul f w; h = Add g bias; i = Gemm h gemm gemm_bias", attributes{"transB": 1}).
		nodes("t = Transpose transposed; j = MatMul i t; e = Gather table ids; k = Add j e; y = LayerNormalization k ln_scale ln_shift").output("y").model()
	want := map[string]float64{
		"conv": 18 * 4, "conv_bias": 18 * 4, "bn_scale": 6 * 4, "bn_shift": 6 * 4, // the map is 4 by 4
		"reshaped": 96, "bias": 96, "gemm": 5, "gemm_bias": 5, "transposed": 7, "table": 1, "ln_scale": 3, "ln_shift": 3,
	}
	program := compile(t, m, graph.Request{Parameters: must(m.Select(nil, nil)), Example: batch{"x": noise(2, 4, 6, 6), "ids": tensor.Vector[int64](1, 2)}})
	for _, parameter := range program.Parameters {
		if parameter.FanIn != want[parameter.Name] {
			t.Errorf("%s has the fan-in %v, want %v", parameter.Name, parameter.FanIn, want[parameter.Name])
		}
	}
	if len(program.Parameters) != len(want) {
		t.Errorf("got the parameters %v", program.Parameters)
	}
}
