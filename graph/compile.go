package graph

import (
	"context"
	"errors"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/compile"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Target is the name under which a batch holds its labels or regression targets.
const Target = compile.Target

// RowWeights is the name under which a batch may hold a float32 weight for each row. The loss is then
// the mean of each term times its row's weight.
const RowWeights = compile.RowWeights

// Runtime runs ONNX graphs. This package has no shape inference of its own, and learns ranks and
// dimensions by running the model. *onnxrt.Runtime is one.
//
// Two more methods are used if they are there. Provider() string names the execution provider, and
// any but "CPU" gets standard operators only. Version() string lets a known fault be warned of.
type Runtime interface {
	// Describe loads a serialised model and returns the runtime's own inference of its outputs.
	Describe(ctx context.Context, model []byte) ([]tensor.Spec, error)
	// Run loads a serialised model, runs it once and returns the outputs that are tensors.
	Run(ctx context.Context, model []byte, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error)
}

// Program is an ONNX graph that is ready to run, in its field ONNX, and what its inputs and outputs
// mean. Trained weights and statistics are inputs, so whoever runs it owns them. Package train does.
type Program = compile.Program

// Statistic is state of a [Program] that is estimated rather than trained, such as BatchNorm's running mean.
type Statistic = compile.Statistic

// Compile builds the graph that a request asks for. It runs the model on a few rows of the example,
// to learn its shapes.
//
// A request or an example that does not fit the model gives [ErrInvalidInput], and a model that
// cannot be differentiated an [*UnsupportedError].
func Compile(ctx context.Context, rt Runtime, m *Model, request Request) (*Program, error) {
	if request.Pass < PassPredict || request.Pass > PassCotangent {
		return nil, blame.Input("the pass %d is unknown", request.Pass)
	}
	source, err := m.source(rt, request)
	if err != nil {
		return nil, err
	}
	compiled := request.forCompiler()
	if request.Unroll {
		if source.Proto, err = m.unrolled(request); err != nil {
			return nil, err
		}
		if output, err := m.ScoredOutput(request.Loss, nil); err == nil { // After an error, the target may still settle the output.
			compiled.Output = output.Name
		}
	}
	program, err := compile.Compile(ctx, rt, source, compiled)
	return program, publicError(err)
}

// source checks a request against the model, and returns the compiler's view of the model.
func (m *Model) source(rt Runtime, request Request) (compile.Model, error) {
	if rt == nil || m == nil {
		return compile.Model{}, blame.Input("compiling needs a runtime and a model")
	}
	all, err := m.verdicts()
	if err != nil {
		return compile.Model{}, err
	}
	survey, _ := m.survey() // verdicts has checked it
	if len(survey.Foreign) > 0 {
		return compile.Model{}, unsupported(survey.Foreign)
	}
	source := compile.Model{Proto: m.running(), Table: operators(), Weights: all, Warnings: survey.Warnings}
	if e := m.exported; e != nil {
		target, _ := m.Target()
		source.Exported = &compile.Exported{
			Bind: func() (*onnxpb.ModelProto, error) { return e.bind(m) },
			Loss: e.loss, Target: target, Gradients: e.gradients, Shared: e.shared, Whole: e.whole,
		}
	}
	return source, request.check(all)
}

func (r Request) check(all []weights.Weight) error {
	verdicts := map[string]weights.Weight{}
	for _, w := range all {
		verdicts[w.Name] = w
	}
	listed := map[string]bool{}
	for _, name := range r.Parameters {
		switch w, ok := verdicts[name]; {
		case !ok:
			return matchesNothing(all, name)
		case w.Verdict == weights.Impossible:
			return blame.Input("%q cannot be trained (%s)", name, w.Reason)
		case listed[name]:
			return blame.Input("the parameter %q is listed twice", name)
		case r.Tracked[name] != "":
			return blame.Input("%q is both trained and tracked: freeze it", name)
		}
		listed[name] = true
	}
	if r.BatchNorm < BatchNormAsExported || r.BatchNorm > BatchNormTraining {
		return blame.Input("the BatchNorm mode %d is unknown", r.BatchNorm)
	}
	return nil
}

func (r Request) forCompiler() compile.Request {
	return compile.Request{
		Pass: compile.Pass(r.Pass), Parameters: r.Parameters, Tables: r.Tables, Output: r.Loss.Output, Example: r.Example,
		NoDropout: r.NoDropout, BatchNorm: autodiff.BatchNormMode(r.BatchNorm), Tracked: r.Tracked, CustomOps: r.CustomOps, Embed: r.Embed,
		NoLogits: r.NoLogits,
		Loss: loss.Settings{
			Kind: string(r.Loss.Kind), ClassAxis: r.Loss.ClassAxis, ClassWeights: r.Loss.ClassWeights,
			LabelSmoothing: r.Loss.LabelSmoothing, IgnoreLabel: r.Loss.IgnoreLabel, Delta: r.Loss.Delta,
		},
	}
}

func publicError(err error) error {
	if blocked := compile.Blocked(nil); errors.As(err, &blocked) {
		return unsupported(blocked)
	}
	return err
}
