package graph_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// stock runs a model's own file in ONNX Runtime, as its user would after export.
func stock(t *testing.T, m *graph.Model, inputs batch) batch {
	t.Helper()
	outputs, err := orttest.Runtime(t).Run(t.Context(), must(m.Bytes()), inputs)
	if err != nil {
		t.Fatal(err)
	}
	return outputs
}

func withHead(t *testing.T, m *graph.Model, head graph.Head) *graph.Model {
	t.Helper()
	headed, err := m.WithHead(t.Context(), orttest.Runtime(t), head)
	if err != nil {
		t.Fatal(err)
	}
	return headed
}

// backbone passes [batch, 3, 2] through to "tokens", and has an old head that needs another input.
func backbone(opset int) *graph.Model {
	return newSketch(opset).input("x", dyn, dyn, 2).typedInput("attention_mask", tensor.Int64, dyn, dyn).input("extra", 1).
		weight("head.weight", 2, 5).nodes("tokens = Relu x; z = MatMul tokens head.weight; y = Add z extra").output("y").model()
}

func TestHeadPools(t *testing.T) {
	inputs := batch{
		"x":              tensor.MustNew([]float32{1, 2, 3, 4, 5, 9, 1, 1, 2, 2, 3, 3}, 2, 3, 2),
		"attention_mask": tensor.MustNew([]int64{1, 1, 0, 0, 0, 0}, 2, 3),
	}
	for pool, want := range map[graph.Pool][]float32{
		"": {2, 3, 0, 0}, graph.PoolMean: {2, 3, 0, 0}, graph.PoolFirst: {1, 2, 1, 1}, graph.PoolNone: inputs["x"].Float32s(),
	} {
		for _, opset := range []int{9, 13, 18} {
			m := withHead(t, backbone(opset), graph.Head{Value: "tokens", Pool: pool, Outputs: 2})
			m = must(m.WithValues(batch{"head.weight": tensor.MustNew([]float32{1, 0, 0, 1}, 2, 2), "head.bias": filled(0, 2)}))
			needed := batch{}
			for _, input := range m.Inputs() {
				needed[input.Name] = inputs[input.Name]
			}
			near(t, fmt.Sprintf("%q at opset %d", pool, opset), stock(t, m, needed)["output"].Float32s(), want)
			if masked := pool == "" || pool == graph.PoolMean; (len(needed) == 2) != masked || len(m.Weights()) > 3 {
				t.Errorf("%q keeps the inputs %v and the weights %v", pool, m.Inputs(), m.Weights())
			}
		}
	}
}

func TestHeadOnAFeatureMapTrains(t *testing.T) {
	c := loadCase("resnet-legacy")
	nodes := protoOf(c.model).Graph.Node
	pool := nodes[slices.IndexFunc(operatorsOf(c.model), func(op string) bool { return op == "GlobalAveragePool" })]
	b := batch{"input": c.batch["input"], graph.Target: tensor.Vector[int64](0, 1, 2, 1, 0)}

	own := withHead(t, c.model, graph.Head{Value: pool.Input[0], Outputs: 3, Seed: 7})
	pooled := withHead(t, c.model, graph.Head{Value: pool.Output[0], Pool: graph.PoolNone, Outputs: 3, Seed: 7})
	sameResult(t, gradientOf(t, own, graph.CrossEntropy(), b), gradientOf(t, pooled, graph.CrossEntropy(), b))
	if got := own.Outputs()[0].String(); got != `"output" float32[batch 3]` {
		t.Errorf("got the output %s", got)
	}
	if other := withHead(t, c.model, graph.Head{Value: pool.Input[0], Outputs: 3, Seed: 8}); other.Hash() == own.Hash() {
		t.Error("the seed does not change the head")
	}
}

func TestHeadReplacesTheLastLayer(t *testing.T) {
	m := linear(dyn).weight("fc.weight", 5, 4).weight("fc.bias", 5).
		nodes("h = Relu z; w2 = Transpose fc.weight; p = MatMul h w2; logits = Add fc.bias p; y = Softmax logits").output("y").model()
	want := withHead(t, m, graph.Head{Value: "h", Outputs: 2})
	for _, value := range []string{"", "fc.weight"} {
		if got := withHead(t, m, graph.Head{Value: value, Outputs: 2}); got.Hash() != want.Hash() {
			t.Errorf("%q gives the operators %v", value, operatorsOf(got))
		}
	}
}

func TestHeadOnAQuantisedBackbone(t *testing.T) {
	m := newSketch(18).input("x", dyn, 3).weight("first.bias", 3).stored("q", tensor.MustNew([]int8{1, -2, 3, 4, -5, 6}, 3, 2)).
		nodes("a = Add x first.bias; xq scale zero = DynamicQuantizeLinear a; p = MatMulInteger xq q zero; f = Cast p", attributes{"to": 1}).
		nodes("y = Mul f scale").output("y").model()
	_, err := m.Select(nil, nil)
	refused(t, err, nil, "quantised")

	headed := withHead(t, m, graph.Head{Outputs: 4})
	got := gradientOf(t, headed, graph.CrossEntropy(), labelled(3))
	features := batch{"x": stock(t, m, batch{"x": noise(3, 3)})["y"], graph.Target: labelled(3)[graph.Target]}
	plain := newSketch(18).input("x", dyn, 2).stored("head.weight", must(headed.Value("head.weight"))).
		stored("head.bias", must(headed.Value("head.bias"))).nodes("z = Gemm x head.weight head.bias").output("z").model()
	sameResult(t, got, gradientOf(t, plain, graph.CrossEntropy(), features))
}

func TestBadHeadsAreRefused(t *testing.T) {
	for want, head := range map[string]graph.Head{
		`computes no value "token"`:           {Value: "token", Outputs: 2},
		`the value that it computes is "toke`: {Value: "tokens_node", Outputs: 2},
		"at least one output":                 {Value: "tokens"},
		"Outputs is 1000000000":               {Value: "tokens", Outputs: 1e9},
		`the pool "max"`:                      {Value: "tokens", Pool: "max", Outputs: 2},
		`"extra" is not`:                      {Value: "y", Mask: "extra", Outputs: 2},
	} {
		_, err := backbone(18).WithHead(t.Context(), orttest.Runtime(t), head)
		refused(t, err, graph.ErrInvalidInput, want)
	}
}

// layered has each layout of a weight that an adapter must handle, and a tied one that it must not.
func layered() *graph.Model {
	return newSketch(18).input("x", dyn, 2, 3, 3).weight("conv", 3, 2, 2, 2).weight("gemm", 5, 12).weight("query.bias", 5).
		weight("matmul", 5, 6).weight("stored_transposed", 4, 6).weight("tied", 4, 4).ints("rows", 1).
		nodes("c = Conv x conv", attributes{"pads": []int64{1, 1, 0, 0}, "strides": []int64{2, 2}}).
		nodes("unused = Shape conv; f = Flatten c; g = Gemm f gemm query.bias", attributes{"transB": 1}).
		nodes("h = MatMul g matmul; w = Transpose stored_transposed; i = MatMul h w; j = MatMul i tied; row = Gather tied rows; y = Add j row").
		output("y").model()
}

func TestLoRAMergesWithoutATrace(t *testing.T) {
	base, inputs := layered(), batch{"x": noise(3, 2, 3, 3)}
	adapted := must(base.WithLoRA(graph.LoRA{Rank: 2, Alpha: 3}))
	near(t, "fresh adapters", stock(t, adapted, inputs)["y"].Float32s(), stock(t, base, inputs)["y"].Float32s())

	names := must(adapted.Select(nil, nil))
	if len(names) != 8 || slices.Contains(names, "tied.lora_A") {
		t.Fatalf("got the parameters %q", names)
	}
	trained := batch{}
	for _, name := range names {
		trained[name] = noise(must(adapted.Value(name)).Shape()...)
	}
	adapted = must(must(adapted.WithValues(trained)).WithScaling(graph.Scaling{Name: "y", Mean: filled(0, 1), Deviation: filled(1, 1)}))
	merged := must(adapted.Merged())
	near(t, "merged", stock(t, merged, inputs)["y"].Float32s(), stock(t, adapted, inputs)["y"].Float32s())
	if got, want := operatorsOf(merged), append(operatorsOf(base), "Mul", "Add"); !slices.Equal(got, want) || len(merged.Weights()) != len(base.Weights())+2 {
		t.Errorf("merging left the operators %v and the weights %v", got, merged.Weights())
	}
	if untouched := must(must(base.WithLoRA(graph.LoRA{Rank: 2, Alpha: 3})).Merged()); untouched.Hash() != base.Hash() {
		t.Error("merging adapters of zeros changed the model")
	}
}

// While B is zero, its gradient is the weight's own, projected by A and scaled.
func TestLoRAGradientFollowsFromTheFullOne(t *testing.T) {
	base, b := linear(dyn).output("z").model(), labelled(5)
	adapted := must(base.WithLoRA(graph.LoRA{Rank: 1, Alpha: 3}))
	full, a := gradientOf(t, base, graph.CrossEntropy(), b).gradients["w"], must(adapted.Value("w.lora_A")).Float32s()
	want := make([]float32, 4)
	for i, g := range full {
		want[i%4] += 3 * a[i/4] * g
	}
	near(t, "gradient of B", gradientOf(t, adapted, graph.CrossEntropy(), b).gradients["w.lora_B"], want)
}

// PyTorch's exporter marks its parameters, and unmarked zeros are usually its fillers.
func TestBothFactorsTrainWhereTheExporterMarksParameters(t *testing.T) {
	adapted := must(must(graph.Open("../testdata/corpus/lenet-dynamo/model.onnx")).WithLoRA(graph.LoRA{Rank: 2, Alpha: 2}))
	all, down := must(adapted.Select(nil, nil)), must(adapted.Select([]string{"*.lora_A"}, nil))
	if len(all) != 2*len(down) {
		t.Errorf("got the parameters %q", all)
	}
}

func TestLoRAPatternsAndHead(t *testing.T) {
	headed := withHead(t, layered(), graph.Head{Value: "i", Outputs: 2})
	adapted := must(headed.WithLoRA(graph.LoRA{Rank: 2, Alpha: 2, Patterns: []string{"query*", "h_node"}}))
	want := []string{"head.weight", "head.bias", "gemm.lora_A", "gemm.lora_B", "matmul.lora_A", "matmul.lora_B"}
	if got := must(adapted.Select(nil, nil)); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	_, err := layered().WithLoRA(graph.LoRA{Rank: 2, Alpha: 2, Patterns: []string{"tied"}})
	refused(t, err, graph.ErrInvalidInput, `"tied" matches no weight that can be adapted`, "matmul")
}

func TestScalingTakesAndGivesRawUnits(t *testing.T) {
	base := passThrough(dyn, 2)
	m := must(base.WithScaling(
		graph.Scaling{Name: "x", Mean: tensor.MustNew([]float32{10, 20}, 1, 1, 2), Deviation: tensor.Vector[float32](2, 4)},
		graph.Scaling{Name: "z", Mean: tensor.Vector(100.0, 200), Deviation: tensor.Scalar[float32](3)},
	))
	near(t, "output", stock(t, m, batch{"x": tensor.MustNew([]float32{12, 12}, 1, 2)})["z"].Float32s(), []float32{103, 194})
	if got := must(must(graph.Parse(must(m.Bytes()))).Select(nil, nil)); !slices.Equal(got, []string{"gain.weight"}) {
		t.Errorf("after export, %q would train", got)
	}
	for want, bad := range map[string]graph.Scaling{
		"element 0 is 0":     {Name: "x", Mean: filled(0, 2), Deviation: filled(0, 2)},
		"does not broadcast": {Name: "x", Mean: filled(0, 3), Deviation: filled(1, 2)},
		`output "y"`:         {Name: "y", Mean: filled(0, 2), Deviation: filled(1, 2)},
	} {
		_, err := base.WithScaling(bad)
		refused(t, err, graph.ErrInvalidInput, want)
	}
}
