package graph

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Weight is a tensor that a model stores, as an initializer or in a Constant node.
type Weight struct {
	Name  string
	DType tensor.DType
	Shape []int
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
		if described.Trainable = m.trainsByDefault(w); !described.Trainable && w.Verdict == weights.Parameter {
			described.Reason = "frozen, as the model has adapters"
		}
		described.Warnings = slices.Clone(survey.Warnings[w.Name])
		list = append(list, described)
	}
	return list
}

// verdicts is the survey, overruled by an exported gradient graph.
func (m *Model) verdicts() ([]weights.Weight, error) {
	survey, err := m.survey()
	if err != nil {
		return nil, invalidModel(err)
	}
	if m.exported == nil {
		return survey.Weights, nil
	}
	list := slices.Clone(survey.Weights)
	for i, w := range list {
		list[i].Verdict, list[i].Reason = m.exported.verdict(w)
	}
	return list, nil
}

func (m *Model) trainsByDefault(w weights.Weight) bool {
	if len(m.adapters) == 0 || w.Verdict != weights.Parameter {
		return w.Verdict == weights.Parameter
	}
	return slices.Contains(m.head, w.Name) || m.isAdapter(w.Name)
}

// Select returns the weights to train, in the model's order. Train and freeze hold names or globs,
// in which * matches any run of characters. With no train it starts from the trainable [Weight]s.
// A glob picks among parameters only, and a full name also picks a tensor that looks like a constant.
// A pattern that matches nothing is an error.
func (m *Model) Select(train, freeze []string) ([]string, error) {
	all, err := m.verdicts()
	if err != nil {
		return nil, err
	}
	chosen := map[string]bool{}
	for _, w := range all {
		chosen[w.Name] = len(train) == 0 && m.trainsByDefault(w)
	}
	for _, pattern := range train {
		if err := pick(all, pattern, chosen); err != nil {
			return nil, err
		}
	}
	before := len(namesOf(all, func(w weights.Weight) bool { return chosen[w.Name] }))
	for _, pattern := range freeze {
		matched := matching(all, pattern)
		if len(matched) == 0 {
			return nil, matchesNothing(all, pattern)
		}
		for _, w := range matched {
			chosen[w.Name] = false
		}
	}
	names := namesOf(all, func(w weights.Weight) bool { return chosen[w.Name] })
	switch {
	case before == 0:
		return nil, m.nothingToTrain(all)
	case len(names) == 0:
		return nil, invalidInput("freezing %q leaves nothing to train", freeze)
	}
	return names, nil
}

func pick(all []weights.Weight, pattern string, chosen map[string]bool) error {
	matched := matching(all, pattern)
	if len(matched) == 0 {
		return matchesNothing(all, pattern)
	}
	picked := false
	for _, w := range matched {
		if w.Verdict == weights.Parameter || w.Verdict == weights.Constant && w.Name == pattern {
			chosen[w.Name], picked = true, true
		}
	}
	switch first := matched[0]; {
	case picked:
		return nil
	case first.Name == pattern:
		return invalidInput("%q cannot be trained (%s)", pattern, first.Reason)
	default:
		return invalidInput("the pattern %q matches no parameter, only tensors such as %q (%s)", pattern, first.Name, first.Reason)
	}
}

// matching prefers a weight of that very name, which may itself hold a glob's special characters.
func matching(all []weights.Weight, pattern string) []weights.Weight {
	if at := slices.IndexFunc(all, func(w weights.Weight) bool { return w.Name == pattern }); at >= 0 {
		return all[at : at+1]
	}
	return slices.DeleteFunc(slices.Clone(all), func(w weights.Weight) bool { return !glob.Match(pattern, w.Name) })
}

func matchesNothing(all []weights.Weight, pattern string) error {
	parameters := namesOf(all, func(w weights.Weight) bool { return w.Verdict == weights.Parameter })
	if len(parameters) == 0 {
		return invalidInput("the pattern %q matches no weight, and the model has no parameters", pattern)
	}
	return invalidInput("the pattern %q matches no weight; the model's parameters are %s", pattern, glob.Sample(parameters))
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
