package graph

import (
	"github.com/onnxtrain/onnxtrain/graph/internal/compile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Cotangent is the name under which a batch holds the cotangent of [PassCotangent].
const Cotangent = compile.Cotangent

// Pass says what a [Program] computes.
type Pass int

const (
	// PassPredict computes the outputs, in inference mode.
	PassPredict Pass = iota
	// PassEvaluate computes the outputs and the loss, in inference mode.
	PassEvaluate
	// PassGradient computes the outputs, the loss and its gradients, in training mode.
	PassGradient
	// PassCotangent computes the outputs and the gradients of sum(scores * cotangent), in training
	// mode. Its batch holds a [Cotangent] in the shape of the program's Scores, and no target.
	PassCotangent
)

// BatchNormMode says which statistics BatchNorm uses in training mode.
type BatchNormMode int

const (
	// BatchNormAsExported follows each node's training_mode.
	BatchNormAsExported BatchNormMode = iota
	// BatchNormFrozen uses the running statistics and leaves them alone.
	BatchNormFrozen
	// BatchNormTraining uses each batch's statistics, and observes them.
	BatchNormTraining
)

// Request says what to [Compile]. Requests that differ only in Pass and Example give programs with
// the same Parameters and Statistics, in the same order.
type Request struct {
	Pass Pass
	// Parameters names the trained weights, as [Model.Select] returns them.
	Parameters []string
	// Tables names those of them whose rows the caller looks up, which [Model.Tables] must allow.
	Tables []string
	Loss   Loss
	// Example is a batch like those that will follow. It settles the form of the target, and the
	// dimensions that the model leaves open.
	Example map[string]*tensor.Tensor

	// NoDropout makes dropout the identity in training mode too.
	NoDropout bool
	BatchNorm BatchNormMode
	// Tracked maps an input of the model to the output that observes it. The input becomes a
	// [Statistic], and batches do not supply it.
	Tracked map[string]string

	// Unroll takes one step of a model with a state for each of the example's rows. See [Model.WithState].
	Unroll bool

	// CustomOps lets a program use the faster operators that package onnxrt adds to ONNX
	// Runtime, where the runtime has them. Such a program loads nowhere else.
	CustomOps bool
	// NoLogits lets a pass with [LossNextToken] leave out the logits of a large vocabulary, which it then
	// computes a slice at a time. The program has Best in their place.
	NoLogits bool
	// Embed keeps large frozen weights inside the graph, where the runtime can repack and fuse them,
	// at the price of its own copy. Tables, and matrices under CustomOps, stay among the program's Constants.
	Embed bool
}
