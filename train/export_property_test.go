package train_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// recipe is one way to train a model. The zero value trains it as it is.
type recipe struct {
	head, lora, scaled bool
	// floats, if set, is the type of the model's weights and inputs.
	floats tensor.DType
}

// Every model gets one of these, and the small ones get them all.
var recipes = []recipe{
	{}, {head: true}, {lora: true, scaled: true}, {floats: tensor.Float16, scaled: true}, {floats: tensor.BFloat16, lora: true},
	{head: true, lora: true, floats: tensor.Float16}, {head: true, floats: tensor.BFloat16, scaled: true}, {scaled: true},
	{floats: tensor.Float64, lora: true, scaled: true},
}

func TestStockRuntimeReproducesTheTrainer(t *testing.T) {
	paths := must(filepath.Glob(corpusFile("*", "model.onnx")))
	paths = slices.DeleteFunc(paths, func(path string) bool { return strings.Contains(path, "-joint") })
	for i, path := range append(paths, "../models/digits_mlp.onnx", "../models/digits_cnn.onnx") {
		name := strings.TrimSuffix(strings.TrimSuffix(path, "/model.onnx"), ".onnx")
		chosen := []recipe{recipes[i%len(recipes)]}
		if strings.HasSuffix(name, "digits_mlp") || strings.HasSuffix(name, dropoutCase) {
			chosen = recipes
		}
		t.Run(filepath.Base(name), func(t *testing.T) {
			t.Parallel()
			for _, r := range chosen {
				t.Run(fmt.Sprintf("%+v", r), func(t *testing.T) { r.check(t, must(must(graph.Open(path)).Bytes())) })
			}
		})
	}
	for _, name := range []string{"mlp-joint", "lenet-joint"} {
		model := must(graph.FromGradientGraph(corpusModel(name), corpusTensors(name, "weights"), graph.GradientNames{}))
		trainer := newTrainer(t, model, train.Config{})
		must(trainer.Step(t.Context(), corpusBatch(name)))
		inputs := corpusBatch(name)
		delete(inputs, graph.Target)
		wantSameAnswers(t, trainer, inputs)
	}
}

// check trains for a few steps towards made-up values, and compares the export with the trainer.
func (r recipe) check(t *testing.T, file []byte) {
	ctx, runtime := t.Context(), orttest.Runtime(t)
	if r.floats != 0 {
		file = withFloats(file, r.floats)
	}
	model := must(graph.Parse(file))
	if r.head {
		model = must(model.WithHead(ctx, runtime, graph.Head{Value: model.Outputs()[0].Name, Outputs: 3}))
	}
	if r.lora {
		model = must(model.WithLoRA(graph.LoRA{Rank: 3, Alpha: 4}))
	}
	inputs := must(graph.MakeInputs(ctx, runtime, model, 4, 1))
	config := train.Config{
		Loss: graph.Loss{Kind: graph.LossMSE, Output: model.Outputs()[0].Name}, Optimizer: optimizer.SGD{LearningRate: 0.01}, ClipNorm: 1,
	}
	for _, input := range model.Inputs() {
		if !input.DType.IsFloat() {
			continue
		}
		if r.scaled {
			config.Standardize.Inputs = append(config.Standardize.Inputs, input.Name)
			inputs[input.Name] = shifted(inputs[input.Name], 30, 100)
		}
		inputs[input.Name] = must(must(inputs[input.Name].Convert(input.DType)).Convert(tensor.Float32))
	}
	config.Standardize.Target, config.Standardize.Fixed = r.scaled, r.scaled
	batch := noisy(train.Batch{graph.Target: served(t, must(model.ForInference(nil)), inputs)[config.Loss.Output]}, 1)
	batch[graph.Target] = shifted(batch[graph.Target], 5, 20)
	for name, value := range inputs {
		batch[name] = value
	}
	trainer := newTrainer(t, model, config)
	if r.scaled {
		check(t, trainer.Calibrate(batch))
	}
	for range 2 {
		must(trainer.Step(ctx, batch))
	}
	wantSameAnswers(t, trainer, inputs)
}

// served feeds a stock runtime raw inputs, in the types that the model declares.
func served(t *testing.T, model *graph.Model, inputs train.Batch) map[string]*tensor.Tensor {
	typed := train.Batch{}
	for _, input := range model.Inputs() {
		typed[input.Name] = must(inputs[input.Name].Convert(input.DType))
	}
	return orttest.RunStock(t, must(model.Bytes()), typed)
}

func wantSameAnswers(t *testing.T, trainer *train.Trainer, inputs train.Batch) {
	t.Helper()
	wantAllClose(t, served(t, must(trainer.Model()), inputs), must(trainer.Predict(t.Context(), inputs)), 1e-4)
}

func shifted(t *tensor.Tensor, gain, offset float32) *tensor.Tensor {
	values := slices.Clone(t.Float32s())
	for i := range values {
		values[i] = values[i]*gain + offset
	}
	return tensor.MustNew(values, t.Shape()...)
}

// withFloats stores a model's weights, and takes its inputs, in another type. Its
// outputs stay float32, so that they show any difference.
func withFloats(file []byte, dtype tensor.DType) []byte {
	var model onnxpb.ModelProto
	must(0, proto.Unmarshal(file, &model))
	g := model.Graph
	var casts []*onnxpb.NodeProto
	castFrom := func(name string) *string {
		casts = append(casts, &onnxpb.NodeProto{
			OpType: new("Cast"), Input: []string{name + "/stored"}, Output: []string{name},
			Attribute: []*onnxpb.AttributeProto{{Name: new("to"), Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(tensor.Float32))}},
		})
		return new(name + "/stored")
	}
	stored := map[string]bool{}
	for _, t := range g.Initializer {
		stored[t.GetName()] = true
		if t.GetDataType() != int32(tensor.Float32) || len(t.Dims) == 0 {
			continue
		}
		if narrow, err := must(tensor.FromBytes(tensor.Float32, t.RawData, len(t.RawData)/4)).Convert(dtype); err == nil {
			t.Name, t.DataType, t.RawData = castFrom(t.GetName()), new(int32(dtype)), narrow.Bytes()
		}
	}
	g.Input = slices.DeleteFunc(g.Input, func(input *onnxpb.ValueInfoProto) bool { return stored[input.GetName()] })
	for _, input := range g.Input {
		if declared := input.GetType().GetTensorType(); declared.GetElemType() == int32(tensor.Float32) {
			input.Name, declared.ElemType = castFrom(input.GetName()), new(int32(dtype))
		}
	}
	g.Node = append(casts, g.Node...)
	return must(proto.Marshal(&model))
}
