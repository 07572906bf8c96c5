package graph

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// chooseOutputs finds the model's outputs, and has the probe cover whatever else the program returns.
func (b *builder) chooseOutputs() error {
	exported := b.model.exported
	if exported == nil || !b.hasLoss() {
		b.modelOutputs = slices.Clone(b.g.Outputs)
		return nil
	}
	b.g.Outputs = []ir.Output{{Name: b.output, Value: b.g.Value(b.output)}}
	for _, name := range b.Parameters {
		if gradient := b.gradients[name]; gradient != "" {
			b.g.Outputs = append(b.g.Outputs, ir.Output{Name: gradient, Value: b.g.Value(gradient)})
		}
	}
	if slices.ContainsFunc(b.g.Nodes(), func(node *ir.Node) bool { return node.Op == "RandomUniformLike" || node.Op == "Bernoulli" }) {
		b.warn("the exported graph draws its own random numbers, so its dropout ignores the seed and cannot be switched off")
	}
	if !exported.whole {
		return b.graftModel()
	}
	if b.prediction == "" {
		b.modelOutputs = b.g.Outputs[:1:1]
	} else {
		b.modelOutputs = []ir.Output{{Name: b.model.Outputs()[0].Name, Value: b.g.Value(b.prediction)}}
	}
	return nil
}

// graftModel computes the model's own outputs beside an exported graph, which does not return them.
// It adds none if the model cannot take that graph's inputs.
func (b *builder) graftModel() error {
	own, err := read(b.model.working())
	if err != nil {
		return err
	}
	for _, input := range own.Inputs {
		shared := b.g.Value(input.Name)
		if shared == nil || !(tensor.Spec{DType: input.DType, Shape: input.Shape}).Accepts(shared.Example) {
			return nil
		}
		input.Become(shared)
	}
	for _, name := range b.model.exported.shared {
		own.Value(name).Become(b.g.Value(name))
	}
	for domain, version := range own.Opsets {
		b.g.Opsets[domain] = max(b.g.Opsets[domain], version)
	}
	b.modelOutputs, b.g.Outputs = own.Outputs, append(b.g.Outputs, own.Outputs...)
	return nil
}

func (b *builder) addOutputs() {
	for _, output := range b.modelOutputs {
		value := b.trim(output.Value, b.plan.RowAxes[output.Name])
		name := b.result("output", output.Name, value)
		b.program.Outputs = append(b.program.Outputs, Output{Name: output.Name, Value: name, Scalar: value.Rank() == 0})
		if b.scores != nil && value.Source() == b.scores.Source() {
			b.program.Scores = name
		}
	}
	if b.scores != nil && b.program.Scores == "" {
		b.program.Scores = b.result("scores", b.output, b.scores)
	}
}

// trackedDecay is the share of a tracked statistic that is kept at each step, as for BatchNorm's.
const trackedDecay = 0.9

// readTracked returns a fresh graph in which the tracked inputs have examples.
func (t *task) readTracked() (*ir.Graph, error) {
	g, err := t.read()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(t.Tracked)) {
		v := g.Value(name)
		if v == nil || v.Producer != nil || v.DType != tensor.Float32 || !v.Static() {
			return nil, invalidInput("a tracked statistic must be a float input of a fixed shape, and %q is not; the model has %s",
				name, batch.List(t.model.Inputs()))
		}
		if v.Const == nil {
			if v.Example, err = tensor.Zeros(tensor.Float32, v.Shape...); err != nil {
				return nil, invalidModel(err)
			}
		}
	}
	return g, nil
}

func (b *builder) addStatistics() error {
	for _, s := range b.engine.Statistics {
		if b.model.exported != nil { // its gradient graph has them built in
			s.Value.Const, s.Value.Example = s.Value.Example, nil
			b.g.Inputs = slices.DeleteFunc(b.g.Inputs, func(v *ir.Value) bool { return v == s.Value })
			continue
		}
		b.addStatistic(s.Value, s.Observation, s.Decay)
		b.program.TrainingDiffers = b.program.TrainingDiffers || s.Observation != nil
	}
	for _, name := range sortedKeys(b.Tracked) {
		estimate := b.g.Value(name)
		at := slices.IndexFunc(b.modelOutputs, func(output ir.Output) bool { return output.Name == b.Tracked[name] })
		if at < 0 || !b.modelOutputs[at].Value.DType.IsFloat() || !slices.Equal(b.modelOutputs[at].Value.Seen, estimate.Shape) {
			return invalidInput("the tracked input %q needs a float output %q of its shape %v; the model has %s",
				name, b.Tracked[name], estimate.Shape, batch.List(b.declaredOutputs()))
		}
		var observation *ir.Value
		if b.differentiates() {
			observation = b.modelOutputs[at].Value
		}
		b.addStatistic(estimate, observation, trackedDecay)
	}
	if b.engine.Seed != nil {
		b.program.Seed, b.program.TrainingDiffers = b.engine.Seed.Name, true
	}
	return nil
}

func (b *builder) addStatistic(estimate, observation *ir.Value, decay float64) {
	statistic := Statistic{Name: estimate.Name, Input: estimate.Name, Shape: atLeastVector(estimate.Shape), Decay: decay}
	if observation != nil {
		statistic.Observation = b.result("observation", estimate.Name, observation)
	}
	b.program.Statistics = append(b.program.Statistics, statistic)
}
