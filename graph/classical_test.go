package graph_test

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var (
	wines        = []string{"Barolo", "Grignolino", "barbera"}
	threeClasses = attributes{"coefficients": noise(3, 3).Float32s(), "intercepts": []float32{0.1, -0.3, 0.2}, "classlabels_strings": wines}
	twoClasses   = attributes{"coefficients": []float32{-1, 2, -0.5, 1, -2, 0.5}, "intercepts": []float32{0.2, -0.2}, "classlabels_ints": []int64{3, 7}}
)

// logisticRegression is a classifier as skl2onnx writes it. The ending turns "scores" into "p".
func logisticRegression(opset int, classes attributes, transform, ending string) *sketch {
	s := newSketch(opset).input("x", dyn, 3).
		nodes("label scores = ai.onnx.ml.LinearClassifier x", classes, attributes{"post_transform": transform})
	if ending == "Normalizer" {
		s.nodes("p = ai.onnx.ml.Normalizer scores", attributes{"norm": "L1"})
	} else {
		s.nodes("p = Identity scores")
	}
	label := tensor.Spec{Name: "label", DType: tensor.Int64}
	if classes["classlabels_strings"] != nil {
		label.DType = tensor.String
	}
	s.Graph.Output = append(s.Graph.Output, onnxfile.Declare(label))
	return s.output("p")
}

func TestLinearClassifiersTrain(t *testing.T) {
	for name, s := range map[string]*sketch{
		"multinomial":          logisticRegression(18, threeClasses, "SOFTMAX", "Normalizer"),
		"one against the rest": logisticRegression(18, threeClasses, "LOGISTIC", "Normalizer"),
		"binary":               logisticRegression(18, twoClasses, "LOGISTIC", ""),
		"binary, normalised":   logisticRegression(9, twoClasses, "LOGISTIC", "Normalizer"),
		"margins":              logisticRegression(18, threeClasses, "NONE", ""),
	} {
		t.Run(name, func(t *testing.T) {
			m, inputs := s.model(), batch{"x": noise(40, 3)}
			want, export := stock(t, m, inputs), must(m.ForInference(nil))
			got := stock(t, export, inputs)
			near(t, "the export's scores", got["p"].Float32s(), want["p"].Float32s())
			if !reflect.DeepEqual(got["label"], want["label"]) {
				t.Errorf("the export gives the labels %v, and the model %v", got["label"], want["label"])
			}
			if labels := export.Labels("p"); labels == nil || !slices.Equal(labels, m.Labels("p")) {
				t.Errorf("the export has the classes %v, and the model %v", labels, m.Labels("p"))
			}
			if !m.IsClassical() || export.IsClassical() {
				t.Error("only the model as it was opened is classical")
			}
			if !m.Preprocessing("x").Raw {
				t.Error("the coefficients are in the input's units, so it must stay raw")
			}

			classes, first := want["p"].Shape()[1], batch{"x": noise(40, 3), graph.Target: tensor.Vector(make([]int64, 40)...)}
			r := gradientOf(t, m, graph.CrossEntropy(), first)
			if len(r.gradients) != 2 || len(r.gradients["linear.weight"]) != classes*3 || len(r.gradients["linear.bias"]) != classes {
				t.Errorf("got the gradients %v", r.gradients)
			}
			if name != "margins" {
				loss := 0.0
				for row := range slices.Chunk(want["p"].Float32s(), classes) {
					loss -= math.Log(float64(row[0])) / 40
				}
				nearNumber(t, "the loss of the model's own probabilities", r.loss, loss)
			}
			if ops := operatorsOf(withHead(t, m, graph.Head{Outputs: 5})); !slices.Equal(ops, []string{"Cast", "Reshape", "Gemm"}) {
				t.Errorf("with a new head, the model is %v", ops)
			}
		})
	}
}

func TestLinearRegressorTrains(t *testing.T) {
	regressor := attributes{"coefficients": []float32{1, 2, 3, 4, 5, 6}, "intercepts": []float32{0, 0}, "targets": 2}
	b := batch{"x": noise(5, 3), graph.Target: noise(5, 2)}
	plain := newSketch(18).input("x", dyn, 3).stored("linear.weight", tensor.MustNew([]float32{1, 2, 3, 4, 5, 6}, 2, 3)).
		stored("linear.bias", filled(0, 2)).nodes("y = Gemm x linear.weight linear.bias", attributes{"transB": 1}).output("y").model()
	for _, opset := range []int{1, 18} {
		m := newSketch(opset).input("x", dyn, 3).nodes("y = ai.onnx.ml.LinearRegressor x", regressor).output("y").model()
		sameResult(t, gradientOf(t, m, graph.MSE(), b), gradientOf(t, plain, graph.MSE(), b))
	}

	projected := newSketch(18).input("x", dyn, 3).weight("components", 3, 3).nodes("h = MatMul x components").
		nodes("y = ai.onnx.ml.LinearRegressor h", regressor).output("y").model()
	if r := gradientOf(t, projected, graph.MSE(), b); len(r.gradients) != 1 || r.gradients["components"] == nil {
		t.Errorf("after another layer, got the gradients %v", r.gradients)
	}
	if named, err := projected.Select([]string{"onnxtrain/linear.weight", "onnxtrain/linear.bias"}, nil); len(named) != 2 {
		t.Errorf("by name, got the weights %v (%v)", named, err)
	}
	stacked := withHead(t, projected, graph.Head{Value: "y", Outputs: 2})
	if ops, r := operatorsOf(stacked), gradientOf(t, stacked, graph.MSE(), b); len(r.gradients) != 3 || !slices.Contains(ops, "LinearRegressor") {
		t.Errorf("with a head on its output, the model is %v, with the gradients %v", ops, r.gradients)
	}
}

func TestHeadReplacesTheLayerBeforeAZipMap(t *testing.T) {
	hidden := func() *sketch { return linear(dyn).nodes("h = Relu z") }
	for classes, s := range map[int]*sketch{
		3: hidden().weight("v", 4, 3).nodes("logits = MatMul h v; p = Softmax logits"),
		2: hidden().weight("v", 4, 1).number("one", 1).
			nodes("logit = MatMul h v; yes = Sigmoid logit; no = Sub one yes; p = Concat no yes", attributes{"axis": 1}),
	} {
		s.nodes("scores = ai.onnx.ml.ZipMap p", attributes{"classlabels_strings": wines[:classes]})
		s.Graph.Output = []*onnxpb.ValueInfoProto{{Name: new("scores")}}
		headed := withHead(t, s.model(), graph.Head{Outputs: 5})
		if ops := operatorsOf(headed); !slices.Equal(ops, []string{"Gemm", "Relu", "Gemm"}) {
			t.Errorf("with %d classes, the new model is %v", classes, ops)
		}
	}
}
