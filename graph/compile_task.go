package graph

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// task is a request that has been checked against its model.
type task struct {
	Request
	runtime Runtime
	model   *Model

	// proto is the graph to compile: the model's own, a part of it, or its exported gradient graph.
	proto *onnxpb.ModelProto
	loss  loss.Settings
	// output is the output that the loss applies to, or that is the loss.
	output string
	// gradients holds the exported gradient of each weight.
	gradients map[string]string
	// For a graph that computes its own loss, targetInput is the input that takes the target, and
	// prediction the value that it is compared with. Either may be empty.
	targetInput, prediction string

	// inputs lists what the batch supplies to proto, under the batch's names.
	inputs []tensor.Spec
	// conformed is the example, with a graph's own target in the type and rank that it declares.
	conformed batch.Batch

	mismatch batch.Mismatch
	plan     batch.Plan
	chunk    int
}

func newTask(rt Runtime, m *Model, request Request) (*task, error) {
	t := &task{Request: request, runtime: rt, model: m, proto: m.working(), output: request.Loss.Output}
	t.loss = loss.Settings{
		Kind: string(request.Loss.Kind), ClassAxis: request.Loss.ClassAxis, ClassWeights: request.Loss.ClassWeights,
		LabelSmoothing: request.Loss.LabelSmoothing, IgnoreLabel: request.Loss.IgnoreLabel, Delta: request.Loss.Delta,
	}
	for _, step := range []func() error{t.checkParameters, t.chooseGraph, t.matchExample} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *task) hasLoss() bool { return t.Pass == PassEvaluate || t.Pass == PassGradient }

func (t *task) differentiates() bool { return t.Pass != PassPredict && t.Pass != PassEvaluate }

func (t *task) checkParameters() error {
	all, err := t.model.verdicts()
	if err != nil {
		return err
	}
	if survey, _ := t.model.survey(); len(survey.Foreign) > 0 {
		return unsupported(survey.Foreign)
	}
	verdicts := map[string]weights.Weight{}
	for _, w := range all {
		verdicts[w.Name] = w
	}
	listed := map[string]bool{}
	for _, name := range t.Parameters {
		switch w, ok := verdicts[name]; {
		case !ok:
			return matchesNothing(all, name)
		case w.Verdict == weights.Impossible:
			return invalidInput("%q cannot be trained (%s)", name, w.Reason)
		case listed[name]:
			return invalidInput("the parameter %q is listed twice", name)
		case t.Tracked[name] != "":
			return invalidInput("%q is both trained and tracked: freeze it", name)
		}
		listed[name] = true
	}
	if t.BatchNorm < BatchNormAsExported || t.BatchNorm > BatchNormTraining {
		return invalidInput("the BatchNorm mode %d is unknown", t.BatchNorm)
	}
	return nil
}

func (t *task) chooseGraph() (err error) {
	exported := t.model.exported
	switch {
	case exported != nil && len(t.Tracked) > 0:
		return invalidInput("a model with an exported gradient graph cannot track statistics")
	case exported != nil && !t.hasLoss():
		t.loss, t.output = loss.Settings{}, ""
		return nil
	case exported != nil:
		t.loss, t.output, t.targetInput = loss.Settings{Kind: loss.Output}, exported.loss, exported.target
		if t.Pass == PassGradient {
			t.gradients = exported.gradients
		}
		if t.proto, err = exported.bind(t.model); err != nil {
			return err
		}
	case t.loss.Kind == "" && !t.hasLoss():
		return nil
	default:
		if err := t.loss.Validate(); err != nil {
			return invalidInput("%w", err)
		}
	}
	if t.loss.Kind == loss.Output {
		return t.findOwnLoss()
	}
	return nil
}

// findOwnLoss finds the target and the prediction within a graph that computes its loss. A pass
// without a loss, whose batch has no target, gets the part of the graph up to the prediction.
func (t *task) findOwnLoss() (err error) {
	inputs := t.suppliedInputs()
	if t.targetInput == "" {
		t.targetInput = targetInput(inputs)
	}
	missing := slices.DeleteFunc(inputs, func(input tensor.Spec) bool { return t.Example[input.Name] != nil })
	if t.targetInput == "" && len(missing) == 1 && (t.Example[Target] != nil || !t.hasLoss() && len(t.Example) > 0) {
		t.targetInput = missing[0].Name
	}
	if t.output == "" {
		chosen, _ := loss.Choice{Tracked: t.Tracked, OwnLoss: true}.Among(t.model.Outputs())
		t.output = chosen.Name
	}
	if _, ok := findSpec(t.declaredOutputs(), t.output); !ok {
		return invalidInput("name the output that is the loss; the model has %s", batch.List(t.declaredOutputs()))
	}
	if t.targetInput != "" {
		t.prediction = rewrite.Prediction(t.proto, t.output, t.targetInput)
	}
	if t.hasLoss() || t.Pass == passAllOutputs || t.prediction == "" || t.Example[t.targetInput] != nil || t.Example[Target] != nil {
		return nil
	}
	if t.proto, err = rewrite.Forward(t.proto, t.prediction, t.targetInput); err != nil {
		return invalidModel(err)
	}
	t.loss, t.output, t.targetInput, t.prediction = loss.Settings{}, "", "", ""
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
		} else if input.Name == Target && t.hasLoss() {
			return invalidInput("the model has an input of its own named %q; if it computes its loss too, use the loss %q", Target, LossOutput)
		}
	}
	if t.mismatch, err = batch.Match(t.inputs, t.conformed, Target, Cotangent); err != nil {
		return invalidInput("%w", err)
	}
	if t.hasLoss() && t.loss.Kind != loss.Output && t.Example[Target] == nil {
		return invalidInput("the batch has no %q, which the loss %s needs beside %s", Target, t.loss.Kind, batch.List(t.inputs))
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

// read returns a fresh graph whose inputs have the batch's names.
func (t *task) read() (*ir.Graph, error) {
	g, err := read(t.proto)
	if err == nil && t.targetInput != "" {
		g.Value(t.targetInput).Name = t.targetName()
	}
	return g, err
}
