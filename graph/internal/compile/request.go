package compile

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The names under which a batch holds what is not an input of the model.
const (
	Target    = "target"
	Cotangent = "cotangent"
)

// Pass says what a program computes.
type Pass int

// The passes. All but the last are those of package graph.
const (
	Predict Pass = iota
	Evaluate
	Gradient
	FromCotangent
	// findBlockers differentiates every float output, and its program is never run.
	findBlockers
)

func (p Pass) hasLoss() bool { return p == Evaluate || p == Gradient }

func (p Pass) differentiates() bool { return p != Predict && p != Evaluate }

// Request is graph.Request, with parameters that are known to be the model's.
type Request struct {
	Pass       Pass
	Parameters []string
	Tables     []string
	Loss       loss.Settings
	// Output is the output that the loss applies to, or that is the loss. It may be empty.
	Output    string
	Example   batch.Batch
	NoDropout bool
	BatchNorm autodiff.BatchNormMode
	Tracked   map[string]string
	CustomOps bool
	Embed     bool
	NoLogits  bool
}

// Model is what compiling needs of a graph.Model.
type Model struct {
	Proto *onnxpb.ModelProto
	Table autodiff.Table
	// Weights holds the verdict on each stored tensor, and Warnings what to say of those that train.
	Weights  []weights.Weight
	Warnings map[string][]string
	// Exported is nil unless the framework exported the loss.
	Exported *Exported
}

// Exported is a graph in which a framework has written out a model's loss.
type Exported struct {
	// Bind returns the graph, with the model's weights in it.
	Bind func() (*onnxpb.ModelProto, error)
	Loss string
	// Target has no name if the loss needs none.
	Target tensor.Spec
	// Gradients names each weight's gradient. It is empty if the graph holds only the loss.
	Gradients map[string]string
	// Shared lists the values that take the model's weights.
	Shared []string
	// Whole is true if the model was cut out of this graph.
	Whole bool
}

// Blocked is the error for a model that cannot be differentiated.
type Blocked []autodiff.Blocker

func (Blocked) Error() string { return "the model cannot be trained" }
