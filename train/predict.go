package train

import (
	"context"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Predict runs the model in inference mode and returns its outputs, which the caller owns. A
// target in the batch is ignored.
//
// Any number of predictions may run beside each other and beside a step. Each sees the weights from
// wholly before or wholly after an update, and every update that has returned. The first to meet an
// update may wait for it. From then on each update publishes a copy of the weights, and none waits.
// Large embedding tables are not copied, so with one a prediction waits for the optimizer's part of a step.
func (t *Trainer) Predict(ctx context.Context, batch Batch) (map[string]*tensor.Tensor, error) {
	result, err := t.borrowAndInfer(ctx, graph.PassPredict, withoutTarget(t.model, batch))
	return result.Outputs, err
}

// Evaluate is Predict with the loss, and with each row's. It learns nothing.
func (t *Trainer) Evaluate(ctx context.Context, batch Batch) (Result, error) {
	return t.borrowAndInfer(ctx, graph.PassEvaluate, batch)
}

func withoutTarget(model *graph.Model, batch Batch) Batch {
	isTarget := func(input tensor.Spec) bool { return input.Name == graph.Target }
	_, hasTarget := batch[graph.Target]
	if hasTarget = hasTarget && !slices.ContainsFunc(model.Inputs(), isTarget); !hasTarget && batch[graph.RowWeights] == nil {
		return batch
	}
	batch = maps.Clone(batch)
	if delete(batch, graph.RowWeights); hasTarget {
		delete(batch, graph.Target)
	}
	return batch
}

func (t *Trainer) borrowAndInfer(ctx context.Context, pass graph.Pass, batch Batch) (Result, error) {
	t.predicting.RLock()
	defer t.predicting.RUnlock()
	if t.closed {
		return Result{}, ErrClosed
	}
	v, releaseTables := t.visible.borrowFor(t.weights)
	defer t.visible.giveBack(v)
	defer releaseTables()
	return t.infer(ctx, v, pass, batch, (*scaler).forPrediction, releaseTables)
}

// infer calls releaseTables once it has read all that it needs of them.
func (t *Trainer) infer(ctx context.Context, v *view, pass graph.Pass, batch Batch, scale func(*scaler, Batch) (Batch, error), releaseTables func()) (Result, error) {
	batch, err := scale(v.scaler, batch)
	if err != nil {
		return Result{}, err
	}
	batch = t.plans.withState(batch)
	p, err := t.plans.acquire(ctx, pass, batch)
	if err != nil {
		return Result{}, err
	}
	defer p.done()
	inputs, err := p.state(t.weights, v.values, v.statistics)
	if err != nil {
		return Result{}, err
	}
	total, err := p.each(batch, func(piece Batch, _ int) (outcome, error) {
		piece, err := p.withRows(ctx, piece, t.updater)
		if err != nil {
			return outcome{}, err
		}
		if p.Chunk == 0 {
			releaseTables()
		}
		for _, name := range p.fed {
			inputs[name] = piece[name]
		}
		if p.Seed != "" {
			inputs[p.Seed] = tensor.Vector[int64](0)
		}
		outputs, err := p.session.Run(ctx, inputs)
		if err != nil {
			return outcome{}, err
		}
		o, err := p.read(func(name string) *tensor.Tensor { return outputs[name] }, map[string]*tensor.Tensor{})
		if p.RowLosses != "" {
			o.RowLosses = outputs[p.RowLosses].Float32s()
		}
		return o, err
	})
	if err != nil {
		return Result{}, err
	}
	return v.scaler.unscale(total.Result), nil
}
