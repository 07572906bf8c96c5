package job

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// OpenModel returns the config's model, with its weights, head and adapters in place.
func OpenModel(ctx context.Context, cfg *config.Config, runtime *onnxrt.Runtime) (*graph.Model, error) {
	s := &Setup{Options: Options{Runtime: runtime}, Config: cfg}
	err := s.openModel(ctx)
	return s.Model, err
}

// openModel sets s.Model.
func (s *Setup) openModel(ctx context.Context) (err error) {
	var joint *graph.Model
	settings := s.Config.Model
	var weights map[string]*tensor.Tensor
	if settings.Weights != "" {
		if weights, s.trainable, err = ReadWeights(string(settings.Weights)); err != nil {
			return fmt.Errorf("model.weights: %w", err)
		}
	}
	if settings.Gradient != "" {
		if joint, err = graph.Open(string(settings.Gradient)); err != nil {
			return fmt.Errorf("model.gradient: %w", err)
		}
	}
	names := graph.GradientNames(settings.GradientNames)
	if settings.Path == "" {
		s.Model, err = graph.FromGradientGraph(joint, weights, names)
		return inKey("model.gradient", err)
	}
	if s.Model, err = graph.Open(string(settings.Path)); err != nil {
		return fmt.Errorf("model.path: %w", err)
	}
	if weights != nil {
		if s.Model, err = s.Model.WithValues(weights); err != nil {
			return fmt.Errorf("model.weights: %w", err)
		}
	}
	if joint != nil {
		s.Model, err = s.Model.WithGradientGraph(joint, names)
		return inKey("model.gradient", err)
	}
	return s.adaptModel(ctx)
}

// adaptModel attaches the new head and the LoRA adapters.
func (s *Setup) adaptModel(ctx context.Context) (err error) {
	seed := s.Config.Run.Seed
	if head := s.Config.Model.Head; head.Outputs > 0 {
		if s.Runtime == nil && s.OpenRuntime != nil {
			if s.Runtime, err = s.OpenRuntime(); err != nil {
				return err
			}
		}
		if _, replaced := findSpec(s.Model.Outputs(), s.Config.Loss.Output); replaced {
			s.Config.Loss.Output = "" // the head's output takes its place
		}
		s.Model, err = s.Model.WithHead(ctx, s.Runtime, graph.Head{
			Value: head.Value, Pool: graph.Pool(head.Pool), Mask: head.Mask, Outputs: head.Outputs, Seed: seed,
		})
		if err != nil {
			return fmt.Errorf("model.head: %w", err)
		}
	}
	if lora := s.Config.Model.LoRA; lora.Rank > 0 {
		alpha := float64(lora.Rank)
		if lora.Alpha != nil {
			alpha = *lora.Alpha
		}
		s.Model, err = s.Model.WithLoRA(graph.LoRA{Rank: lora.Rank, Alpha: alpha, Patterns: lora.Patterns, Seed: seed})
	}
	return inKey("model.lora", err)
}

// ReadWeights reads a safetensors file, or a checkpoint of ONNX Runtime's training API. The latter
// also says which weights train.
func ReadWeights(path string) (weights map[string]*tensor.Tensor, trainable []string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, usererr.Mark(err)
	}
	defer file.Close()
	var start [8]byte
	if _, err := io.ReadFull(file, start[:]); err == nil && string(start[4:]) == "ODTC" {
		weights, trainable, err = graph.ReadORTCheckpoint(path)
		return weights, trainable, usererr.Mark(err)
	}
	read, err := safetensors.Read(path)
	// A PyTorch state_dict has this counter for each BatchNorm. No export does.
	maps.DeleteFunc(read.Tensors, func(name string, _ *tensor.Tensor) bool { return strings.HasSuffix(name, "num_batches_tracked") })
	return read.Tensors, nil, usererr.Mark(err)
}

// inKey says which key of the config an error concerns. It returns nil for nil.
func inKey(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}
