package graph

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// passAllOutputs differentiates every float output, only to find the blockers.
const passAllOutputs Pass = -1

// Compile builds the graph that a request asks for. It runs the model on a few rows of the example,
// to learn its shapes.
//
// A request or an example that does not fit the model gives [ErrInvalidInput], and a model that
// cannot be differentiated an [*UnsupportedError].
func Compile(ctx context.Context, rt Runtime, m *Model, request Request) (*Program, error) {
	if request.Pass < PassPredict || request.Pass > PassCotangent {
		return nil, invalidInput("the pass %d is unknown", request.Pass)
	}
	return compile(ctx, rt, m, request)
}

func compile(ctx context.Context, rt Runtime, m *Model, request Request) (*Program, error) {
	if rt == nil || m == nil {
		return nil, invalidInput("compiling needs a runtime and a model")
	}
	t, err := newTask(rt, m, request)
	if err != nil {
		return nil, err
	}
	program, err := t.compile(ctx)
	if errors.Is(err, ErrInvalidInput) && t.assumeBatchOfOne() {
		if retried, retryErr := t.compile(ctx); retryErr == nil {
			program, err = retried, nil
		}
	}
	if err != nil || request.Pass == passAllOutputs {
		return nil, err
	}
	if t.Pass == PassCotangent && t.Example[Cotangent] == nil {
		return program, nil // its shape is the program's to say
	}
	if err := program.Check(t.Example); err != nil {
		return nil, err
	}
	return program, nil
}

// compile probes with a few rows, and with the whole example only if that gives no program for it.
func (t *task) compile(ctx context.Context) (*Program, error) {
	if err := t.settleBatchSize(ctx); err != nil {
		return nil, blame(ctx, err)
	}
	if few := t.fewRows(); few != nil {
		program, err := t.build(ctx, few)
		if errors.As(err, new(*UnsupportedError)) || ctx.Err() != nil || err == nil && !slices.ContainsFunc(program.Inputs, t.misfits) {
			return program, err
		}
	}
	return t.build(ctx, t.onePiece())
}

func (t *task) misfits(input tensor.Spec) bool {
	return t.Example[input.Name] != nil && !input.Accepts(t.Example[input.Name])
}

// builder turns one reading of a model's graph into a program.
type builder struct {
	*task
	// example is the batch that the graph is probed with.
	example batch.Batch
	g       *ir.Graph
	engine  *autodiff.Engine
	program *Program

	// fed lists the graph's inputs that a batch supplies, and trained the parameters, with nil for
	// one that the graph lacks.
	fed, trained []*ir.Value
	// modelOutputs lists the model's outputs that are tensors.
	modelOutputs []ir.Output
	// scores is the value that the loss applies to, or nil.
	scores *ir.Value
	// targetFollowsRows is true if the target is sure to have a row for each of the batch's.
	targetFollowsRows bool
	// results lists the program's outputs.
	results []ir.Output
	// rows is the number of real rows in a padded chunk, or nil if nothing is padded.
	rows *ir.Value
}

func (t *task) build(ctx context.Context, example batch.Batch) (*Program, error) {
	g, err := t.readTracked()
	if err != nil {
		return nil, err
	}
	b := &builder{task: t, example: example, g: g, program: &Program{Chunk: t.chunk, wholeChunks: t.loss.Kind == loss.Output}}
	if err := b.probe(ctx); err != nil {
		return nil, blame(ctx, err)
	}
	seeds, err := b.addObjective()
	if err != nil {
		return nil, blame(ctx, err)
	}
	if err := b.addGradients(ctx, seeds); err != nil {
		return nil, err
	}
	if len(b.engine.Blockers) > 0 {
		return nil, unsupported(b.engine.Blockers)
	}
	if err := b.addStatistics(); err != nil {
		return nil, err
	}
	b.addOutputs()
	b.addInputs()
	b.noteLeanerBatches()
	return b.program, b.encode()
}

// probe makes the weights inputs, sets the graph to the request's mode and learns its shapes.
func (b *builder) probe(ctx context.Context) error {
	if b.plan.Freeing != nil {
		b.plan.Freeing.Apply(b.g)
	}
	b.fed = slices.DeleteFunc(slices.Clone(b.g.Inputs), func(v *ir.Value) bool { return b.Tracked[v.Name] != "" })
	batch.Feed(b.g, b.example)
	b.fixRows()
	if err := b.chooseOutputs(); err != nil {
		return err
	}
	b.warnOfOldRuntime()
	flow := weights.Trace(b.g, operators())
	for _, name := range b.Parameters {
		weight := b.g.Value(name)
		if b.trained = append(b.trained, weight); weight != nil {
			b.g.Promote(weight)
		}
	}
	for _, name := range sortedKeys(b.Tracked) {
		b.g.Promote(b.g.Value(name))
	}
	var err error
	if b.engine, err = autodiff.Prepare(ctx, blamingRuntime{b.runtime}, operators(), b.g, b.mode(ctx)); err != nil {
		return err
	}
	b.modelOutputs = slices.DeleteFunc(b.modelOutputs, func(o ir.Output) bool { return o.Value.DType.Size() == 0 })
	b.describeParameters(flow)
	return nil
}

func (b *builder) mode(ctx context.Context) autodiff.Mode {
	mode := autodiff.Mode{Training: b.differentiates(), NoDropout: b.NoDropout, BatchNorm: autodiff.BatchNormMode(b.BatchNorm)}
	mode.CustomOps = b.CustomOps && b.differentiates() && custom.Available(ctx, b.runtime)
	// A batch of one row gets a program of its own only if its rows lie along a dynamic axis 0.
	mode.MayRunOneRow = b.chunk > 0 || slices.ContainsFunc(b.fed, func(input *ir.Value) bool {
		return input.Rank() > 1 && slices.Contains(input.Shape[1:], tensor.Dynamic)
	})
	if b.model.exported != nil {
		mode.BatchNorm = autodiff.BatchNormAsExported
	}
	if len(b.gradients) > 0 {
		mode.NoDropout = false // the exported backward pass would still scale by the rate
	}
	return mode
}

func (b *builder) describeParameters(flow *weights.Flow) {
	survey, _ := b.model.survey() // newTask has checked it
	for i, name := range b.Parameters {
		parameter := Parameter{Name: name, FanIn: 1, Shape: atLeastVector(b.model.storedShape(name))}
		if b.trained[i] != nil {
			parameter.Input, parameter.FanIn = name, flow.FanIn(b.trained[i])
		}
		b.program.Parameters = append(b.program.Parameters, parameter)
		for _, warning := range survey.Warnings[name] {
			b.warn(warning)
		}
	}
}

func (b *builder) warn(warning string) {
	if !slices.Contains(b.program.Warnings, warning) {
		b.program.Warnings = append(b.program.Warnings, warning)
	}
}

// result makes a value an output of the program, and returns its name there.
func (b *builder) result(kind, name string, v *ir.Value) string {
	name = "onnxtrain/" + kind + "/" + name
	if v.Shape != nil && v.Rank() == 0 {
		v = v.ReshapeTo(1)
	}
	b.results = append(b.results, ir.Output{Name: name, Value: v})
	return name
}

// largeConstant is the size in bytes from which a frozen weight is an input, and so is held once
// however many programs read it. A smaller one is an initializer, which the runtime can repack.
const largeConstant = 1 << 18

func (b *builder) encode() error {
	b.g.Outputs = b.results
	if b.engine.Mode().CustomOps {
		custom.Simplify(b.g)
	}
	var large []*ir.Value
	ir.Walk(b.g.Roots(), func(node *ir.Node) {
		for _, input := range node.Inputs {
			if data := input.Constant(); data != nil && len(data.Bytes()) >= largeConstant {
				large = append(large, input.Source())
			}
		}
	})
	b.program.Constants = map[string]*tensor.Tensor{}
	for _, v := range large {
		if v.Const != nil {
			v.Name = "onnxtrain/constant/" + strconv.Itoa(len(b.program.Constants)) + "/" + v.Name
			b.program.Constants[v.Name] = v.Const
			b.g.Promote(v)
		}
	}
	var err error
	if b.program.ONNX, _, err = ir.Encode(b.g, 0); err != nil {
		return invalidModel(err)
	}
	return nil
}

func atLeastVector(shape []int) []int {
	if len(shape) == 0 {
		return []int{1}
	}
	return slices.Clone(shape)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
