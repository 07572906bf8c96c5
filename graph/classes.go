package graph

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
)

// ClassWeight is a weight of a last layer, and its axis that runs over the classes.
type ClassWeight struct {
	Name string
	Axis int
}

// WithClasses returns the model with one more class in an output for each label, and the weights
// that have grown: the layer's matrix, and then any bias. Labels in the graph or the metadata gain the new ones.
//
// A new class starts with the mean of the others' weights. It is thus never the answer until it is
// trained, and the odds among the others stay as they were.
func (m *Model) WithClasses(output string, labels ...string) (*Model, []ClassWeight, error) {
	if m.exported != nil {
		return nil, nil, blame.Input("the model cannot take new classes: its exported gradient graph fixes their number")
	}
	proto, grown, err := rewrite.AddClasses(m.working(), output, labels)
	if err != nil {
		return nil, nil, blame.Input("the model cannot take new classes: %w", err)
	}
	weights := make([]ClassWeight, len(grown))
	for i, weight := range grown {
		weights[i] = ClassWeight(weight)
	}
	return m.with(proto), weights, nil
}

// WithClasses returns the loss for a model with so many more classes. Each has the mean of any ClassWeights.
func (l Loss) WithClasses(added int) Loss {
	var mean float32
	for _, weight := range l.ClassWeights {
		mean += weight / float32(len(l.ClassWeights))
	}
	if len(l.ClassWeights) > 0 {
		l.ClassWeights = slices.Concat(l.ClassWeights, slices.Repeat([]float32{mean}, added))
	}
	return l
}
