package graph_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	quantizedInputs, quantizedOutputs = 16, 4
	weightStep, weightZero            = 0.125, 8
)

// quantizedLayers holds the forms of one layer from "h" to "z", whose weight is "q". The first is in floats.
func quantizedLayers() map[string]func(s *sketch) *sketch {
	whole, floats := make([]uint8, quantizedInputs*quantizedOutputs), make([]float32, quantizedInputs*quantizedOutputs)
	packed := make([]uint8, len(whole)/2)
	for i := range whole {
		in, out := i/quantizedOutputs, i%quantizedOutputs
		whole[i] = uint8((i*i + 3*out) % 13)
		floats[i] = (float32(whole[i]) - weightZero) * weightStep
		packed[(out*quantizedInputs+in)/2] |= whole[i] << (4 * (in % 2))
	}
	stored := func(s *sketch) *sketch {
		return s.stored("q", tensor.MustNew(whole, quantizedInputs, quantizedOutputs)).number("step", weightStep).stored("zero", tensor.Scalar[uint8](weightZero))
	}
	const dynamic = "hq hstep hzero = DynamicQuantizeLinear h;"
	return map[string]func(s *sketch) *sketch{
		"float": func(s *sketch) *sketch {
			return s.stored("q", tensor.MustNew(floats, quantizedInputs, quantizedOutputs)).nodes("z = MatMul h q")
		},
		"int4": func(s *sketch) *sketch {
			return s.stored("q", tensor.MustNew(packed, quantizedOutputs, 1, quantizedInputs/2)).stored("steps", filled(weightStep, quantizedOutputs)).
				nodes("z = com.microsoft.MatMulNBits h q steps", attributes{"K": quantizedInputs, "N": quantizedOutputs, "bits": 4, "block_size": quantizedInputs})
		},
		"QDQ": func(s *sketch) *sketch {
			return stored(s).number("one", 1).nodes("hq = QuantizeLinear h one; hd = DequantizeLinear hq one; w = DequantizeLinear q step zero; z = MatMul hd w")
		},
		"dynamic": func(s *sketch) *sketch {
			return stored(s).nodes(dynamic+"p = MatMulInteger hq q hzero zero; f = Cast p", attributes{"to": 1}).nodes("both = Mul hstep step; z = Mul f both")
		},
		"dynamic, half fused": func(s *sketch) *sketch {
			return stored(s).nodes(dynamic + "z = com.microsoft.MatMulIntegerToFloat hq q hstep step hzero zero")
		},
		"dynamic, fused": func(s *sketch) *sketch {
			return stored(s).nodes("z = com.microsoft.DynamicQuantizeMatMul h q step zero")
		},
	}
}

// The layer's inputs are whole numbers from 0 to 255, which every form holds exactly.
func TestLoRAOnQuantisedWeightsMatchesFloats(t *testing.T) {
	x, identity := make([]float32, 2*quantizedInputs), make([]float32, quantizedInputs*quantizedInputs)
	for i := range x {
		x[i] = float32(i * 51 % 306)
	}
	for i := range quantizedInputs {
		identity[i*quantizedInputs+i] = 1
	}
	inputs := batch{"x": tensor.MustNew(x, 2, quantizedInputs)}
	b := batch{"x": inputs["x"], graph.Target: noise(2, quantizedOutputs)}
	trained := batch{"q.lora_B": noise(2, quantizedOutputs)}
	adapt := func(layer func(*sketch) *sketch) *graph.Model {
		first := newSketch(18).input("x", dyn, quantizedInputs).stored("first.weight", tensor.MustNew(identity, quantizedInputs, quantizedInputs))
		return must(layer(first.nodes("h = MatMul x first.weight")).output("z").model().WithLoRA(graph.LoRA{Rank: 2, Alpha: 3}))
	}
	mse, layers := graph.Loss{Kind: graph.LossMSE}, quantizedLayers()
	floats := must(adapt(layers["float"]).WithValues(trained))
	want := gradientOf(t, floats, mse, b)
	delete(layers, "float")
	for name, layer := range layers {
		t.Run(name, func(t *testing.T) {
			m := adapt(layer)
			sameResult(t, gradientOf(t, must(m.WithValues(trained)), mse, b), want)

			export := must(graph.Parse(must(must(m.ForInference(trained)).Bytes())))
			near(t, "export", stock(t, export, inputs)["z"].Float32s(), want.outputs["z"])
			if !bytes.Equal(must(export.Value("q")).Bytes(), must(m.Value("q")).Bytes()) {
				t.Error("the export changed the quantised weight")
			}
			again := must(must(export.WithLoRA(graph.LoRA{Rank: 1, Alpha: 1, Patterns: []string{"q*"}})).Select(nil, nil))
			if !slices.Equal(again, []string{"q.lora_A_2", "q.lora_B_2"}) {
				t.Errorf("adapting the export again trains %q", again)
			}
		})
	}
}

func TestWeightsBeforeAQuantisedLayerTrainOnRequest(t *testing.T) {
	s := newSketch(18).input("x", dyn, quantizedInputs).weight("in.bias", quantizedInputs).weight("out.bias", quantizedOutputs)
	m := quantizedLayers()["int4"](s.nodes("h = Add x in.bias")).nodes("y = Add z out.bias").output("y").model()
	if got := must(m.Select(nil, nil)); !slices.Equal(got, []string{"out.bias"}) {
		t.Errorf("by default it trains %q", got)
	}
	if got := must(m.Select([]string{"*"}, nil)); !slices.Equal(got, []string{"in.bias", "out.bias"}) {
		t.Errorf("on request it trains %q", got)
	}
}
