package graph

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// standardizedKey tells other tools, in the metadata, that a model takes or gives raw units.
const standardizedKey = "onnxtrain.standardized"

// Scaling standardises one input or output. Its tensors broadcast against that value.
type Scaling struct {
	Name            string
	Mean, Deviation *tensor.Tensor
	// Low and High limit an input once it is standardised. They may be nil.
	Low, High *tensor.Tensor
}

// WithScaling returns a model that takes and gives raw units, under the same names: an input x
// becomes (x-Mean)/Deviation, and an output y becomes y*Deviation+Mean. An output of 16 bits becomes
// float32, which can hold those units. An exported gradient graph would no longer describe the model,
// and is dropped.
func (m *Model) WithScaling(scalings ...Scaling) (*Model, error) {
	if len(scalings) == 0 {
		return m, nil
	}
	proto := m.proto()
	for _, s := range scalings {
		var err error
		if proto, err = rewrite.Scale(proto, rewrite.Scaling(s)); err != nil {
			return nil, blame.Input("%w", err)
		}
	}
	scaled := *m
	scaled.exported = nil
	return scaled.with(proto).WithMetadata(standardizedKey, "true"), nil
}

// Standardizes reports whether an input or an output has the scaling of [Model.WithScaling] built
// in. Under a new head the inputs keep theirs, and the head's output has none.
func (m *Model) Standardizes(name string) bool { return rewrite.IsScaled(m.outline, name) }
