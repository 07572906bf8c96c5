package fit

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// trialRows is how many rows show whether a frozen part treats each by itself.
const trialRows = 5

// openCache gives the run a cache if its model has a frozen part that passes the trials. The choice changes
// the results' last bits, so it may not depend on how long the run is, or how far it has come.
func (e *epochs) openCache(ctx context.Context) error {
	r, training := e.run, e.sets.training
	served, rows := []*data.Set{training, e.sets.validation}, "row"
	if training.Augments() {
		served, rows = served[1:], "validation row"
	}
	if served[0] == nil || r.task.Kind == graph.TargetNone {
		return nil
	}
	var example train.Batch
	for _, split := range r.trainer.Splits() {
		if example == nil {
			example = unevenRows(training)
		}
		part, err := r.trainer.FrozenPart(ctx, split, example, training.Padded())
		if err != nil {
			continue // The whole model can still run, or will say why not.
		}
		if e.cache = newFrozenCache(r, part, served); e.passesTrials(ctx, example) {
			r.note("the frozen start of the model runs once for each %s, and its outputs are kept", rows)
			return nil
		}
		if e.cache, err = nil, part.Close(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// unevenRows returns a few rows from all over a set, with padding if any batch has it.
func unevenRows(set *data.Set) (example train.Batch) {
	for batch, err := range set.Batches(data.Order{BatchSize: trialRows, Shuffle: true}) {
		if err != nil {
			return nil
		}
		if !set.Padded() || hasPadding(set, batch) {
			return cloneBatch(batch)
		}
		if example == nil {
			example = cloneBatch(batch)
		}
	}
	return example
}

func hasPadding(set *data.Set, batch train.Batch) bool {
	rows := batch[graph.Target].Shape()[0]
	for row := range rows {
		alone, _ := set.Take(batch, row) // The trials meet the same error.
		for name, value := range alone {
			if shape := value.Shape(); len(shape) == 2 && shape[1] < batch[name].Shape()[1] {
				return true
			}
		}
	}
	return false
}

// passesTrials reports whether the cache gives what the whole model would. It sets the cache's group.
func (e *epochs) passesTrials(ctx context.Context, example train.Batch) bool {
	c, set := e.cache, e.sets.training
	together, err := c.part.Run(ctx, example)
	if err != nil {
		return false
	}
	apart, ok := c.agreesRowByRow(ctx, set, example, together)
	if !ok {
		return false
	}
	if c.group = e.groupFor(example); c.group > 1 && !c.ignoresPlace(ctx, set, example) {
		c.group = 1
	}
	// The first batch that a trainer sees settles the fan-ins, so it is that of a run without a cache.
	if _, err := e.probeFirstRows(ctx); err != nil {
		return false
	}
	return !set.Padded() || e.sameGradient(ctx, c.part.Join(example, apart), c.part.Join(example, together))
}

// agreesRowByRow returns an example's outputs as its rows give them alone, if those are like the batch's own.
func (c *frozenCache) agreesRowByRow(ctx context.Context, set *data.Set, example, together train.Batch) (train.Batch, bool) {
	rows := make([]int, example[graph.Target].Shape()[0])
	for row := range rows {
		rows[row] = row
	}
	alone, err := c.compute(ctx, set, example, rows)
	if err != nil || !slices.ContainsFunc(alone, func(row train.Batch) bool { return !sameBits(row, alone[0]) }) {
		return nil, false // Rows that are all alike would hide any mixing.
	}
	apart, err := stack(alone)
	if err != nil {
		return nil, false
	}
	for name, want := range together {
		for row, outputs := range alone {
			if !slices.Equal(apart[name].Shape(), want.Shape()) || !alike(outputs[name], want, row*want.Len()/len(rows)) {
				return nil, false
			}
		}
	}
	return apart, true
}

// sameGradient shows whether the rest of the model ignores what the frozen part gives for padding.
func (e *epochs) sameGradient(ctx context.Context, a, b train.Batch) bool {
	trainer := e.run.trainer
	defer trainer.Discard()
	var gradients [2][]float32
	for i, batch := range []train.Batch{a, b} {
		trainer.Discard()
		if _, err := trainer.Accumulate(ctx, batch); err != nil {
			return false
		}
		named := trainer.Gradients()
		for _, name := range slices.Sorted(maps.Keys(named)) {
			gradients[i] = append(gradients[i], named[name].Float32s()...)
		}
	}
	return alike(tensor.Vector(gradients[0]...), tensor.Vector(gradients[1]...), 0)
}

// groupFor returns how many rows to run at once. A text or a large picture keeps the processor busy alone,
// while a small row would only wait for the weights to be read.
func (e *epochs) groupFor(example train.Batch) int {
	const largeRow, mostRows = 1 << 14, 16
	for _, value := range example {
		if e.sets.training.Padded() || value.Len() >= largeRow*example[graph.Target].Shape()[0] {
			return 1
		}
	}
	rows := e.rowsPerRank()
	return divideUp(rows, divideUp(rows, mostRows))
}

// ignoresPlace reports whether a row's outputs have the same bits at every place in a group.
func (c *frozenCache) ignoresPlace(ctx context.Context, set *data.Set, example train.Batch) bool {
	count, rows := example[graph.Target].Shape()[0], make([]int, 2*c.group)
	for i := range rows {
		rows[i] = (i%c.group + i/c.group) % count
	}
	computed, err := c.compute(ctx, set, example, rows)
	for i := range computed {
		if !sameBits(computed[i], computed[slices.Index(rows, rows[i])]) {
			return false
		}
	}
	return err == nil
}

func sameBits(a, b train.Batch) bool {
	return maps.EqualFunc(a, b, func(a, b *tensor.Tensor) bool { return bytes.Equal(a.Bytes(), b.Bytes()) })
}

// alike compares a tensor with the part of another that begins at an offset. It allows for the rounding of
// kernels that are chosen by size.
func alike(got, want *tensor.Tensor, offset int) bool {
	var largest, worst float64
	for i := range got.Len() {
		largest, worst = max(largest, math.Abs(got.At(i))), max(worst, math.Abs(got.At(i)-want.At(offset+i)))
	}
	return worst <= 1e-4*largest
}
