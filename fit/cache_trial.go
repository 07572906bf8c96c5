package fit

import (
	"bytes"
	"cmp"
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
	r, set := e.run, e.sets.training
	megabytes := cmp.Or(r.config.Data.MemoryMB, data.DefaultMemoryMB)
	c := &frozenCache{kept: map[*data.Set]map[int]train.Batch{}, room: min(megabytes, math.MaxInt>>20) << 20, whenFull: func() {
		r.note("the outputs of the model's frozen part have filled fit.Config.Data.MemoryMB, which is %d, so those of the other rows are computed in every epoch", megabytes)
	}}
	if !set.Augments() {
		c.kept[set] = map[int]train.Batch{}
	}
	if e.sets.validation != nil {
		c.kept[e.sets.validation] = map[int]train.Batch{}
	}
	if len(c.kept) == 0 || r.task.Kind == graph.TargetNone {
		return nil
	}
	for _, split := range r.trainer.Splits() {
		example := unevenRows(set)
		var err error
		if c.part, err = r.trainer.FrozenPart(ctx, split, example, set.Padded()); err != nil {
			continue // The whole model can still run, or will say why not.
		}
		if e.passesTrials(ctx, c, example) {
			e.cache = c
			r.note("the frozen start of the model runs once for each %s, and its outputs are kept", map[bool]string{false: "row", true: "validation row"}[set.Augments()])
			return nil
		}
		if err := c.close(); err != nil {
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
		if example == nil || hasPadding(set, batch) {
			example = cloneBatch(batch)
		}
		if !set.Padded() || hasPadding(set, batch) {
			break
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

// passesTrials reports whether each row alone gives what it gives in a batch. It sets the cache's group.
func (e *epochs) passesTrials(ctx context.Context, c *frozenCache, example train.Batch) bool {
	set, rows := e.sets.training, make([]int, example[graph.Target].Shape()[0])
	for row := range rows {
		rows[row] = row
	}
	together, err := c.part.Run(ctx, example)
	if err != nil {
		return false
	}
	c.group = 1
	alone, err := c.compute(ctx, set, example, rows)
	if err != nil || !slices.ContainsFunc(alone, func(row train.Batch) bool { return !sameBits(row, alone[0]) }) {
		return false // Rows that are all alike would hide any mixing.
	}
	stacked, err := stack(alone)
	if err != nil {
		return false
	}
	pooled := true
	for name, want := range together {
		for row, outputs := range alone {
			own := outputs[name]
			pooled = pooled && own.Len()*len(rows) == want.Len()
			if !slices.Equal(stacked[name].Shape(), want.Shape()) || !alike(own, want, row*want.Len()/len(rows)) {
				return false
			}
		}
	}
	if set.Padded() {
		return pooled || e.ignoresPadding(ctx, c.part, c.part.Join(example, stacked), c.part.Join(example, together))
	}
	if c.group = e.groupFor(example); c.group > 1 && !c.ignoresPlace(ctx, set, example) {
		c.group = 1
	}
	return true
}

// ignoresPadding reports whether two batches, which differ in the frozen part's outputs for padding, have one gradient.
func (e *epochs) ignoresPadding(ctx context.Context, part *train.FrozenPart, a, b train.Batch) bool {
	// The first batch that a trainer sees settles the fan-ins, and must be the one of a run without a cache.
	first, err := e.sets.training.Example(e.rowsPerRank())
	if err != nil {
		return false
	}
	outputs, err := part.Run(ctx, first)
	if err != nil {
		return false
	}
	if _, err := e.probe(ctx, part.Join(first, outputs)); err != nil {
		return false
	}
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

// groupFor returns how many rows to run at once. A large picture keeps the processor busy alone, while
// a small row would only wait for the weights to be read.
func (e *epochs) groupFor(example train.Batch) int {
	const largeRow, mostRows = 1 << 14, 16
	for _, value := range example {
		if value.Len() >= largeRow*example[graph.Target].Shape()[0] {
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
