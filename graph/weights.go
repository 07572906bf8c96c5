package graph

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Weight is a tensor that a model stores, as an initializer or in a Constant node.
type Weight struct {
	Name string
	// Aliases are the other names that patterns match: those of the nodes that apply it and, where an
	// exporter has renamed it to something like onnx::MatMul_12, the one that it had in its framework.
	Aliases []string
	DType   tensor.DType
	Shape   []int
	// Trainable is true if it trains by default.
	Trainable bool
	// Reason says why, or why not. It starts with "a guess" where the graph cannot tell.
	Reason string
	// Warnings says what to know before training it, such as that the exporter merged it with another.
	Warnings []string
}

// Weights lists the model's float tensors and its quantised weights. Shapes and indices are left
// out. It is empty if the graph cannot be read, and [Model.Select] then says why.
func (m *Model) Weights() []Weight {
	surveyed, err := m.verdicts()
	if err != nil {
		return nil
	}
	survey, _ := m.survey()
	var list []Weight
	for _, w := range surveyed {
		described := Weight{Name: w.Name, DType: tensor.DType(w.Tensor.GetDataType()), Shape: onnxfile.Shape(w.Tensor), Reason: w.Reason}
		if described.Trainable = m.trainsByDefault(w); !described.Trainable && w.Verdict == weights.Parameter && len(m.adapters) > 0 {
			described.Reason = "frozen, as the model has adapters"
		}
		described.Aliases, described.Warnings = slices.Clone(w.Aliases), slices.Clone(survey.Warnings[w.Name])
		list = append(list, described)
	}
	return list
}

// verdicts is the survey, overruled by an exported gradient graph, and with the aliases that adapters hide.
func (m *Model) verdicts() ([]weights.Weight, error) {
	survey, err := m.survey()
	if err != nil {
		return nil, blame.Model(err)
	}
	if m.exported == nil && m.aliases == nil {
		return survey.Weights, nil
	}
	list := slices.Clone(survey.Weights)
	for i, w := range list {
		if m.exported != nil {
			list[i].Verdict, list[i].Reason = m.exported.verdict(w)
		}
		if aliases, ok := m.aliases[w.Name]; ok {
			list[i].Aliases = aliases
		}
	}
	return list, nil
}

func (m *Model) trainsByDefault(w weights.Weight) bool {
	if len(m.adapters) == 0 || w.Verdict != weights.Parameter {
		return w.Verdict == weights.Parameter && !w.OnRequest
	}
	return slices.Contains(m.head, w.Name) || m.isAdapter(w.Name)
}

func namesOf(all []weights.Weight, keep func(weights.Weight) bool) []string {
	var names []string
	for _, w := range all {
		if keep(w) {
			names = append(names, w.Name)
		}
	}
	return names
}

func (m *Model) nothingToTrain(all []weights.Weight) error {
	if survey, err := m.survey(); err == nil && len(survey.Obstacles) > 0 {
		return unsupported(survey.Obstacles)
	}
	reason := "it has no float weights, so there is nothing to train"
	if constants := namesOf(all, func(w weights.Weight) bool { return w.Verdict == weights.Constant }); len(constants) > 0 {
		reason = "there is nothing to train: its float tensors look like constants (" + glob.Sample(constants) + "); name one to train it anyway"
	} else if len(all) > 0 {
		reason = "there is nothing to train: no gradient reaches any of its float tensors"
	}
	return unsupported([]autodiff.Blocker{{Reason: reason}})
}
