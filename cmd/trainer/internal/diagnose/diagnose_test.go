package diagnose

import (
	"bytes"
	"encoding/json"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func corpusFile(name, file string) string {
	return filepath.Join("../../../../testdata/corpus", name, file)
}

func corpusTensors(name, file string) map[string]*tensor.Tensor {
	return must(safetensors.Read(corpusFile(name, file+".safetensors"))).Tensors
}

func subject(t *testing.T, name string) Subject {
	s := Subject{Runtime: orttest.Runtime(t), Model: must(graph.Open(corpusFile(name, "model.onnx")))}
	if s.Exported = strings.HasSuffix(name, "-joint"); s.Exported {
		s.Model = must(graph.FromGradientGraph(s.Model, corpusTensors(name, "weights"), graph.GradientNames{}))
	}
	return s
}

func TestCheckPassesRightGradients(t *testing.T) {
	for name, kind := range map[string]graph.LossKind{
		"lenet-dynamo": "", "two_input-legacy": "", "train_bn-legacy": "", "train_dropout-legacy": graph.LossCrossEntropy,
		"lstm-legacy": graph.LossCrossEntropy, "autoencoder-legacy": graph.LossL1, "mlp-joint": "", "linear-joint": "",
	} {
		s := subject(t, name)
		s.Loss.Kind = kind
		for _, options := range []CheckOptions{{}, {Batch: corpusTensors(name, "batch")}} {
			report, err := Check(t.Context(), s, options)
			if err != nil || !report.Passed || report.Count(Agrees) < len(report.Findings)*2/3 {
				t.Errorf("%s: got %+v, %v", name, report, err)
			}
		}
	}
}

// The exported graph scales its gradients by a constant that its loss does not use, so changing
// that constant makes every gradient wrong by a known factor.
func TestCheckFindsAWrongFactor(t *testing.T) {
	s, batch := subject(t, "linear-joint"), corpusTensors("linear-joint", "batch")
	joint := must(graph.Open(corpusFile("linear-joint", "model.onnx")))
	right := must(Gradients(t.Context(), s, batch))
	found := false
	for _, w := range joint.Weights() {
		changed := must(joint.Value(w.Name)).Clone()
		changed.Float32s()[0] *= 1.05
		s.Model = must(graph.FromGradientGraph(must(joint.WithValues(map[string]*tensor.Tensor{w.Name: changed})), corpusTensors("linear-joint", "weights"), graph.GradientNames{}))
		if must(Gradients(t.Context(), s, batch)).Loss != right.Loss {
			continue
		}
		found = true
		if report := must(Check(t.Context(), s, CheckOptions{Batch: batch})); report.Passed || report.Count(Wrong) != len(report.Findings) {
			t.Errorf("an error of 5%% in %s gives %+v", w.Name, report)
		}
	}
	if !found {
		t.Fatal("the graph has no such constant")
	}
}

func TestCheckNamesTheWrongWeights(t *testing.T) {
	s, weights := subject(t, "bigru-joint"), corpusTensors("bigru-joint", "weights")
	swapped := []string{"gru.bias_hh_l0", "gru.bias_hh_l0_reverse"}
	names := graph.GradientNames{Gradients: map[string]string{swapped[0]: swapped[1] + "_grad", swapped[1]: swapped[0] + "_grad"}}
	s.Model = must(graph.FromGradientGraph(must(graph.Open(corpusFile("bigru-joint", "model.onnx"))), weights, names))
	for _, budget := range []time.Duration{0, time.Nanosecond} { // one by one, and all together
		report := must(Check(t.Context(), s, CheckOptions{Budget: budget}))
		for _, finding := range report.Findings {
			if report.Passed || (finding.Outcome == Wrong) != slices.Contains(swapped, finding.Weight) {
				t.Errorf("with a budget of %v: got %+v", budget, finding)
			}
		}
	}
}

func TestInspect(t *testing.T) {
	s := subject(t, "gpt-legacy")
	in := must(Inspect(t.Context(), s, nil))
	var text bytes.Buffer
	in.WriteText(&text)
	for _, want := range []string{"input_ids  int64[batch sequence]", "an embedding table", "untied", "vekf", "No blockers"} {
		if !strings.Contains(text.String(), want) {
			t.Errorf("%s\nlacks %q", &text, want)
		}
	}
	count := 0
	for name, gradient := range corpusTensors("gpt-legacy", "expected") {
		if strings.HasPrefix(name, "grad/") {
			count += gradient.Len()
		}
	}
	if in.Parameters != count || !in.Trainable || !json.Valid(must(json.Marshal(in))) {
		t.Errorf("got %d parameters, want %d", in.Parameters, count)
	}
}

func TestMemoryFollowsTheOptimizers(t *testing.T) {
	const size = 100_000 // Inspect leaves out state of a bounded size, such as the 16 KB that the EKF adds to a tensor.
	methods := map[string]optimizer.Method{
		"sgd": optimizer.DefaultSGD(), "adamw": optimizer.DefaultAdamW(), "alise": alise.DefaultAdam(),
		"multiscale": vekf.DefaultFixedRate(), "vekf": vekf.Default(),
	}
	for _, state := range stateBytes {
		parameter := optimizer.Parameter{Name: "w", Shape: []int{size}, FanIn: 1, Value: make([]float32, size), Gradient: make([]float32, size)}
		held := 0
		for _, values := range must(methods[state.Optimizer].New([]optimizer.Parameter{parameter})).Save().Float32 {
			held += 4 * len(values)
		}
		if got := math.Round(float64(held) / size); got != float64(state.Bytes) {
			t.Errorf("%s holds %v bytes per weight, and inspect says %d", state.Optimizer, got, state.Bytes)
		}
	}
}
