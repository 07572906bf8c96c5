package graph_test

import (
	"errors"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	compiler "github.com/onnxtrain/onnxtrain/graph/internal/compile"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// untrainable holds a word of the reason for each model that must be refused. All others must train.
var untrainable = map[string]string{
	"burn_attention_is_causal":         "nothing to train",
	"burn_dropout":                     "nothing to train",
	"gonnx_scaler":                     "nothing to train",
	"ort_maui":                         "quantised",
	"ort_model_181031":                 "decision trees",
	"ort_vectorizer_sklearn":           "decision trees",
	"pykeio_upsample":                  "nothing to train",
	"yalue_0_dim_output":               "nothing to train",
	"yalue_dynamic_axes":               "nothing to train",
	"yalue_float16":                    "nothing to train",
	"yalue_multitype":                  "nothing to train",
	"yalue_several_inputs_and_outputs": "nothing to train",
	"yalue_sklearn_randomforest":       "decision trees",
}

func TestThirdPartyModels(t *testing.T) {
	folder := orttest.ThirdParty(t, "models")
	paths := slices.Concat(must(filepath.Glob(filepath.Join(folder, "*.onnx"))), must(filepath.Glob(filepath.Join(folder, "*", "*.onnx"))))
	if len(paths) == 0 {
		t.Fatalf("%s holds no models", folder)
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".onnx")
		t.Run(name, func(t *testing.T) {
			m, err := graph.Open(path)
			if name == "ort_candy_style" {
				m, err = graph.Parse(shrunkStyleModel(path))
			}
			if err != nil {
				t.Fatal(err)
			}
			parameters, err := m.Select(nil, nil)
			if reason, ok := untrainable[name]; ok {
				if refusal := (*graph.UnsupportedError)(nil); !errors.As(err, &refusal) || !strings.Contains(err.Error(), reason) {
					t.Fatalf("got %v, want a refusal about %q", err, reason)
				}
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			inputs, err := graph.MakeInputs(t.Context(), orttest.Runtime(t), m, 2, 1)
			if err != nil {
				t.Fatal(err)
			}
			checkGradients(t, m, parameters, inputs)
		})
	}
}

// shrunkStyleModel takes 44 pixels a side. At its own 720 the check takes minutes.
func shrunkStyleModel(path string) []byte {
	smaller := map[int64]int64{720: 44, 722: 46, 362: 24}
	model := must(onnxfile.Open(path))
	for _, info := range slices.Concat(model.Graph.Input, model.Graph.Output) {
		for _, dim := range info.GetType().GetTensorType().GetShape().GetDim() {
			if size, ok := smaller[dim.GetDimValue()]; ok {
				dim.Value = &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: size}
			}
		}
	}
	for _, node := range model.Graph.Node {
		for _, attribute := range node.Attribute {
			if attribute.GetName() == "output_shape" {
				attribute.Ints = []int64{smaller[attribute.Ints[0]], smaller[attribute.Ints[1]]}
			}
		}
	}
	return must(proto.Marshal(model))
}

// TestConvertedLayers checks each case's recorded output, most of which are of opset 6. Few have
// weights, so float inputs are made weights too.
func TestConvertedLayers(t *testing.T) {
	folder := orttest.ThirdParty(t, "onnx_pytorch_converted")
	for _, entry := range must(os.ReadDir(folder)) {
		t.Run(entry.Name(), func(t *testing.T) {
			file := func(name string) string { return filepath.Join(folder, entry.Name(), name) }
			m := must(graph.Open(file("model.onnx")))
			name, input := m.Inputs()[0].Name, readTensor(file("input_0.pb"))
			inputs := batch{name: input}
			near(t, "the output", predict(t, m, inputs)[m.Outputs()[0].Name], readTensor(file("output_0.pb")).Float32s())

			parameters, _ := m.Select(nil, nil) // empty if there is nothing to train
			if input.DType().IsFloat() {
				m, parameters, inputs = must(m.WithValues(inputs)), append(parameters, name), batch{}
			}
			checkGradients(t, m, parameters, inputs)
		})
	}
}

func readTensor(path string) *tensor.Tensor {
	stored := &onnxpb.TensorProto{}
	if err := proto.Unmarshal(must(os.ReadFile(path)), stored); err != nil {
		panic(err)
	}
	return must(onnxfile.Decode(stored))
}

// checkGradients compares the gradients of a squared error with finite differences, for all the
// weights together and for a few on their own.
func checkGradients(t *testing.T, m *graph.Model, parameters []string, inputs batch) {
	t.Helper()
	random := rand.New(rand.NewPCG(1, 2))
	loss, b := graph.MSE(), maps.Clone(inputs)
	loss.Output, b[graph.Target] = noisyOutput(t, m, inputs, random)
	program := compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: loss, Parameters: parameters, Example: b})
	if all := pieces(program, b); len(all) > 1 {
		b = all[0]
	}
	session := must(orttest.Runtime(t).Load(program.ONNX))
	defer session.Close()
	gradients := run(t, m, program, b).gradients
	lossAt := func(direction map[string][]float32, step float64) float64 {
		feeds := feed(m, program, b)
		for _, parameter := range program.Parameters {
			for i, along := range direction[parameter.Name] {
				feeds[parameter.Input].Float32s()[i] += float32(step) * along
			}
		}
		scores, sum := must(session.Run(t.Context(), feeds))[program.Scores], 0.0
		for i := range scores.Len() {
			sum += math.Pow(scores.At(i)-b[graph.Target].At(i), 2)
		}
		return sum / float64(scores.Len())
	}

	groups := [][]string{parameters}
	for _, i := range random.Perm(len(parameters))[:min(len(parameters), 2)] {
		groups = append(groups, parameters[i:i+1])
	}
	for i, group := range groups {
		direction, slope := tiltedDirection(gradients, group, random)
		if i == 0 && !(slope > 0) {
			t.Fatalf("the slope along the gradient is %v", slope)
		}
		var measured []float64
		agrees := slices.ContainsFunc([]float64{1e-2, 1e-3, 1e-1, 1e-4, 1e-5}, func(step float64) bool {
			measured = append(measured, (lossAt(direction, step)-lossAt(direction, -step))/(2*step))
			return math.Abs(measured[len(measured)-1]-slope) <= 0.01*math.Abs(slope)+1e-6
		})
		if !agrees {
			t.Errorf("%d weights from %q: the gradient's slope is %.5g, and finite differences give %.5g", len(group), group[0], slope, measured)
		}
	}
}

// noisyOutput returns the name of the first float output, and a target at a distance from it.
func noisyOutput(t *testing.T, m *graph.Model, inputs batch, random *rand.Rand) (string, *tensor.Tensor) {
	program := compile(t, m, graph.Request{Example: inputs})
	predicted := run(t, m, program, inputs)
	isFloat := func(o compiler.Output) bool { return predicted.last[o.Value].DType().IsFloat() }
	output := program.Outputs[slices.IndexFunc(program.Outputs, isFloat)]
	values := predicted.outputs[output.Name]
	for i := range values {
		values[i] += float32(random.NormFloat64())
	}
	piece := predicted.last[output.Value]
	shape := slices.Clone(piece.Shape())
	shape[0] = shape[0] * len(values) / piece.Len()
	return output.Name, tensor.MustNew(values, shape...)
}

// tiltedDirection returns a unit vector between the gradient of some weights and a random one, and
// the slope along it. The random half finds gradient that is missing, and the other lifts the
// slope above rounding.
func tiltedDirection(gradients map[string][]float32, names []string, random *rand.Rand) (map[string][]float32, float64) {
	squares, count := 0.0, 0
	for _, name := range names {
		for _, g := range gradients[name] {
			squares, count = squares+float64(g)*float64(g), count+1
		}
	}
	direction, slope := map[string][]float32{}, 0.0
	for _, name := range names {
		for _, g := range gradients[name] {
			along := 0.8*float64(g)/max(math.Sqrt(squares), 1e-30) + 0.6*random.Float64()*float64(1-2*random.IntN(2))/math.Sqrt(float64(count))
			direction[name], slope = append(direction[name], float32(along)), slope+along*float64(g)
		}
	}
	return direction, slope
}
