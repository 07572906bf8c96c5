package train

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
)

// writtenRows says where a weight's gradient may be other than zero, and so what a step has to visit.
type writtenRows struct {
	only bool // if false, anywhere
	rows []int64
}

// clear zeroes the gradient.
func (r *writtenRows) clear(w *weight, gradient []float32) {
	if r.only {
		for _, row := range r.rows {
			clear(w.row(gradient, row))
		}
	} else {
		clear(gradient)
	}
	r.only, r.rows = true, r.rows[:0]
}

// distinct returns the rows, each once and in rising order.
func (r *writtenRows) distinct(w *weight, gradient []float32) []int64 {
	if !r.only {
		r.only, r.rows = true, r.rows[:0]
		for row := range int64(w.shape[0]) {
			if slices.ContainsFunc(w.row(gradient, row), func(x float32) bool { return x != 0 }) {
				r.rows = append(r.rows, row)
			}
		}
	}
	slices.Sort(r.rows)
	r.rows = slices.Compact(r.rows)
	return r.rows
}

// markDense records that any element of the gradients may have been written.
func markDense(written []writtenRows) {
	for i := range written {
		written[i].only = false
	}
}

// clearGradient zeroes a gradient that the graph does not write as a whole.
func (a *arena) clearGradient(i int) { a.written[i].clear(&a.list[i], a.list[i].in(a.gradients)) }

// touched returns the rows of a table that have a gradient.
func (a *arena) touched(i int) []int64 {
	return a.written[i].distinct(&a.list[i], a.list[i].in(a.gradients))
}

// addRows adds an embedding lookup's gradient, in order, so that repeated indices sum reproducibly.
func (a *arena) addRows(i int, indices []int64, rows []float32) error {
	w, written := &a.list[i], &a.written[i]
	gradient := w.in(a.gradients)
	for _, index := range indices {
		if index < 0 || index >= int64(w.shape[0]) {
			return invalidInput("index %d is outside the %d rows of %q", index, w.shape[0], w.name)
		}
	}
	kernel.Fetch(gradient, indices, w.size/max(w.shape[0], 1))
	for _, index := range indices {
		row := w.row(gradient, index)
		kernel.AddScaled(row, rows[:len(row)], 1)
		rows = rows[len(row):]
		if written.only {
			written.rows = append(written.rows, index)
		}
	}
	return nil
}

// eachGradient visits all of the gradients that may be other than zero.
func (a *arena) eachGradient(visit func(part []float32)) {
	visit(a.gradients[:a.dense])
	for _, i := range a.tables {
		w := &a.list[i]
		for _, row := range a.touched(i) {
			visit(w.row(w.in(a.gradients), row))
		}
	}
}

func (a *arena) gradientNorm() float64 {
	var squares float64
	a.eachGradient(func(part []float32) { squares += kernel.SumSquares(part) })
	return math.Sqrt(squares)
}

func (a *arena) scaleGradient(factor float32) {
	a.eachGradient(func(part []float32) { kernel.Scale(part, factor) })
}
