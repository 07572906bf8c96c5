package train

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
)

// accumulator sums the gradients of several runs, each weighted by its number of loss terms.
//
// The latest run's gradient stays in the arena until another run needs the room. An update of one
// run, the usual case, therefore costs no pass over the gradient and no second buffer.
type accumulator struct {
	total []float32 // laid out like the arena
	// written says where total may be other than zero, for each table.
	written []writtenRows
	folded  bool    // total holds something
	latest  float64 // the weight of the gradient in the arena; 0 if it holds none of ours

	batches int
	// summed marks gradients that came without a loss. They add up, where the others are averaged.
	summed bool

	loss, floor float64 // sums over the terms
	terms       float64
	examples    int
	// These come from [Served]. The age is summed over the examples, and the excess like the loss.
	labelAge, servedExcess float64
}

func (a *accumulator) reset() { *a = accumulator{total: a.total, written: a.written} }

// add takes the run whose gradient is now in the arena.
func (a *accumulator) add(o outcome) {
	if a.summed {
		a.latest = 1
		return
	}
	a.latest = o.Terms
	a.terms += a.latest
	a.loss += o.Loss * a.latest
	a.floor += o.floor * a.latest
}

// vacate moves the latest gradient out of the arena and into the total.
func (a *accumulator) vacate(weights *arena) {
	if a.latest == 0 {
		return
	}
	total := a.openTotal(weights)
	kernel.AddScaled(total, weights.gradients[:weights.dense], float32(a.latest))
	for _, i := range weights.tables {
		w, rows := &weights.list[i], weights.touched(i)
		for _, row := range rows {
			kernel.AddScaled(w.row(w.in(total), row), w.row(w.in(weights.gradients), row), float32(a.latest))
		}
		a.written[i].rows = append(a.written[i].rows, rows...)
	}
	a.latest = 0
}

func (a *accumulator) openTotal(weights *arena) []float32 {
	if a.total == nil {
		a.total, a.written = make([]float32, len(weights.gradients)), slices.Repeat([]writtenRows{{only: true}}, len(weights.list))
	} else if !a.folded {
		clear(a.total[:weights.dense])
		for _, i := range weights.tables {
			a.written[i].clear(&weights.list[i], weights.list[i].in(a.total))
		}
	}
	a.folded = true
	return a.total
}

// settle leaves the combined gradient in the arena. More runs may still be added afterwards.
func (a *accumulator) settle(weights *arena) {
	divisor := a.terms
	if divisor == 0 {
		divisor = 1
	}
	if !a.folded && a.latest == divisor {
		return
	}
	a.vacate(weights)
	total := a.openTotal(weights)
	copy(weights.gradients, total[:weights.dense])
	for i := range weights.list {
		w, written := &weights.list[i], &weights.written[i]
		if !w.isTable {
			written.only = false
			continue
		}
		weights.clearGradient(i)
		written.rows = append(written.rows, a.written[i].distinct(w, w.in(total))...)
		for _, row := range written.rows {
			copy(w.row(w.in(weights.gradients), row), w.row(w.in(total), row))
		}
	}
	weights.scaleGradient(float32(1 / divisor))
}

// mean returns a sum over the terms as their mean.
func (a *accumulator) mean(sum float64) float64 {
	if a.terms == 0 {
		return 0
	}
	return sum / a.terms
}
