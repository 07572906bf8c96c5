package compile

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// forward is one reading of the model's graph, whose weights are inputs and whose shapes are known.
type forward struct {
	g      *ir.Graph
	engine *autodiff.Engine
	// example is the batch that the graph was probed with.
	example batch.Batch
	padding padding
	// fed lists the graph's inputs that a batch supplies, and trained the parameters, with nil for
	// one that the graph lacks.
	fed, trained []*ir.Value
	// outputs lists the model's outputs that are tensors of numbers.
	outputs []ir.Output
}

// probe reads the graph, sets it to the request's mode and learns its shapes.
func probe(ctx context.Context, t *task, s sizing, example batch.Batch, d *draft) (*forward, error) {
	g, err := t.read()
	if err != nil {
		return nil, err
	}
	if s.plan.Freeing != nil {
		s.plan.Freeing.Apply(g)
	}
	f := &forward{g: g, example: example, padding: newPadding(s)}
	f.fed = slices.DeleteFunc(slices.Clone(g.Inputs), func(v *ir.Value) bool { return t.Tracked[v.Name] != "" })
	batch.Feed(g, example)
	s.fixRows(f.fed)
	if s.chunk > 0 && s.mismatch.Rows > s.chunk && t.Pass.differentiates() {
		d.warn(fmt.Sprintf("the graph's batch size is fixed at %d and cannot be freed, so larger batches run in pieces; "+
			"an export with a dynamic batch would train faster", s.chunk))
	}
	if err := f.chooseOutputs(t, d); err != nil {
		return nil, err
	}
	warnOfOldRuntime(t.runtime, g, d)
	flow := weights.Trace(g, t.model.Table)
	for _, name := range t.Parameters {
		weight := g.Value(name)
		if f.trained = append(f.trained, weight); weight != nil {
			g.Promote(weight)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.Tracked)) {
		g.Promote(g.Value(name))
	}
	lookUpInPlace(g)
	if f.engine, err = autodiff.Prepare(ctx, blame.Runtime{Runtime: t.runtime}, t.model.Table, g, f.mode(ctx, t, s)); err != nil {
		return nil, err
	}
	f.outputs = slices.DeleteFunc(f.outputs, func(o ir.Output) bool { return o.Value.DType.Size() == 0 })
	f.describeParameters(t, flow, d)
	return f, nil
}

func (f *forward) mode(ctx context.Context, t *task, s sizing) autodiff.Mode {
	mode := autodiff.Mode{Training: t.Pass.differentiates(), NoDropout: t.NoDropout, BatchNorm: t.BatchNorm, Embeds: t.Embed}
	mode.CustomOps = t.CustomOps && (t.Pass.differentiates() || predictsWithCustomOps(t)) && custom.Available(ctx, t.runtime)
	// A batch of one row gets a program of its own only if its rows lie along a dynamic axis 0.
	mode.MayRunOneRow = s.chunk > 0 || f.inputsVary()
	if t.model.Exported != nil {
		mode.BatchNorm = autodiff.BatchNormAsExported
	}
	if len(t.gradients) > 0 {
		mode.NoDropout = false // the exported backward pass would still scale by the rate
	}
	return mode
}

// results returns the model's outputs, and the values that a loss has taken over from.
func (f *forward) results(seeds []autodiff.Seed) (values []*ir.Value) {
	for _, output := range f.outputs {
		values = append(values, output.Value)
	}
	for _, seed := range seeds {
		values = append(values, seed.Value)
	}
	return values
}

// inputsVary reports whether an input has a dynamic dimension besides its batch.
func (f *forward) inputsVary() bool {
	return slices.ContainsFunc(f.fed, func(input *ir.Value) bool {
		return input.Rank() > 1 && slices.Contains(input.Shape[1:], tensor.Dynamic)
	})
}

func (f *forward) describeParameters(t *task, flow *weights.Flow, d *draft) {
	shapes := map[string][]int{}
	for _, w := range t.model.Weights {
		shapes[w.Name] = onnxfile.Shape(w.Tensor)
	}
	for i, name := range t.Parameters {
		parameter := Parameter{Name: name, FanIn: 1, Shape: atLeastVector(shapes[name])}
		if f.trained[i] != nil {
			parameter.Input, parameter.FanIn = name, flow.FanIn(f.trained[i])
		}
		d.Parameters = append(d.Parameters, parameter)
		for _, warning := range t.model.Warnings[name] {
			d.warn(warning)
		}
	}
}

// chooseOutputs finds the model's outputs, and has the probe cover whatever else the program returns.
func (f *forward) chooseOutputs(t *task, d *draft) error {
	exported := t.model.Exported
	if exported == nil || !t.Pass.hasLoss() {
		f.outputs = slices.Clone(f.g.Outputs)
		return nil
	}
	f.g.Outputs = []ir.Output{{Name: t.Output, Value: f.g.Value(t.Output)}}
	for _, name := range t.Parameters {
		if gradient := t.gradients[name]; gradient != "" {
			f.g.Outputs = append(f.g.Outputs, ir.Output{Name: gradient, Value: f.g.Value(gradient)})
		}
	}
	if slices.ContainsFunc(f.g.Nodes(), func(node *ir.Node) bool { return node.Op == "RandomUniformLike" || node.Op == "Bernoulli" }) {
		d.warn("the exported graph draws its own random numbers, so its dropout ignores the seed and cannot be switched off")
	}
	if !exported.Whole {
		return f.graftModel(t.model)
	}
	if t.prediction == "" {
		f.outputs = f.g.Outputs[:1:1]
	} else {
		f.outputs = []ir.Output{{Name: t.model.Proto.GetGraph().GetOutput()[0].GetName(), Value: f.g.Value(t.prediction)}}
	}
	return nil
}

// graftModel computes the model's own outputs beside an exported graph, which does not return them.
// It adds none if the model cannot take that graph's inputs.
func (f *forward) graftModel(m Model) error {
	own, err := read(m.Proto)
	if err != nil {
		return err
	}
	for _, input := range own.Inputs {
		shared := f.g.Value(input.Name)
		if shared == nil || !(tensor.Spec{DType: input.DType, Shape: input.Shape}).Accepts(shared.Example) {
			return nil
		}
		input.Become(shared)
	}
	for _, name := range m.Exported.Shared {
		own.Value(name).Become(f.g.Value(name))
	}
	for domain, version := range own.Opsets {
		f.g.Opsets[domain] = max(f.g.Opsets[domain], version)
	}
	f.outputs, f.g.Outputs = own.Outputs, append(f.g.Outputs, own.Outputs...)
	return nil
}
