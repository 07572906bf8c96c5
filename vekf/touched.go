package vekf

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// touchedRows is beliefs in which each [table] takes part with only the rows that have a gradient.
// Those are gathered into a small tensor, which the usual passes then update.
type touchedRows struct {
	*perWeight
	tables []*table
	// gathered says that the tensors hold the present gradient's rows.
	gathered bool
	sizes    []int
}

// newTouchedRows returns nil unless the filter adapts, has a table, and keeps a variance for each weight.
func newTouchedRows(f *filter) *touchedRows {
	b, ok := f.beliefs.(*perWeight)
	if !ok || !f.tuning {
		return nil
	}
	r := &touchedRows{perWeight: b}
	for tensor, p := range f.parameters {
		if p.Rows != nil && len(p.Shape) > 0 && len(p.Value) > 0 {
			r.tables = append(r.tables, newTable(f, tensor, b.tensors[tensor]))
		}
	}
	if r.tables == nil {
		return nil
	}
	return r
}

// chooseBeliefs skips rows while the filter is tuning. It is told of the state that has just been loaded.
func (f *filter) chooseBeliefs(loaded optimizer.State) {
	if !f.tuning {
		f.catchUpLoaded(loaded)
	}
	r := f.touched
	if r == nil {
		return
	}
	if f.beliefs = r.perWeight; f.tuning {
		f.beliefs = r
	}
	for _, t := range r.tables {
		if r.tensors[t.tensor] = t.whole; f.tuning {
			r.tensors[t.tensor] = kernel.Kalman{Subweights: kernel.Subweights{Components: t.whole.Components}}
		}
	}
	r.cut()
}

// catchUpLoaded lets a filter that visits every row continue from one that skipped some.
func (f *filter) catchUpLoaded(loaded optimizer.State) {
	b, ok := f.beliefs.(*perWeight)
	for tensor, p := range f.parameters {
		now, stamps := loaded.Float64[tableState("now", p)], loaded.Float64[tableState("stamps", p)]
		if ok && len(now) == 1+len(f.ladder) && len(p.Shape) > 0 && len(stamps) == p.Shape[0]*len(now) && len(p.Value) > 0 {
			t := table{Parameter: p, width: len(p.Value) / p.Shape[0], ladder: f.ladder, whole: b.tensors[tensor], now: now, stamps: slices.Clone(stamps)}
			t.catchUpAll()
		}
	}
}

// Table implements [optimizer.Skipper].
func (f *filter) Table(name string) optimizer.Table {
	for _, t := range f.tables() {
		if t.Name == name {
			return t
		}
	}
	return nil
}

// tables lists those whose rows are being skipped.
func (f *filter) tables() []*table {
	if f.touched == nil || !f.tuning {
		return nil
	}
	return f.touched.tables
}

// Rebase implements [optimizer.Rebaser].
func (f *filter) Rebase() {
	for _, t := range f.tables() {
		t.catchUpAll()
	}
	f.learner.Rebase()
}

// gather fills the tables' tensors with the rows that rowsOf lists.
func (r *touchedRows) gather(rowsOf func(*table) []int64) {
	for _, t := range r.tables {
		t.gather(&r.tensors[t.tensor], rowsOf(t))
	}
	r.cut()
}

func withGradient(t *table) []int64 { return t.Rows() }

func noRows(*table) []int64 { return nil }

// cut fits the passes to the tensors' sizes.
func (r *touchedRows) cut() {
	r.sizes = r.sizes[:0]
	for t := range r.tensors {
		r.sizes = append(r.sizes, len(r.tensors[t].Value))
	}
	r.splitter.Cut(r.sizes...)
	r.table.cut(r.sizes)
}

func (r *touchedRows) measure() []kernel.Sums {
	r.gather(withGradient)
	r.gathered = true
	return r.perWeight.measure()
}

func (r *touchedRows) update(o observation) {
	rowsOf := withGradient
	if o.gradientScale == 0 {
		rowsOf, r.gathered = noRows, false
	}
	if !r.gathered {
		r.gather(rowsOf)
	}
	if o.fisher = slices.Clone(o.fisher); o.fisher != nil {
		for _, t := range r.tables {
			o.fisher[t.tensor] = t.pick(make([]float32, len(t.gradient)), o.fisher[t.tensor], rowsOf(t))
		}
	}
	r.perWeight.update(o)
	for _, t := range r.tables {
		t.advance(r.filter, r.filter.decay.elapsed)
		t.scatter(&r.tensors[t.tensor], rowsOf(t))
	}
	r.gathered = false
}

// variances judges each table by an even sample of its rows.
func (r *touchedRows) variances() []float64 {
	const sampledRows = 1024
	r.gather(noRows)
	sums := r.perWeight.variances()
	for _, t := range r.tables {
		var rows []int64
		for row := 0; row < t.Shape[0]; row += max(t.Shape[0]/sampledRows, 1) {
			rows = append(rows, int64(row))
		}
		sample := perWeight{filter: r.filter, tensors: make([]kernel.Kalman, 1)}
		t.gather(&sample.tensors[0], rows)
		for i, sum := range sample.variances() {
			sums[i] += sum * float64(t.Shape[0]) / float64(len(rows))
		}
	}
	return sums
}
