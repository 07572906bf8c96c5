package diagnose

import (
	"context"
	"errors"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// Inspection is what can be said of a model without data.
type Inspection struct {
	Inputs  []Value  `json:"inputs"`
	Outputs []Value  `json:"outputs"`
	Weights []Weight `json:"weights"`
	// Parameters counts the elements of the weights that would train.
	Parameters int `json:"parameters"`
	// Trainable is true if there are no blockers, and the search for them was complete.
	Trainable bool      `json:"trainable"`
	Blockers  []Blocker `json:"blockers"`
	// Unchecked says why the operators could not be checked, if they could not.
	Unchecked string   `json:"unchecked,omitempty"`
	Warnings  []string `json:"warnings"`
	Memory    []Memory `json:"memory"`
}

// Value is an input or an output. A dynamic dimension is -1.
type Value struct {
	Name  string `json:"name"`
	Type  string `json:"type"`
	Shape []int  `json:"shape"`
	// Activation is the normalisation that an output ends in.
	Activation string `json:"activation,omitempty"`

	dimNames []string
}

// Weight is a stored tensor, and whether it would train.
type Weight struct {
	Value
	// Aliases are the other names that patterns match.
	Aliases   []string `json:"aliases,omitempty"`
	Trainable bool     `json:"trainable"`
	Reason    string   `json:"reason"`
}

// Blocker is one reason why the model cannot be trained.
type Blocker struct {
	Node     string `json:"node,omitempty"`
	Operator string `json:"operator,omitempty"`
	Reason   string `json:"reason"`
}

// Memory is what weights, gradients and one optimizer's state take. Activations come on top.
type Memory struct {
	Optimizer string `json:"optimizer"`
	Bytes     int64  `json:"bytes"`
}

// Inspect describes a model. Blockers are part of the answer, and not errors. The batch may be nil.
func Inspect(ctx context.Context, s Subject, batch train.Batch) (*Inspection, error) {
	in := &Inspection{Inputs: []Value{}, Weights: []Weight{}, Blockers: []Blocker{}, Warnings: []string{}, Memory: []Memory{}}
	for _, input := range s.Model.Inputs() {
		in.Inputs = append(in.Inputs, valueOf(input))
	}
	for _, output := range s.Model.Outputs() {
		value := valueOf(output)
		value.Activation = s.Model.Activation(output.Name)
		in.Outputs = append(in.Outputs, value)
	}
	chosen, err := s.Model.Select(s.Train, nil)
	if err != nil && !errors.As(err, new(*graph.UnsupportedError)) {
		return nil, err
	}
	in.addWeights(s.Model, chosen)
	if err := in.addBlockers(ctx, s, chosen, batch); err != nil {
		if batch != nil || !errors.Is(err, graph.ErrInvalidInput) {
			return nil, err
		}
		in.Unchecked = err.Error()
	}
	in.Trainable = len(in.Blockers) == 0 && in.Unchecked == ""
	return in, nil
}

func valueOf(spec tensor.Spec) Value {
	value := Value{Name: spec.Name, Type: spec.DType.String(), Shape: spec.Shape, dimNames: spec.DimNames}
	if !spec.DType.Supported() {
		value.Type = "not numeric"
	}
	return value
}

func (in *Inspection) addWeights(model *graph.Model, chosen []string) {
	var stored int64
	for _, w := range model.Weights() {
		described := Weight{Value: valueOf(tensor.Spec{Name: w.Name, DType: w.DType, Shape: w.Shape}), Aliases: w.Aliases, Reason: w.Reason}
		switch described.Trainable = slices.Contains(chosen, w.Name); {
		case described.Trainable && !w.Trainable:
			described.Reason = "chosen by name; otherwise " + w.Reason
		case w.Trainable && !described.Trainable:
			described.Reason = "not chosen; otherwise " + w.Reason
		}
		in.Weights = append(in.Weights, described)
		stored += int64(tensor.Elements(w.Shape) * max(w.DType.Size(), 1))
		if described.Trainable {
			in.Parameters += tensor.Elements(w.Shape)
		}
	}
	if in.Parameters > 0 {
		in.Memory = memory(stored, in.Parameters)
	}
}

func (in *Inspection) addBlockers(ctx context.Context, s Subject, chosen []string, batch train.Batch) error {
	request := graph.Request{Loss: s.Loss, Example: batch}
	if len(s.Train) > 0 {
		request.Parameters = chosen
	}
	blockers, err := graph.Blockers(ctx, s.Runtime, s.Model, request)
	for _, blocker := range blockers {
		in.Blockers = append(in.Blockers, Blocker(blocker))
	}
	for _, w := range s.Model.Weights() {
		for _, warning := range w.Warnings {
			if slices.Contains(chosen, w.Name) && !slices.Contains(in.Warnings, warning) {
				in.Warnings = append(in.Warnings, warning)
			}
		}
	}
	return err
}

// trainerBytes is what a trainer holds for each weight that it trains: a value and a gradient.
const trainerBytes = 8

// stateBytes is each optimizer's state for one weight, under its default settings.
var stateBytes = []Memory{{"sgd", 4}, {"adamw", 8}, {"alise", 12}, {"multiscale", 24}, {"vekf", 48}}

func memory(stored int64, parameters int) []Memory {
	base := stored + trainerBytes*int64(parameters)
	var list []Memory
	for _, state := range stateBytes {
		list = append(list, Memory{state.Optimizer, base + state.Bytes*int64(parameters)})
	}
	return append(list, Memory{"full_ekf", base + min(vekf.DefaultFull().StateBytes(parameters), math.MaxInt64-base)})
}
