package train

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// FrozenPart is the start of a trainer's model, which gives the same outputs however long that trains. A
// caller who keeps them need not compute them again: the trainer takes the batches of [FrozenPart.Join] as it
// does any other. The caller checks that a row's outputs do not depend on the rows beside it.
type FrozenPart struct {
	predictor *Trainer
	// spared names the model's inputs that only this part reads.
	spared []string
}

// Splits returns the [graph.Model.Splits] of the trainer's model. There is none under replay, while the
// inputs' scales still move, or for a trainer of a [Backbone].
func (t *Trainer) Splits() []graph.Split {
	if t.shared || t.config.Replay > 0 || t.config.Standardize.enabled() && !t.config.Standardize.Fixed {
		return nil
	}
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.plans.model.Splits(t.plans.request)
}

// FrozenPart runs the first part of a split on an example, whose axis 1 may have another length in other batches
// if padded is set. The trainer then takes that part's outputs, and no longer those of an earlier one.
func (t *Trainer) FrozenPart(ctx context.Context, split graph.Split, example Batch, padded bool) (_ *FrozenPart, err error) {
	if err := t.lock(); err != nil {
		return nil, err
	}
	defer t.learning.Unlock()
	plans := &planCache{runtime: t.plans.runtime, model: split.Frozen, request: graph.Request{CustomOps: true, Embed: true}}
	part := &FrozenPart{}
	if part.predictor, err = (&Backbone{model: split.Frozen, plans: plans, cannotLearn: errNoOptimizer}).trainer(false); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, part.Close())
		}
	}()
	part.predictor.scaler.copyOf(t.scaler)
	outputs, err := part.Run(ctx, example)
	if err != nil {
		return nil, err
	}
	specs, err := crossing(split.Frozen, example, outputs, padded)
	if err != nil {
		return nil, err
	}
	rest, err := split.Rest(specs)
	if err != nil {
		return nil, err
	}
	for _, input := range t.model.Inputs() {
		if !slices.ContainsFunc(rest.Inputs(), func(kept tensor.Spec) bool { return kept.Name == input.Name }) {
			part.spared = append(part.spared, input.Name)
		}
	}
	t.plans.rest.Store(rest)
	return part, nil
}

// crossing declares the frozen part's outputs. Their rows are fixed if the model's are, so that the rest is freed alike.
func crossing(frozen *graph.Model, example, outputs Batch, padded bool) (specs []tensor.Spec, err error) {
	first := frozen.Inputs()[0]
	given := example[first.Name].Shape()
	for _, name := range slices.Sorted(maps.Keys(outputs)) {
		shape := slices.Clone(outputs[name].Shape())
		if len(first.Shape) == 0 || len(shape) == 0 || shape[0] != given[0] {
			return nil, invalidInput("%q does not have the batch's rows along axis 0", name)
		}
		if shape[0] = first.Shape[0]; padded && len(shape) > 2 && len(given) > 1 && shape[1] == given[1] {
			shape[1] = tensor.Dynamic
		}
		specs = append(specs, tensor.Spec{Name: name, DType: outputs[name].DType(), Shape: shape})
	}
	return specs, nil
}

// Run returns the part's outputs for a batch.
func (f *FrozenPart) Run(ctx context.Context, batch Batch) (Batch, error) {
	inputs := Batch{}
	for _, input := range f.predictor.model.Inputs() {
		if value := batch[input.Name]; value != nil {
			inputs[input.Name] = value
		}
	}
	return f.predictor.Predict(ctx, inputs)
}

// Spares reports whether the rest of the model does without an input.
func (f *FrozenPart) Spares(input string) bool { return slices.Contains(f.spared, input) }

// Join returns a batch with the part's outputs for it, and without the inputs that it spares.
func (f *FrozenPart) Join(batch, outputs Batch) Batch {
	joined := maps.Clone(batch)
	maps.DeleteFunc(joined, func(name string, _ *tensor.Tensor) bool { return f.Spares(name) })
	maps.Copy(joined, outputs)
	return joined
}

// Close frees the part's graphs.
func (f *FrozenPart) Close() error { return f.predictor.Close() }

// modelFor returns the rest of the model for a batch that holds the frozen part's outputs, and else the whole.
func (c *planCache) modelFor(batch Batch) *graph.Model {
	if rest := c.rest.Load(); rest != nil && batch[rest.Inputs()[0].Name] != nil {
		return rest
	}
	return c.model
}
