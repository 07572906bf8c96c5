package job

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ModelFile is a path, and the key or flag that gave it.
type ModelFile struct{ Path, GivenBy string }

// blame says which key or flag an error concerns. It returns nil for nil.
func (f ModelFile) blame(err error) error {
	if err == nil || f.GivenBy == "" {
		return err
	}
	return fmt.Errorf("%s: %w", f.GivenBy, err)
}

// ModelFiles names what a model is put together from. It needs a graph or a gradient graph.
type ModelFiles struct {
	Graph, Gradient, Weights ModelFile
	Names                    graph.GradientNames
}

// Open returns the model, and the weights that its file of weights marks for training, if any.
func (f ModelFiles) Open() (model *graph.Model, trainable []string, err error) {
	var weights map[string]*tensor.Tensor
	if f.Weights.Path != "" {
		if weights, trainable, err = readWeights(f.Weights.Path); err != nil {
			return nil, nil, f.Weights.blame(usererr.Mark(err))
		}
	}
	if f.Graph.Path != "" {
		if model, err = graph.Open(f.Graph.Path); err != nil {
			return nil, nil, f.Graph.blame(err)
		}
		if weights != nil {
			if model, err = model.WithValues(weights); err != nil {
				return nil, nil, f.Weights.blame(err)
			}
		}
	}
	limitGarbage()
	if f.Gradient.Path == "" {
		return model, trainable, nil
	}
	joint, err := graph.Open(f.Gradient.Path)
	if err == nil && model == nil {
		model, err = graph.FromGradientGraph(joint, weights, f.Names)
	} else if err == nil {
		model, err = model.WithGradientGraph(joint, f.Names)
	}
	return model, trainable, f.Gradient.blame(err)
}

// readWeights reads a safetensors file, or a checkpoint of ONNX Runtime's training API. The latter
// also says which weights train.
func readWeights(path string) (weights map[string]*tensor.Tensor, trainable []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()
	var start [8]byte
	if _, err := io.ReadFull(file, start[:]); err == nil && string(start[4:]) == "ODTC" {
		return graph.ReadORTCheckpoint(path)
	}
	read, err := safetensors.Read(path)
	// A PyTorch state_dict has this counter for each BatchNorm. No export does.
	maps.DeleteFunc(read.Tensors, func(name string, _ *tensor.Tensor) bool { return strings.HasSuffix(name, "num_batches_tracked") })
	return read.Tensors, nil, err
}

// OpenModel returns the config's model, with its new head and LoRA adapters in place.
func (j *Job) OpenModel(ctx context.Context) (model *graph.Model, trainable []string, err error) {
	m, seed := j.Config.Model, j.Config.Run.Seed
	if err := j.findModel(ctx); err != nil {
		return nil, nil, err
	}
	model, trainable, err = ModelFiles{
		Graph:    ModelFile{j.ModelFile.Path, "model.path"},
		Gradient: ModelFile{string(m.Gradient), "model.gradient"},
		Weights:  ModelFile{string(m.Weights), "model.weights"},
		Names:    graph.GradientNames(m.GradientNames),
	}.Open()
	if err == nil {
		model, err = j.withSource(model), j.findTokenizer(ctx, model)
	}
	if err == nil && len(m.State) > 0 {
		if model, err = model.WithState(m.State); err != nil {
			return nil, nil, fmt.Errorf("model.state: %w", err)
		}
	}
	if err == nil && m.Head.Outputs > 0 {
		model, err = j.attachHead(ctx, model, graph.Head{
			Value: j.headValue(model), Pool: graph.Pool(m.Head.Pool), Mask: m.Head.Mask, Outputs: m.Head.Outputs, Seed: seed,
		})
	}
	if err != nil || m.LoRA.Rank == 0 {
		return model, trainable, err
	}
	lora := graph.LoRA{Rank: m.LoRA.Rank, Alpha: float64(m.LoRA.Rank), Patterns: j.loraPatterns(), Seed: seed}
	if m.LoRA.Alpha != nil {
		lora.Alpha = *m.LoRA.Alpha
	}
	if model, err = model.WithLoRA(lora); err != nil {
		return nil, nil, fmt.Errorf("model.lora: %w", err)
	}
	return model, trainable, nil
}

func (j *Job) attachHead(ctx context.Context, model *graph.Model, head graph.Head) (*graph.Model, error) {
	runtime, err := j.Runtime()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(model.Outputs(), func(output tensor.Spec) bool { return output.Name == j.Config.Loss.Output }) {
		j.Config.Loss.Output = "" // The head's output takes its place.
	}
	if model, err = model.WithHead(ctx, runtime, head); err != nil {
		return nil, fmt.Errorf("model.head: %w", err)
	}
	return model, nil
}
