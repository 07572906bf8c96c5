package train

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxExecutors bounds the batch shapes whose buffers a trainer keeps, for both backward passes together.
const maxExecutors = 16

// executor runs a gradient plan on batches of one shape, in buffers that stay bound. Gradients
// land straight in the arena. The other outputs' shapes are unknown at first, so the runtime
// allocates them once, and they are bound as buffers if the shape comes again.
type executor struct {
	plan    *plan
	weights *arena
	binding *onnxrt.Binding
	// statistics are in the order of plan.Statistics.
	statistics []*statistic

	inputs  map[string]*tensor.Tensor
	batch   []*tensor.Tensor // in the order of plan.fed
	seed    []int64
	outputs map[string]*tensor.Tensor // nil where the runtime allocates
	unsized []string                  // the outputs that are not in the arena
	named   map[string]*tensor.Tensor // the model's outputs, under its own names

	stage executorStage
}

type executorStage int

const (
	neverRun executorStage = iota
	ranOnce
	fullyBound
	// shapesVary marks outputs whose shapes depend on the values in the batch.
	shapesVary
)

// executorList holds a trainer's executors, the latest first. One whose plan has been closed is
// never asked for again, and so drops out.
type executorList []*executor

func (d *differentiator) executorFor(p *plan, batch Batch) (*executor, error) {
	found := slices.IndexFunc(d.executors, func(e *executor) bool { return e.plan == p && e.fits(batch) })
	if found < 0 {
		if len(d.executors) == maxExecutors {
			oldest := d.executors[maxExecutors-1]
			d.executors = d.executors[:maxExecutors-1]
			if err := oldest.binding.Close(); err != nil {
				return nil, err
			}
		}
		e, err := newExecutor(p, d.weights, d.statistics, batch)
		if err != nil {
			return nil, err
		}
		found, d.executors = len(d.executors), append(d.executors, e)
	}
	return moveToFront(d.executors, found), nil
}

func (list *executorList) close() (err error) {
	for _, e := range *list {
		err = errors.Join(err, e.binding.Close())
	}
	*list = nil
	return err
}

func newExecutor(p *plan, weights *arena, statistics *statisticSet, batch Batch) (_ *executor, err error) {
	e := &executor{
		plan: p, weights: weights, seed: make([]int64, 1), outputs: map[string]*tensor.Tensor{}, named: map[string]*tensor.Tensor{},
	}
	if e.statistics, err = statistics.resolveAll(p.Statistics); err != nil {
		return nil, err
	}
	if e.inputs, err = p.state(weights, weights.values, statistics); err != nil {
		return nil, err
	}
	for _, name := range p.fed {
		e.inputs[name] = batch[name].Clone()
		e.batch = append(e.batch, e.inputs[name])
	}
	if p.Seed != "" {
		e.inputs[p.Seed] = tensor.Vector(e.seed...)
	}
	e.unsized = []string{p.Loss, p.Scores, p.Best}
	for i, parameter := range p.Parameters {
		if err := addView(e.outputs, parameter.Gradient, weights.list[i].in(weights.gradients), parameter.Shape); err != nil {
			return nil, err
		}
		for _, rows := range parameter.Rows {
			e.unsized = append(e.unsized, rows.Indices, rows.Values)
		}
	}
	for _, output := range p.Outputs {
		e.unsized = append(e.unsized, output.Value)
	}
	for _, s := range p.Statistics {
		e.unsized = append(e.unsized, s.Observation)
	}
	e.unsized = slices.DeleteFunc(e.unsized, func(name string) bool { return name == "" || e.outputs[name] != nil })
	return e, e.bind(neverRun)
}

func (e *executor) fits(batch Batch) bool {
	for i, name := range e.plan.fed {
		if !slices.Equal(e.batch[i].Shape(), batch[name].Shape()) {
			return false
		}
	}
	return true
}

func (e *executor) bind(stage executorStage) error {
	outputs := maps.Clone(e.outputs)
	for _, name := range e.unsized {
		outputs[name] = nil
		if stage == fullyBound {
			outputs[name] = e.output(name).Clone()
		}
	}
	binding, err := e.plan.session.Bind(e.inputs, outputs)
	if err != nil {
		return err
	}
	previous := e.binding
	e.binding, e.outputs, e.stage = binding, outputs, stage
	if previous != nil {
		return previous.Close()
	}
	return nil
}

func (e *executor) output(name string) *tensor.Tensor {
	if bound := e.outputs[name]; bound != nil {
		return bound
	}
	return e.binding.Output(name)
}

// run leaves the batch's gradient in the arena.
func (e *executor) run(ctx context.Context, batch Batch, seed uint64) error {
	for i, name := range e.plan.fed {
		if err := tensor.Copy(e.batch[i], batch[name]); err != nil {
			return err
		}
	}
	e.seed[0] = int64(seed >> 1)
	for i, parameter := range e.plan.Parameters {
		if parameter.Gradient == "" {
			e.weights.clearGradient(i)
		} else {
			e.weights.written[i].only = false
		}
	}
	if err := e.runBinding(ctx); err != nil {
		return err
	}
	for i, parameter := range e.plan.Parameters {
		for _, rows := range parameter.Rows {
			indices, err := tensor.Data[int64](e.output(rows.Indices))
			if err != nil {
				return err
			}
			if err := e.weights.addRows(i, indices, e.output(rows.Values).Float32s()); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *executor) runBinding(ctx context.Context) error {
	if e.stage == ranOnce {
		if err := e.bind(fullyBound); err != nil {
			return err
		}
	}
	err := e.binding.Run(ctx)
	if e.stage == fullyBound && errors.Is(err, onnxrt.ErrRejected) {
		// Either the batch is bad or an output no longer fits its buffer. A run without buffers tells which.
		if err := e.bind(neverRun); err != nil {
			return err
		}
		if err = e.binding.Run(ctx); err == nil {
			e.stage = shapesVary
		}
	}
	if err == nil && e.stage == neverRun {
		e.stage = ranOnce
	}
	return err
}
