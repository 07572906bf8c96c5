package alise

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// rowsPerSample is how many of a table's rows share one that has a psi and a trace.
const rowsPerSample = 8

// table updates only the rows of an embedding table that have a gradient.
//
// Momentum would keep a row moving long after its gradient, so a row takes that whole way at once, as
// with a beta1 of 0. Its weights then rest. Its v, psi and trace decay in closed form, and catch up at
// its next gradient. The decay and the rate are learned from the same sums as in a pass over every row.
type table struct {
	optimizer.Parameter
	tensor, width int
	// momentum holds one row.
	momentum []float32

	// The rest points into the saved state. Psi and trace hold the sampled rows.
	v, psi, trace []float32
	// logKeep sums the logarithms of what each step has kept of v, and drift what it took from psi over v.
	logKeep, drift, steps *float64
	// stamps holds logKeep at each row's last gradient, and sampleStamps drift and steps for each sampled row.
	stamps, sampleStamps []float64
	totals               *products
}

// products holds sums over sampled rows.
type products [4]float64

// These index products.
const psiV, psiPsi, vV, traceTrace = 0, 1, 2, 3

func newTables(o *adam) (tables []*table) {
	for tensor, p := range o.parameters {
		if p.Rows == nil || len(p.Shape) == 0 || len(p.Value) == 0 {
			continue
		}
		name := func(kind string) string { return contract.Learned + "table/" + kind + "/" + p.Name }
		width, samples := len(p.Value)/p.Shape[0], (p.Shape[0]+rowsPerSample-1)/rowsPerSample
		clock := o.state.Scalars(name("clock"), 3)
		t := &table{
			Parameter: p, tensor: tensor, width: width, momentum: make([]float32, width),
			v: o.second.x[tensor], psi: o.state.Vector(name("psi"), samples*width), trace: o.state.Vector(name("trace"), samples*width),
			logKeep: &clock[0], drift: &clock[1], steps: &clock[2],
			stamps: o.state.Scalars(name("stamps"), p.Shape[0]), sampleStamps: o.state.Scalars(name("sample_stamps"), 2*samples),
			totals: (*products)(o.state.Scalars(name("totals"), len(products{}))),
		}
		kernel.UseHugePages(t.v, t.psi, t.trace)
		kernel.UseHugePages(t.stamps, t.sampleStamps)
		tables = append(tables, t)
	}
	return tables
}

// chooseSkipping takes the tables out of the splitter's pass, unless the rate is fixed or an option needs every row.
func (o *adam) chooseSkipping() {
	a, sizes := &o.settings, contract.Sizes(o.parameters)
	if o.skipping = o.rates != nil && o.fused && !a.AdaptBeta1 && a.WeightDecay == 0 && a.Discount == DiscountOne; o.skipping {
		for _, t := range o.tables {
			sizes[t.tensor] = 0
		}
	}
	o.splitter.Cut(sizes...)
}

// Table implements [optimizer.Skipper].
func (o *adam) Table(name string) optimizer.Table {
	for _, t := range o.tables {
		if o.skipping && t.Name == name {
			return t
		}
	}
	return nil
}

func (t *table) ReadRows(rows []int64, into []float32) {
	kernel.Fetch(t.Value, rows, t.width)
	for at, row := range rows {
		copy(t.row(into, at), t.row(t.Value, int(row)))
	}
}

func (t *table) row(vector []float32, row int) []float32 { return vector[row*t.width:][:t.width] }

func (o *adam) updateTables(sums []kernel.Sums) {
	if !o.skipping {
		return
	}
	for _, t := range o.tables {
		step, second := o.step, o.second.decayOf(t.tensor)
		step.Gain1, step.Gain2, step.PsiKeep, step.PsiGain = 1, second.gain, second.psiKeep, second.psiGain
		step.SetRate(o.rates.rate[t.tensor]*o.pace.factor, 0)
		step.TraceKeep = o.rates.traceKeep
		sums[t.tensor] = t.update(&step)
	}
}

// update takes a step, and returns the sums of [kernel.TracedALiSE] for the whole table.
func (t *table) update(step *kernel.AdamStep) (sums kernel.Sums) {
	const leastKeep = 1e-30 // the first step keeps nothing
	keep, psiGain := max(1-float64(step.Gain2), leastKeep), float64(step.PsiGain)
	logKeep, drift, steps := *t.logKeep+math.Log(keep), *t.drift+psiGain/keep, *t.steps+1
	var before, after products
	rows := t.Rows()
	kernel.Fetch(t.v, rows, t.width)
	kernel.Fetch(t.stamps, rows, 1)
	for _, index := range rows {
		row := int(index)
		w, g, v := t.row(t.Value, row), t.row(t.Gradient, row), t.row(t.v, row)
		kept := math.Exp(*t.logKeep - t.stamps[row])
		t.stamps[row] = logKeep
		if clear(t.momentum); row%rowsPerSample != 0 {
			shrink(v, kept)
			kernel.AdamW(w, g, t.momentum, v, step)
			continue
		}
		sample := row / rowsPerSample
		psi, trace, stamp := t.row(t.psi, sample), t.row(t.trace, sample), t.sampleStamps[2*sample:][:2]
		for j := range psi {
			psi[j] = kernel.Flush(float32(kept * (float64(psi[j]) - float64((*t.drift-stamp[0])*float64(v[j])))))
		}
		shrink(v, kept)
		shrink(trace, math.Pow(float64(step.TraceKeep), *t.steps-stamp[1]))
		stamp[0], stamp[1] = drift, steps
		before.add(psi, v, trace)
		for i, sum := range kernel.TracedALiSE(w, g, t.momentum, v, psi, trace, g, step) {
			sums[i] += sum
		}
		after.add(psi, v, trace)
	}
	*t.logKeep, *t.drift, *t.steps = logKeep, drift, steps

	// A resting row's error in predicting its squared gradient is -v.
	resting := t.totals.without(before)
	for i, sum := range (kernel.Sums{-resting[psiV], resting[psiPsi], resting[vV], traceSum: resting[traceTrace]}) {
		sums[i] = rowsPerSample * (sums[i] + sum)
	}
	for i, sum := range resting.decayed(keep, psiGain, float64(step.TraceKeep)) {
		t.totals[i] = sum + after[i]
	}
	return sums
}

func shrink(x []float32, factor float64) {
	keep := kernel.Flush(float32(factor))
	for j := range x {
		x[j] = kernel.Flush(keep * x[j])
	}
}

func (p *products) add(psi, v, trace []float32) {
	for j := range psi {
		p[psiV] += float64(psi[j]) * float64(v[j])
		p[psiPsi] += float64(psi[j]) * float64(psi[j])
		p[vV] += float64(v[j]) * float64(v[j])
		p[traceTrace] += float64(trace[j]) * float64(trace[j])
	}
}

// without takes some rows' sums away. Rounding may not leave a sum of squares below 0.
func (p *products) without(part products) products {
	return products{p[psiV] - part[psiV], max(p[psiPsi]-part[psiPsi], 0), max(p[vV]-part[vV], 0), max(p[traceTrace]-part[traceTrace], 0)}
}

// decayed returns the sums after a step without a gradient, which makes v keep·v, and psi keep·psi - psiGain·v.
func (p *products) decayed(keep, psiGain, traceKeep float64) products {
	return products{
		psiV:       keep * (keep*p[psiV] - psiGain*p[vV]),
		psiPsi:     keep*keep*p[psiPsi] - 2*keep*psiGain*p[psiV] + psiGain*psiGain*p[vV],
		vV:         keep * keep * p[vV],
		traceTrace: traceKeep * traceKeep * p[traceTrace],
	}
}
