package compile

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// task is a request that has been matched with its model. Its Loss and Output are the settled ones.
type task struct {
	Request
	runtime autodiff.Runtime
	model   Model

	// proto is the graph to compile: the model's own, a part of it, or its exported gradient graph.
	proto *onnxpb.ModelProto
	// gradients holds the exported gradient of each weight.
	gradients map[string]string
	// For a graph that computes its own loss, targetInput is the input that takes the target, and
	// prediction the value that it is compared with. Either may be empty.
	targetInput, prediction string

	// inputs lists what the batch supplies to proto, under the batch's names.
	inputs []tensor.Spec
	// conformed is the example, with a graph's own target in the type and rank that it declares.
	conformed batch.Batch
	mismatch  batch.Mismatch
}

func newTask(rt autodiff.Runtime, m Model, request Request) (*task, error) {
	t := &task{Request: request, runtime: rt, model: m, proto: m.Proto}
	if err := t.chooseGraph(); err != nil {
		return nil, err
	}
	return t, t.matchExample()
}

func (t *task) chooseGraph() (err error) {
	exported := t.model.Exported
	switch {
	case exported != nil && len(t.Tracked) > 0:
		return blame.Input("a model with an exported gradient graph cannot track statistics")
	case exported != nil && !t.Pass.hasLoss():
		t.Loss, t.Output = loss.Settings{}, ""
		return nil
	case exported != nil:
		t.Loss, t.Output, t.targetInput = loss.Settings{Kind: loss.Output}, exported.Loss, exported.Target.Name
		if t.Pass == Gradient {
			t.gradients = exported.Gradients
		}
		if t.proto, err = exported.Bind(); err != nil {
			return err
		}
	case t.Loss.Kind == "" && !t.Pass.hasLoss():
		return nil
	default:
		if err := t.Loss.Validate(); err != nil {
			return blame.Input("%w", err)
		}
	}
	if t.Loss.Kind == loss.Output {
		return t.findOwnLoss()
	}
	return nil
}

// findOwnLoss finds the target and the prediction within a graph that computes its loss. A pass
// without a loss, whose batch has no target, gets the part of the graph up to the prediction.
func (t *task) findOwnLoss() (err error) {
	inputs := t.suppliedInputs()
	if t.targetInput == "" {
		t.targetInput = batch.TargetInput(inputs)
	}
	missing := slices.DeleteFunc(inputs, func(input tensor.Spec) bool { return t.Example[input.Name] != nil })
	if t.targetInput == "" && len(missing) == 1 && (t.Example[Target] != nil || !t.Pass.hasLoss() && len(t.Example) > 0) {
		t.targetInput = missing[0].Name
	}
	if t.Output == "" {
		chosen, _ := loss.Choice{Tracked: t.Tracked, OwnLoss: true}.Among(onnxfile.Outputs(t.model.Proto.GetGraph()))
		t.Output = chosen.Name
	}
	if _, ok := batch.Find(t.declaredOutputs(), t.Output); !ok {
		return blame.Input("name the output that is the loss; the model has %s", batch.List(t.declaredOutputs()))
	}
	if t.targetInput != "" {
		t.prediction = rewrite.Prediction(t.proto, t.Output, t.targetInput)
	}
	if t.Pass.hasLoss() || t.Pass == findBlockers || t.prediction == "" || t.Example[t.targetInput] != nil || t.Example[Target] != nil {
		return nil
	}
	if t.proto, err = rewrite.Forward(t.proto, t.prediction, t.targetInput); err != nil {
		return blame.Model(err)
	}
	t.Loss, t.Output, t.targetInput, t.prediction = loss.Settings{}, "", "", ""
	return nil
}

func (t *task) declaredOutputs() []tensor.Spec { return onnxfile.Outputs(t.proto.GetGraph()) }

func (t *task) suppliedInputs() []tensor.Spec {
	return slices.DeleteFunc(onnxfile.Inputs(t.proto.GetGraph()), func(input tensor.Spec) bool { return t.Tracked[input.Name] != "" })
}

// targetName is what the batch calls the graph's own target.
func (t *task) targetName() string {
	if t.Example[t.targetInput] == nil {
		return Target
	}
	return t.targetInput
}

func (t *task) matchExample() (err error) {
	t.inputs, t.conformed = t.suppliedInputs(), maps.Clone(t.Example)
	for i, input := range t.inputs {
		if input.Name == t.targetInput {
			t.inputs[i].Name = t.targetName()
			t.conformTarget(t.inputs[i])
		} else if input.Name == Target && t.Pass.hasLoss() {
			return blame.Input("the model has an input of its own named %q; if it computes its loss too, use the loss %q", Target, loss.Output)
		}
	}
	if t.mismatch, err = batch.Match(t.inputs, t.conformed, Target, Cotangent, RowWeights); err != nil {
		return blame.Input("%w", err)
	}
	if t.Example[RowWeights] != nil && t.Loss.Kind == loss.Output {
		return blame.Input("a model that computes its own loss takes no row weights")
	}
	if t.Pass.hasLoss() && t.Loss.Kind != loss.Output && t.Example[Target] == nil {
		return blame.Input("the batch has no %q, which the loss %s needs beside %s", Target, t.Loss.Kind, batch.List(t.inputs))
	}
	return nil
}

// conformTarget allows a graph's own target any numeric type, and [N] for [N 1] or the reverse.
// What still does not fit is left for the check that follows.
func (t *task) conformTarget(want tensor.Spec) {
	target := t.conformed[want.Name]
	if target == nil {
		return
	}
	if converted, err := target.Convert(want.DType); err == nil {
		target = converted
	}
	switch shape := target.Shape(); {
	case want.Shape == nil || len(shape) == 0:
	case len(shape) == len(want.Shape)+1 && len(shape) > 1 && shape[len(shape)-1] == 1:
		target, _ = target.Reshape(shape[:len(shape)-1]...)
	case len(shape) == len(want.Shape)-1 && want.Shape[len(shape)] == 1:
		target, _ = target.Reshape(append(shape, 1)...)
	}
	t.conformed[want.Name] = target
}

// read returns a fresh graph whose inputs have the batch's names, and in which the tracked ones have examples.
func (t *task) read() (*ir.Graph, error) {
	g, err := read(t.proto)
	if err != nil {
		return nil, err
	}
	if t.targetInput != "" {
		g.Value(t.targetInput).Name = t.targetName()
	}
	for _, name := range slices.Sorted(maps.Keys(t.Tracked)) {
		v := g.Value(name)
		if v == nil || v.Producer != nil || v.DType != tensor.Float32 || !v.Static() {
			return nil, blame.Input("a tracked statistic must be a float input of a fixed shape, and %q is not; the model has %s",
				name, batch.List(onnxfile.Inputs(t.model.Proto.GetGraph())))
		}
		if v.Const == nil {
			if v.Example, err = tensor.Zeros(tensor.Float32, v.Shape...); err != nil {
				return nil, blame.Model(err)
			}
		}
	}
	return g, nil
}
