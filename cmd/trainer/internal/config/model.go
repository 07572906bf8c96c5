package config

import (
	"errors"

	"github.com/onnxtrain/onnxtrain/graph"
)

// Model says which graph trains, from which weights, and how it is adapted first.
type Model struct {
	Path          Path          `key:"path"`
	Gradient      Path          `key:"gradient"`
	GradientNames GradientNames `key:"gradient_names"`
	Weights       Path          `key:"weights"`
	Tokenizer     Path          `key:"tokenizer"`

	Train  []string `key:"train"`
	Freeze []string `key:"freeze"`
	Head   Head     `key:"head"`
	LoRA   LoRA     `key:"lora"`

	Dropout   bool              `key:"dropout"`
	BatchNorm string            `key:"batch_norm" choices:"as_exported,frozen,training"`
	Tracked   map[string]string `key:"tracked"`
	State     map[string]string `key:"state"`
	Estimator Estimator         `key:"estimator"`
}

// GradientNames names the parts of an exported gradient graph that does not follow the convention.
type GradientNames struct {
	Loss      string            `key:"loss"`
	Target    string            `key:"target"`
	Gradients map[string]string `key:"gradients"`
}

// Head replaces the model's last layers with a fresh linear one.
type Head struct {
	Outputs int    `key:"outputs" min:"0"`
	Value   string `key:"value"`
	Pool    string `key:"pool"`
	Mask    string `key:"mask"`
}

// LoRA trains low-rank additions to the chosen weights instead of the weights.
type LoRA struct {
	Rank     int      `key:"rank" min:"0"`
	Alpha    *float64 `key:"alpha" min:"0"`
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
