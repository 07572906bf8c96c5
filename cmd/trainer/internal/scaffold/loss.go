package scaffold

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// chooseOutput sets p.task, whose kind of target is still to be chosen.
func (p *planner) chooseOutput() (err error) {
	loss, outputs := p.given.Loss.Build(), p.model.Outputs()
	if loss.Output == "" && slices.ContainsFunc(outputs, func(s tensor.Spec) bool { return strings.HasSuffix(s.Name, "_grad") }) {
		return usererr.Errorf("%s is a gradient graph; write a config with model.gradient and model.weights, or give init the model's ordinary export", p.given.Model.Path)
	}
	if p.stored, _, err = data.StoredLoss(p.model); err != nil {
		return err
	}
	loss.Kind, loss.Output = p.givenLoss(), cmp.Or(loss.Output, p.stored.Output, encoderOutput(outputs, "sentence_embedding", "last_hidden_state"))
	output, err := p.model.ScoredOutput(loss, p.given.Model.Tracked)
	if err != nil {
		return usererr.Errorf("%w; with init, give --output NAME", err)
	}
	loss.Output = output.Name
	p.task, err = data.NewTask(p.model, loss, p.given.Model.Tracked)
	p.find("loss.kind") // adds the key, so that it stands above loss.output
	p.set("loss.output", output.Name, "The loss applies to %v. Give --output for another.", output)
	return err
}

// givenLoss returns the loss that the user has asked for or that an export remembers, or nothing.
func (p *planner) givenLoss() graph.LossKind {
	if p.given.Given("loss.kind") {
		return p.given.Loss.Kind
	}
	return p.stored.Kind
}

// computesLoss reports whether the output is the loss itself.
func (p *planner) computesLoss() bool {
	output := p.task.Output
	labelled := slices.ContainsFunc(p.task.Inputs, func(input tensor.Spec) bool { return data.IsTargetName(input.Name) })
	scalar := output.Shape != nil && len(output.Shape) == 0 && (labelled || !p.task.SqueezesRow())
	return p.givenLoss() == graph.LossOutput || p.givenLoss() == "" && (scalar || strings.EqualFold(output.Name, "loss"))
}

// wantsLabels reports whether the loss or the model says that the target is a class.
func (p *planner) wantsLabels() bool {
	kind := p.givenLoss().Target()
	return kind == graph.TargetClasses || kind == graph.TargetBinary && p.outputWidth() == 1 || len(p.model.Labels(p.task.Output.Name)) > 0
}

func (p *planner) activation() string { return p.model.Activation(p.task.Output.Name) }

// targetFacts is what the choice of loss needs to know about the target.
type targetFacts struct {
	// width counts the values in a row.
	width int
	// labels says that they are words or whole numbers, and pair that there are two different ones.
	labels, pair bool
	// zeroOrOne says that every value is one of those, and sumsToOne that each row's values do.
	zeroOrOne, sumsToOne bool
}

// chooseLoss completes p.task. It goes by the model alone if target is nil.
func (p *planner) chooseLoss(target *targetFacts) error {
	kind, why := p.givenLoss(), "The model was trained with it."
	switch {
	case kind != "":
	case p.computesLoss():
		kind, why = graph.LossOutput, "The model computes its own loss."
	case target == nil:
		kind, why = p.lossForModel()
	default:
		kind, why = p.lossForTarget(*target)
	}
	p.set("loss.kind", kind, "%s The kinds are %s.", why, strings.Join(config.Choices("loss.kind"), ", "))
	written, err := p.config()
	if err != nil {
		return err
	}
	loss := written.Loss.Build()
	if loss.Output = p.task.Output.Name; kind == p.stored.Kind {
		loss.Kind = "" // the task then takes the rest of the export's loss too
	}
	p.task, err = data.NewTask(p.model, loss, written.Model.Tracked)
	return err
}

func (p *planner) reconstruct() {
	p.set("data.target", p.task.Inputs[0].Name, "The model's output is shaped like its input, so it learns to reconstruct that.")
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

func (p *planner) inputWidth() (width int) {
	for _, input := range p.task.Inputs {
		width += data.Width(input)
	}
	return width
}

// outputWidth returns the number of values that the model gives for a row, or 0 if that is open.
func (p *planner) outputWidth() int {
	if p.task.SqueezesRow() {
		return 1
	}
	return data.Width(p.task.Output)
}

// mirrorsInput reports whether the output is shaped like the only input, as an autoencoder's is.
func (p *planner) mirrorsInput() bool {
	inputs := p.task.Inputs
	return len(inputs) == 1 && inputs[0].DType.IsFloat() && p.outputWidth() > 1 && p.outputWidth() == data.Width(inputs[0])
}
