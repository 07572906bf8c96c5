package graph_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// folded has three layers whose matrices have lost their names, as PyTorch's exporters leave them.
func folded() *graph.Model {
	s := newSketch(18).input("x", dyn, 3).weight("onnx::MatMul_1", 3, 4).weight("body.bias", 4).weight("onnx::MatMul_2", 4, 5).weight("val_3", 5, 2).
		nodes("a = MatMul x onnx::MatMul_1; b = Add body.bias a; c = MatMul b onnx::MatMul_2; y = MatMul c val_3").output("y")
	s.Graph.Node[0].Name, s.Graph.Node[2].Name = new("MatMul_0"), new("/blocks/blocks.1/fc/MatMul")
	s.Graph.Node[3].MetadataProps = []*onnxpb.StringStringEntryProto{{Key: new("pkg.torch.onnx.name_scopes"), Value: new("['', 'top', 'linear_2']")}}
	return s.model()
}

func TestPatternsPickLayersInOneWay(t *testing.T) {
	m := folded()
	all := must(m.Select(nil, nil))
	for pattern, want := range map[string][]string{
		"body.*":             {"onnx::MatMul_1", "body.bias"},
		"body":               {"onnx::MatMul_1", "body.bias"},
		"*.weight":           {"onnx::MatMul_1", "onnx::MatMul_2", "val_3"},
		"blocks.1.fc.weight": {"onnx::MatMul_2"},
		"/blocks/blocks.1/*": {"onnx::MatMul_2"},
		"MatMul_0":           {"onnx::MatMul_1"},
		"top.*":              {"val_3"},
	} {
		if got := must(m.Select([]string{pattern}, nil)); !slices.Equal(got, want) {
			t.Errorf("training %q gives %q", pattern, got)
		}
		rest := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(want, name) })
		if got := must(m.Select(nil, []string{pattern})); !slices.Equal(got, rest) {
			t.Errorf("freezing %q leaves %q", pattern, got)
		}
		var adapters []string
		for _, name := range want {
			if !strings.HasSuffix(name, ".bias") {
				adapters = append(adapters, name+".lora_A", name+".lora_B")
			}
		}
		if got := must(must(m.WithLoRA(graph.LoRA{Rank: 1, Alpha: 1, Patterns: []string{pattern}})).Select(nil, nil)); !slices.Equal(got, adapters) {
			t.Errorf("adapting %q gives %q", pattern, got)
		}
	}
	if got := must(m.Select([]string{"*.bias"}, nil)); !slices.Equal(got, []string{"body.bias"}) {
		t.Errorf("the biases alone are %q", got)
	}
	adapted := must(m.WithLoRA(graph.LoRA{Rank: 1, Alpha: 1}))
	if got := must(adapted.Select(nil, []string{"body.*", "/blocks/*"})); !slices.Equal(got, []string{"val_3.lora_A", "val_3.lora_B"}) {
		t.Errorf("freezing two adapted layers leaves %q", got)
	}
}

// quantized is a layer as ONNX Runtime's dynamic quantisation writes it, with a scale for each output.
func quantized() *sketch {
	return newSketch(18).input("x", dyn, 2).stored("w_quantized", tensor.MustNew([]int8{1, 2, 3, 4, 5, 6}, 2, 3)).
		stored("w_scale", tensor.Vector[float32](0.1, 0.2, 0.3)).weight("fc.bias", 3).
		nodes("q scale zero = DynamicQuantizeLinear x; both = Mul scale w_scale; product = MatMulInteger q w_quantized zero").
		nodes("wide = Cast product", attributes{"to": 1}).nodes("z = Mul wide both; y = Add z fc.bias")
}

func TestQuantisationScalesAreNotParameters(t *testing.T) {
	byHand := newSketch(18).input("x", dyn, 2).stored("q", tensor.MustNew([]int8{1, 2, 3, 4, 5, 6}, 2, 3)).weight("w_scale", 3).weight("fc.bias", 3).
		nodes("wide = Cast q", attributes{"to": 1}).nodes("w = Mul wide w_scale; y = Gemm x w fc.bias")
	for _, s := range []*sketch{quantized(), byHand} {
		if got := must(s.output("y").model().Select(nil, nil)); !slices.Equal(got, []string{"fc.bias"}) {
			t.Errorf("got %q", got)
		}
	}
}

func TestScrapsDoNotMakeAModelTrainable(t *testing.T) {
	blockers := func(s *sketch, parameters ...string) (nodes []string) {
		for _, blocker := range must(graph.Blockers(t.Context(), orttest.Runtime(t), s.model(), graph.Request{Parameters: parameters})) {
			nodes = append(nodes, blocker.Node)
		}
		return nodes
	}
	rounded := linear(dyn).weight("out.bias", 4).nodes("a = Sign z; r = Round z; c = Add a r; y = Add c out.bias").output("y")
	for name, c := range map[string]struct{ got, want []string }{
		"quantised":        {blockers(quantized().output("y")), []string{"q_node", "product_node"}},
		"cut off":          {blockers(rounded), []string{"a_node", "r_node"}},
		"scraps by name":   {blockers(quantized().output("y"), "fc.bias"), nil},
		"with a float top": {blockers(quantized().weight("top", 3, 2).nodes("out = MatMul y top").output("out")), nil},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: the blockers are %q, want %q", name, c.got, c.want)
		}
	}
}
