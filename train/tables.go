package train

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// A table is a large embedding whose rows the optimizer skips while they have no gradient. No part of
// a step may then visit every row, and its weights in the arena may be out of date.

// skippedTables returns those of the candidates whose rows a method skips.
func skippedTables(method optimizer.Method, names, candidates []string) []string {
	if method == nil || len(candidates) == 0 {
		return nil
	}
	trial, _ := method.New(standIns(names, candidates)) // newUpdater reports bad settings.
	skipper, _ := trial.(optimizer.Skipper)
	return slices.DeleteFunc(candidates, func(name string) bool { return skipper == nil || skipper.Table(name) == nil })
}

// table returns what gives a table's present rows, or nil if the arena has them.
func (u *updater) table(w *weight) optimizer.Table {
	if skipper, ok := u.optimizer.(optimizer.Skipper); ok && w.isTable {
		return skipper.Table(w.name)
	}
	return nil
}

// present returns the weights as they are now, laid out like the arena. That is a copy if a table is
// out of date there, and otherwise the arena's own memory, which the result then says.
func (u *updater) present() (values []float32, own bool) {
	values, own = u.weights.values, true
	for _, i := range u.weights.tables {
		w := &u.weights.list[i]
		table := u.table(w)
		if table == nil {
			continue
		} else if own {
			values, own = slices.Clone(values), false
		}
		rows := make([]int64, w.shape[0])
		for row := range rows {
			rows[row] = int64(row)
		}
		table.ReadRows(rows, w.in(values))
	}
	return values, own
}

// copyOfWeights returns the weights as they are now, in memory of their own.
func (u *updater) copyOfWeights() map[string]*tensor.Tensor {
	values, own := u.present()
	if own {
		values = slices.Clone(values)
	}
	return u.weights.tensors(values)
}

// withRows returns a batch with the rows of the tables that it looks up.
func (p *plan) withRows(ctx context.Context, batch Batch, u *updater) (Batch, error) {
	if p.index == nil {
		return batch, nil
	}
	inputs := Batch{}
	for _, input := range p.index.Inputs() {
		inputs[input.Name] = batch[input.Name]
	}
	found, err := p.index.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	batch = maps.Clone(batch)
	for _, lookup := range p.Lookups {
		if batch[lookup.Input], err = u.gather(&u.weights.list[lookup.Parameter], found[lookup.Indices]); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// gather is ONNX's Gather along axis 0. It makes the indices count from the start.
func (u *updater) gather(w *weight, at *tensor.Tensor) (*tensor.Tensor, error) {
	indices, err := tensor.Data[int64](at)
	if err != nil {
		return nil, err
	}
	count := int64(w.shape[0])
	for i, index := range indices {
		if index < -count || index >= count {
			return nil, invalidInput("index %d is outside the %d rows of %q", index, count, w.name)
		} else if index < 0 {
			indices[i] += count
		}
	}
	rows := make([]float32, len(indices)*(w.size/w.shape[0]))
	if table := u.table(w); table != nil {
		table.ReadRows(indices, rows)
	} else {
		for i, index := range indices {
			copy(w.row(rows, int64(i)), w.row(w.in(u.weights.values), index))
		}
	}
	return tensor.New(rows, slices.Concat(at.Shape(), w.shape[1:])...)
}

// borrowFor is borrow for a prediction. No copy of a table is published, so with one it waits for a
// change in progress, and holds the next one back until the caller calls release, as it may twice.
func (g *gate) borrowFor(weights *arena) (v *view, release func()) {
	if len(weights.tables) == 0 {
		return g.borrow(), func() {}
	}
	g.RLock()
	g.mu.Lock()
	defer g.mu.Unlock()
	if v = g.published; v == nil {
		g.live.readers++
		return g.live, func() {} // giveBack unlocks
	}
	v.readers++
	return v, sync.OnceFunc(g.RUnlock)
}
