package graph_test

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The forward half must be the model that PyTorch would export, so differentiating it gives the same gradients.
func TestGradientGraphHoldsAnInferenceModel(t *testing.T) {
	for _, name := range corpusNames(t) {
		if !strings.HasSuffix(name, "-joint") {
			continue
		}
		t.Run(name, func(t *testing.T) {
			c := loadCase(name)
			exported := must(graph.Parse(must(c.model.Bytes())))
			if target, ok := c.model.Target(); !ok || !target.Accepts(c.batch[graph.Target]) || len(exported.Inputs()) != len(c.batch)-1 {
				t.Fatalf("got the target %v and the inputs %v", target, exported.Inputs())
			}
			request := c.request()
			request.Loss = graph.Loss{Kind: c.Loss}
			c.matches(t, run(t, exported, compile(t, exported, request), c.batch))

			request.Pass = graph.PassEvaluate
			evaluated := run(t, c.model, compile(t, c.model, request), c.batch)
			nearNumber(t, "evaluated loss", evaluated.loss, c.expected["loss"].At(0))
			near(t, "outputs", evaluated.outputs["output"], predict(t, c.model, c.batch)["output"])
		})
	}
}

func TestGradientGraphBesideAModel(t *testing.T) {
	joint := loadCase("lenet-joint")
	m := must(must(loadCase("lenet-legacy").model.WithValues(corpusTensors("lenet-joint", "weights"))).WithGradientGraph(joint.file, graph.GradientNames{}))
	got := gradientOf(t, m, graph.Loss{}, joint.batch)
	joint.matches(t, got)
	near(t, "outputs", got.outputs["output"], stock(t, m, batch{"input": joint.batch["input"]})["output"].Float32s())

	joint.batch[graph.Target] = must(must(joint.batch[graph.Target].Convert(tensor.Float32)).Reshape(5, 1))
	joint.matches(t, gradientOf(t, m, graph.Loss{}, joint.batch))
	joint.batch[graph.Target].Float32s()[2] = -1
	_, err := tryCompile(t, m, graph.Request{Pass: graph.PassGradient, Example: joint.batch})
	refused(t, err, graph.ErrInvalidInput, "row 2", "label -1")

	_, err = loadCase("mlp-legacy").model.WithGradientGraph(joint.file, graph.GradientNames{})
	refused(t, err, graph.ErrInvalidInput, "the gradient graph has the weight")
}

func TestGradientGraphWithOtherNames(t *testing.T) {
	joint := newSketch(18).input("x", 2, 1).input("w", 1, 1).input("truth", 2, 1).
		nodes("z = MatMul x w; d = Sub z truth; s = Mul d d; cost = ReduceMean s; dw = Gemm x d", attributes{"transA": 1}).output("dw", "cost").model()
	weights, names := batch{"w": filled(3, 1, 1), "unused": filled(0, 1)}, graph.GradientNames{Target: "truth", Gradients: map[string]string{"w": "dw"}}
	got := gradientOf(t, must(graph.FromGradientGraph(joint, weights, names)), graph.Loss{}, batch{"x": filled(2, 3, 1), graph.Target: filled(1, 3)})
	nearNumber(t, "loss", got.loss, 25)
	nearNumber(t, "terms", got.terms, 3)
	near(t, "gradient", got.gradients["w"], []float32{20})

	_, err := graph.FromGradientGraph(joint, weights, graph.GradientNames{})
	refused(t, err, graph.ErrInvalidInput, `no output "loss"`, "dw, cost")
	_, err = graph.FromGradientGraph(joint, nil, names)
	refused(t, err, graph.ErrInvalidInput, `needs a value for the weight "w"`)
}

func TestORTTrainingArtifacts(t *testing.T) {
	folder := orttest.ThirdParty(t, "ort_artifacts", "ort_mlp")
	weights, trainable, err := graph.ReadORTCheckpoint(filepath.Join(folder, "checkpoint.ckpt"))
	if err != nil || len(trainable) != 4 {
		t.Fatal(trainable, err)
	}
	var pixels []float32
	_, listed, _ := bytes.Cut(must(os.ReadFile(filepath.Join(folder, "input-0.in"))), []byte("\n"))
	must(0, json.Unmarshal(listed, &pixels))
	b := batch{"input-0": tensor.MustNew(pixels, 2, 784), graph.Target: tensor.Vector[int64](1, 1)}
	eval := must(graph.Open(filepath.Join(folder, "eval_model.onnx")))
	asItIs, cut := must(eval.WithValues(weights)), must(graph.FromGradientGraph(eval, weights, graph.GradientNames{}))

	got := gradientOf(t, asItIs, graph.ModelLoss(""), b)
	if math.Abs(got.loss-2.1786249) > 1e-6 {
		t.Errorf("the first loss is %.8g", got.loss)
	}
	sameResult(t, gradientOf(t, cut, graph.Loss{}, b), got)
	sameResult(t, gradientOf(t, must(graph.Parse(must(cut.Bytes()))), graph.CrossEntropy(), b), got)

	// ONNX Runtime's first Adam step, which adds epsilon before the bias correction.
	for _, name := range trainable {
		weights[name] = weights[name].Clone()
		for i, g := range got.gradients[name] {
			weights[name].Float32s()[i] -= float32(1e-3 * float64(g) / (math.Abs(float64(g)) + 1e-6/math.Sqrt(1-0.999)))
		}
	}
	nearNumber(t, "the second loss", gradientOf(t, must(eval.WithValues(weights)), graph.ModelLoss(""), b).loss, 0.36050943)

	_, _, err = graph.ReadORTCheckpoint(filepath.Join(folder, "nominal_checkpoint"))
	refused(t, err, graph.ErrInvalidModel, "nominal")
	_, err = graph.FromGradientGraph(must(graph.Open(filepath.Join(folder, "training_model.onnx"))), weights, graph.GradientNames{})
	refused(t, err, graph.ErrInvalidInput, "use eval_model.onnx")
}

func TestORTArtifactsWithAFixedBatch(t *testing.T) {
	folder := orttest.ThirdParty(t, "ort_artifacts", "yalue")
	weights, trainable, err := graph.ReadORTCheckpoint(filepath.Join(folder, "checkpoint"))
	if err != nil {
		t.Fatal(err)
	}
	m := must(must(graph.Open(filepath.Join(folder, "eval_model.onnx"))).WithValues(weights))
	if got := must(m.Select(nil, nil)); !slices.Equal(got, slices.Sorted(slices.Values(trainable))) {
		t.Errorf("got the parameters %q, want %q", got, trainable)
	}
	b := batch{"input": noise(13, 1, 4), graph.Target: noise(13, 1, 2)}
	forward := must(graph.Parse(must(must(graph.FromGradientGraph(must(graph.Open(filepath.Join(folder, "eval_model.onnx"))), weights, graph.GradientNames{})).Bytes())))
	sameResult(t, gradientOf(t, m, graph.ModelLoss(""), b), gradientOf(t, forward, graph.L1(), b))
}
