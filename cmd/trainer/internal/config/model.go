package config

import (
	"errors"

	"github.com/onnxtrain/onnxtrain/graph"
)

// Model says which graph trains, from which weights, and how it is adapted first.
type Model struct {
	// The ONNX file, or its `hf://` name. Required unless `model.gradient` is set.
	Path Path `key:"path"`
	// A gradient graph that the framework exported, with its own loss. It needs `model.path` or `model.weights`.
	Gradient      Path          `key:"gradient"`
	GradientNames GradientNames `key:"gradient_names"`
	// Values that replace the model's: safetensors, or a checkpoint of ONNX Runtime Training.
	Weights Path `key:"weights"`
	// A `tokenizer.json`, or `hash`. By default it is the one that comes with the model.
	Tokenizer Path `key:"tokenizer"`

	// Names or globs of the weights to train. By default all parameters, or with LoRA the adapters and a new head.
	Train []string `key:"train"`
	// Names or globs to take out of `model.train`.
	Freeze []string `key:"freeze"`
	Head   Head     `key:"head"`
	LoRA   LoRA     `key:"lora"`

	// Whether Dropout nodes drop during training.
	Dropout bool `key:"dropout"`
	// `as_exported` follows each node; `frozen` uses the stored statistics; `training` uses each batch's, and updates
	// them.
	BatchNorm string `key:"batch_norm" choices:"as_exported,frozen,training"`
	// Pairs of an input and an output. The input is fed a running estimate of the output.
	Tracked map[string]string `key:"tracked"`
	// Pairs of a recurrent input and the output that continues it.
	State     map[string]string `key:"state"`
	Estimator Estimator         `key:"estimator"`
}

// GradientNames names the parts of an exported gradient graph that does not follow the convention.
type GradientNames struct {
	// That graph's loss output, if not `loss`.
	Loss string `key:"loss"`
	// Its input for the labels, if not `target`.
	Target string `key:"target"`
	// Pairs of a weight and its gradient's output, if not `NAME_grad`.
	Gradients map[string]string `key:"gradients"`
}

// Head replaces the model's last layers with a fresh linear one.
type Head struct {
	// Above 0, a fresh linear layer (`head.weight`, `head.bias`) of so many outputs replaces the model's end.
	Outputs int `key:"outputs" min:"0"`
	// Where to cut the model: a value, or a weight for its layer's input. By default before a last linear layer.
	Value string `key:"value"`
	// `mean` over the tokens, the `first` token, the `average` of a feature map, or `none`. By default the value's rank
	// decides.
	Pool string `key:"pool"`
	// The input that marks real tokens. By default the one named like "mask".
	Mask string `key:"mask"`
}

// LoRA trains low-rank additions to the chosen weights instead of the weights.
type LoRA struct {
	// Above 0, low-rank adapters train in place of the weights.
	Rank int `key:"rank" min:"0"`
	// Adapters are scaled by alpha over rank. By default it equals the rank.
	Alpha *float64 `key:"alpha" min:"0"`
	// Names or globs of the layers to adapt. By default all.
	Patterns []string `key:"patterns"`
}

func defaultModel() Model {
	return Model{Dropout: true, BatchNorm: "as_exported", Estimator: defaultEstimator()}
}

// BatchNormMode returns model.batch_norm as the library takes it.
func (m Model) BatchNormMode() graph.BatchNormMode {
	return map[string]graph.BatchNormMode{
		"as_exported": graph.BatchNormAsExported,
		"frozen":      graph.BatchNormFrozen,
		"training":    graph.BatchNormTraining,
	}[m.BatchNorm]
}

func (m Model) validate() error {
	switch {
	case m.Path == "" && m.Gradient == "":
		return errors.New("model.path is not set: name the ONNX file to train")
	case m.Head.Outputs == 0 && m.Head != Head{}:
		return errors.New("model.head needs outputs: the number of classes or targets")
	case m.Gradient != "" && (m.Head.Outputs > 0 || m.LoRA.Rank > 0):
		return errors.New("model.head and model.lora change the graph, so they cannot be used with model.gradient")
	}
	return m.Estimator.validate()
}
