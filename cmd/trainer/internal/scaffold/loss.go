package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (p *planner) hasHead() bool { return p.given.Model.Head.Outputs > 0 }

// outputs returns those that the model will have in training, less the ones that only observe a statistic.
func (p *planner) outputs() []tensor.Spec {
	if p.hasHead() {
		return []tensor.Spec{{Name: "output", DType: tensor.Float32, Shape: []int{tensor.Dynamic, p.given.Model.Head.Outputs}}}
	}
	observed := slices.Collect(maps.Values(p.given.Model.Tracked))
	return slices.DeleteFunc(p.model.Outputs(), func(output tensor.Spec) bool { return slices.Contains(observed, output.Name) })
}

// activation returns what the chosen output ends in. A new head ends in none.
func (p *planner) activation() string {
	if p.hasHead() {
		return ""
	}
	return p.model.Activation(p.task.Output.Name)
}

func (p *planner) chooseOutput() error {
	all := p.outputs()
	floats := slices.DeleteFunc(slices.Clone(all), func(s tensor.Spec) bool { return !s.DType.IsFloat() })
	named := func(names ...string) []tensor.Spec {
		return slices.DeleteFunc(slices.Clone(floats), func(s tensor.Spec) bool { return !slices.Contains(names, strings.ToLower(s.Name)) })
	}
	var why string
	switch given := cmp.Or(p.request.Output, p.given.Loss.Output); {
	case given != "":
		i := slices.IndexFunc(floats, func(s tensor.Spec) bool { return s.Name == given })
		if i < 0 {
			return usererr.Errorf("--output names %q, and the model's outputs of numbers are %v", given, floats)
		}
		p.task.Output, why = floats[i], "As given by --output"
	case len(floats) == 1:
		p.task.Output, why = floats[0], "The model's only output of numbers"
	case len(floats) == 0:
		return usererr.Errorf("none of the model's outputs %v holds numbers that a loss could apply to; run trainer inspect for more", all)
	case slices.ContainsFunc(floats, func(s tensor.Spec) bool { return strings.HasSuffix(s.Name, "_grad") }):
		return usererr.Errorf("%s is a gradient graph; write a config with model.gradient and model.weights, or give init the model's ordinary export", p.request.Model)
	case len(named("loss")) == 1 && p.request.Loss == "":
		p.task.Output, why = named("loss")[0], "Of the model's outputs, this is named as the loss"
	case len(named("logits", "logit", "scores", "prediction", "predictions")) == 1:
		p.task.Output = named("logits", "logit", "scores", "prediction", "predictions")[0]
		why = strings.TrimSuffix(p.doubt("The model has several outputs, and %q is taken for its name; give --output for another.", p.task.Output.Name), ".")
	default:
		return usererr.Errorf("the model has several outputs, %v; give --output NAME for the one that the loss applies to", floats)
	}
	p.result.Output = p.task.Output.Name
	p.doc.set("loss.kind", "", "")
	p.doc.set("loss.output", p.task.Output.Name, "%s: %v.", why, p.task.Output)
	return nil
}

// givenLoss returns the loss that the user has asked for, or nothing.
func (p *planner) givenLoss() graph.LossKind {
	if p.given.Given("loss.kind") {
		return p.given.Loss.Kind
	}
	return ""
}

// computesLoss reports whether the output is the loss itself.
func (p *planner) computesLoss() bool {
	output := p.task.Output
	labelled := slices.ContainsFunc(p.task.Inputs, func(input tensor.Spec) bool { return dataset.IsTargetName(input.Name) })
	scalar := output.Shape != nil && len(output.Shape) == 0 && (labelled || !p.task.SqueezesRow())
	return p.givenLoss() == graph.LossOutput || p.givenLoss() == "" && (scalar || strings.EqualFold(output.Name, "loss"))
}

// targetFacts is what the choice of loss needs to know about the target.
type targetFacts struct {
	// width counts the values in a row.
	width int
	// labels says that they are words or whole numbers, and pair that there are two different ones.
	labels, pair bool
	// zeroOrOne says that every value is one of those, and sumsToOne that each row's values do.
	zeroOrOne, sumsToOne bool
}

// chooseLoss goes by the model alone if target is nil.
func (p *planner) chooseLoss(target *targetFacts) {
	kind, why := p.givenLoss(), "As given by --loss."
	switch {
	case kind != "":
	case p.computesLoss():
		kind, why = graph.LossOutput, "The model computes its own loss."
	case target == nil:
		kind, why = p.lossForModel()
	default:
		kind, why = p.lossForTarget(*target)
	}
	p.task.Kind, p.result.Loss = kind.Target(), string(kind)
	p.doc.set("loss.kind", string(kind), "%s The kinds are cross_entropy, bce_with_logits, mse, l1, huber and output.", why)
}

func (p *planner) lossForModel() (graph.LossKind, string) {
	const guess = "Without data the loss is a guess from the output's shape; give --data FILE, or --loss KIND."
	switch activation := p.activation(); {
	case activation == "sigmoid":
		return graph.LossBCE, "The model ends in a sigmoid, so it answers yes or no."
	case activation != "":
		return graph.LossCrossEntropy, fmt.Sprintf("The model ends in %s, so it chooses among classes.", activation)
	case p.outputWidth() == 1 || p.mirrorsInput():
		return graph.LossMSE, p.doubt(guess)
	}
	return graph.LossCrossEntropy, p.doubt(guess)
}

func (p *planner) lossForTarget(target targetFacts) (graph.LossKind, string) {
	outputs, activation := p.outputWidth(), p.activation()
	oneEach := target.width == outputs || outputs == 0 && target.width > 1 && !target.labels
	switch {
	case outputs == 1 && target.pair && target.labels:
		return graph.LossBCE, "The model gives one score, and the target has two labels."
	case !oneEach && outputs != 1 && (target.labels || activation != ""):
		return graph.LossCrossEntropy, "The model gives a score for each class, and the target holds labels."
	case target.width > 1 && target.sumsToOne && activation != "sigmoid" && (target.zeroOrOne || activation != ""):
		return graph.LossCrossEntropy, "Each row's targets sum to 1, so they are shares of the classes."
	case target.zeroOrOne:
		return graph.LossBCE, "Each of the model's outputs has a target of 0 or 1."
	}
	return graph.LossMSE, "The target holds quantities."
}

// outputWidth returns the number of values that the model gives for a row, or 0 if that is open.
func (p *planner) outputWidth() int {
	if p.task.SqueezesRow() {
		return 1
	}
	return dataset.Width(p.task.Output)
}

// mirrorsInput reports whether the output is shaped like the only input, as an autoencoder's is.
func (p *planner) mirrorsInput() bool {
	inputs := p.task.Inputs
	return len(inputs) == 1 && inputs[0].DType.IsFloat() && p.outputWidth() > 1 && p.outputWidth() == dataset.Width(inputs[0])
}
