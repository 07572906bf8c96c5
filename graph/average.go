package graph

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/onnxtrain/onnxtrain/graph/internal/average"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Compare names the float tensors in which another model differs from m. If they differ in anything
// else but metadata, the error says how.
func (m *Model) Compare(other *Model) (differing []string, err error) {
	return average.Compare(m.working(), other.working())
}

// Average returns the weighted mean of models with one graph. It has the first one's metadata.
//
// BatchNorm's statistics and built-in scalings become those of all the models' data together, and
// the dense layers next to a scaling are carried over into its units. What all share stays bit for bit.
func Average(models []*Model, weights []float64) (*Model, error) {
	if len(models) == 0 || len(models) != len(weights) || slices.Contains(models, nil) {
		return nil, blame.Input("an average needs models, and a weight for each")
	}
	if sum := floats.Sum(weights); !(slices.Min(weights) > 0) || math.IsNaN(sum) || math.IsInf(sum, 0) {
		return nil, blame.Input("the weights of an average must be finite and above 0, got %v", weights)
	}
	var protos []*onnxpb.ModelProto
	var differing []string
	for i, model := range models {
		names, err := models[0].Compare(model)
		if err != nil {
			return nil, blame.Input("model %d does not match the first: %w", i+1, err)
		}
		protos, differing = append(protos, model.working()), append(differing, names...)
	}
	shares := floats.ScaleTo(make([]float64, len(weights)), 1/floats.Sum(weights), weights)
	values, err := average.Values(protos, shares, differing)
	if err != nil {
		return nil, blame.Input("%w", err)
	}
	return models[0].WithValues(values)
}

// Scaling returns what [Model.WithScaling] built in for an input or an output, if anything.
func (m *Model) Scaling(name string) (_ Scaling, found bool) {
	terms, found := rewrite.FindScaling(m.working(), name)
	value := func(name string) *tensor.Tensor {
		stored, _ := m.Value(name) // A limit that is absent is nil.
		return stored
	}
	s := Scaling{name, value(terms.Mean), value(terms.Deviation), value(terms.Low), value(terms.High)}
	return s, found && s.Mean != nil && s.Deviation != nil
}
