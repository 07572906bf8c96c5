package fit

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// StateRows is a [Learner]'s batch size for a model with a state, unless one is set. The gradient
// flows back through so many rows.
const StateRows = 8

// withState returns a batch with a recurrent state, which may be nil.
func withState(batch train.Batch, state tensors) train.Batch {
	if len(state) == 0 {
		return batch
	}
	batch = maps.Clone(batch)
	maps.Copy(batch, state)
	return batch
}

// nextState copies the state that some outputs continue. It is nil, which stands for zeros, for a
// model without one, and for a state that is no longer finite and would spoil every later row.
func nextState(task data.Task, outputs train.Batch) (state tensors) {
	if task.State == nil {
		return nil
	}
	state = tensors{}
	for input, output := range task.State {
		value := outputs[output]
		if value == nil || slices.ContainsFunc(value.Float32s(), func(x float32) bool { return !(math.Abs(float64(x)) <= math.MaxFloat32) }) {
			return nil
		}
		state[input] = value.Clone()
	}
	return state
}

// carrying returns an engine that gives each batch the state that the one before it left.
func carrying(task data.Task, engine Engine) Engine {
	var state tensors
	return func(ctx context.Context, batch train.Batch) (train.Batch, error) {
		outputs, err := engine(ctx, withState(batch, state))
		state = nextState(task, outputs)
		return outputs, err
	}
}

// eachResult evaluates batches in turn, and carries any state from one to the next.
func eachResult(ctx context.Context, trainer *train.Trainer, task data.Task, batches iter.Seq2[train.Batch, error], use func(train.Batch, train.Result) error) error {
	var state tensors
	for batch, err := range batches {
		var result train.Result
		if err = cmp.Or(err, ctx.Err()); err == nil {
			result, err = trainer.Evaluate(ctx, withState(batch, state))
		}
		if err == nil {
			state, err = nextState(task, result.Outputs), use(batch, result)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkState refuses the settings that would take a recurrent model's rows out of their order.
func (r *run) checkState() error {
	if c := r.config; r.task.State != nil && (c.Stream.LabelDelay > 0 || c.BatchSize > graph.MaxSteps || r.trainer.Demands().SecondGradient) {
		return explain(train.ErrInvalidConfig, "a model with a state takes no fit.Config.Stream.LabelDelay, no optimizer that needs a second batch, "+
			"and batches of at most %d rows", graph.MaxSteps)
	}
	return nil
}

// addStep adds a row, labelled or not, to the steps that the next gradient flows through. The row
// holds the state that it was answered with.
func (s *stream) addStep(ctx context.Context, row train.Batch) error {
	step := cloneBatch(row)
	for name := range s.run.task.State {
		if len(s.Sequence) > 0 { // The steps before it give its state.
			delete(step, name)
		}
	}
	if s.Sequence = append(s.Sequence, step); len(s.Sequence) < s.run.config.BatchSize {
		return nil
	}
	return s.learnSteps(ctx)
}

// learnSteps learns from the steps so far. One without a label only carries the state: it borrows
// a neighbour's target, at a weight of 0.
func (s *stream) learnSteps(ctx context.Context) error {
	steps := s.Sequence
	s.Sequence = nil
	first := slices.IndexFunc(steps, func(step tensors) bool { return step[graph.Target] != nil })
	if first < 0 {
		return nil
	}
	target, batch := steps[first][graph.Target], train.Batch{}
	for _, step := range steps {
		if step[graph.Target] == nil {
			step[graph.Target], step[graph.RowWeights] = target, tensor.Vector[float32](0)
		} else if target = step[graph.Target]; step[graph.RowWeights] == nil {
			step[graph.RowWeights] = tensor.Vector[float32](1)
		}
	}
	for name, value := range steps[0] {
		if batch[name] = value; s.run.task.State[name] != "" {
			continue
		}
		var rows []byte
		for _, step := range steps {
			rows = append(rows, step[name].Bytes()...)
		}
		var err error
		if batch[name], err = tensor.FromBytes(value.DType(), rows, append([]int{len(steps)}, value.Shape()[1:]...)...); err != nil {
			return s.rowFault(0, err)
		}
	}
	var served train.Served
	if series := s.run.schema.Series; series != nil {
		served.Age = int64(series.Horizon)
	}
	_, err := s.learn(ctx, batch, &served)
	return err
}
