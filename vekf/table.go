package vekf

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// table is an embedding table whose rows stay as their last gradient left them.
//
// Without a gradient a mean only leaks, and a variance only follows its prior and relaxes to it. So a
// row's present state follows from the time and the priors at its last gradient, which are its stamp.
type table struct {
	optimizer.Parameter
	tensor, width int
	ladder        ladder
	// whole holds every row, each as of its stamp.
	whole kernel.Kalman
	// now is the present stamp: the time, and then each component's prior. It and stamps are saved.
	now, stamps []float64
	// gradient is the memory of the rows that are gathered.
	gradient []float32
}

func tableState(kind string, p optimizer.Parameter) string {
	return contract.Learned + "table/" + kind + "/" + p.Name
}

func newTable(f *filter, tensor int, whole kernel.Kalman) *table {
	p := f.parameters[tensor]
	t := &table{Parameter: p, tensor: tensor, width: len(p.Value) / p.Shape[0], ladder: f.ladder, whole: whole}
	t.now = f.state.Scalars(tableState("now", p), 1+len(f.ladder))
	t.stamps = f.state.Scalars(tableState("stamps", p), p.Shape[0]*len(t.now))
	t.advance(f, 0)
	for row := range p.Shape[0] {
		copy(t.stamp(row), t.now)
	}
	kernel.UseHugePages(whole.Mean, whole.Variance)
	kernel.UseHugePages(t.stamps)
	return t
}

func (t *table) stamp(row int) []float64 { return t.stamps[row*len(t.now):][:len(t.now)] }

// advance lets time pass, and notes the priors that the other tensors have followed.
func (t *table) advance(f *filter, elapsed float64) {
	// Nothing is left after so many timescales, and a longer gap would cost the clock its precision.
	const forgotten = 50
	if len(t.ladder) > 1 {
		t.now[0] += min(elapsed, forgotten*t.ladder[1])
	}
	for i := range t.ladder {
		t.now[1+i], _ = f.priorOf(t.tensor, i)
	}
}

// kept returns the part of a row's component that has not leaked since its stamp.
func (t *table) kept(row, component int) float64 {
	const leastExponent = -30 // keeps the products clear of the subnormal numbers
	switch exponent := (t.stamps[row*len(t.now)] - t.now[0]) / t.ladder[component]; {
	case exponent >= 0:
		return 1
	case exponent < leastExponent:
		return 0
	default:
		return math.Exp(exponent)
	}
}

func (t *table) ReadRows(rows []int64, into []float32) {
	kernel.Fetch(t.stamps, rows, len(t.now))
	t.pick(into, t.whole.Mean, rows)
	for i := 1; i < len(t.ladder); i++ {
		means := t.whole.Mean[i*t.whole.Stride:]
		kernel.Fetch(means, rows, t.width)
		for at, row := range rows {
			if kept := t.kept(int(row), i); kept > 0 {
				kernel.AddScaled(into[at*t.width:], means[int(row)*t.width:][:t.width], float32(kept))
			}
		}
	}
}

// gather makes k a tensor of the given rows alone, as they are now. It reuses the memory of k.
func (t *table) gather(k *kernel.Kalman, rows []int64) {
	size := len(rows) * t.width
	k.Stride = kernel.RowStride(size)
	k.Value, t.gradient = resized(k.Value, size), resized(t.gradient, size)
	k.Mean, k.Variance = resized(k.Mean, len(t.ladder)*k.Stride), resized(k.Variance, len(t.ladder)*k.Stride)
	k.Gradient = t.pick(t.gradient, t.Gradient, rows)
	for i := range t.ladder {
		t.pick(k.Mean[i*k.Stride:], t.whole.Mean[i*t.whole.Stride:], rows)
		t.pick(k.Variance[i*k.Stride:], t.whole.Variance[i*t.whole.Stride:], rows)
	}
	t.catchUp(*k, rows)
}

// catchUp brings the rows that k holds from their stamps to now, each by one pass that observes nothing.
func (t *table) catchUp(k kernel.Kalman, rows []int64) {
	k.KalmanStep, k.Fisher, k.Components = kernel.KalmanStep{}, nil, make([]kernel.Component, len(t.ladder))
	withoutGradient(&k.Subweights)
	slopes := make([]kernel.Lanes, len(t.ladder))
	for at, row := range rows {
		stamp := t.stamp(int(row))
		for i := range k.Components {
			kept, prior := t.kept(int(row), i), t.now[1+i]
			k.Components[i] = kernel.Component{
				Leak: float32(1 - kept), Gain: float32(change(stamp[1+i], prior)), Relax: float32(1 - kept*kept), Prior: float32(prior),
			}
		}
		k.Update(at*t.width, (at+1)*t.width, slopes)
	}
}

// scatter stores rows that were gathered into k, and are now up to date.
func (t *table) scatter(k *kernel.Kalman, rows []int64) {
	for i := range t.ladder {
		t.put(t.whole.Mean[i*t.whole.Stride:], k.Mean[i*k.Stride:], rows)
		t.put(t.whole.Variance[i*t.whole.Stride:], k.Variance[i*k.Stride:], rows)
	}
	for _, row := range rows {
		copy(t.stamp(int(row)), t.now)
	}
}

// catchUpAll brings every row up to date, for work that takes the table as a whole.
func (t *table) catchUpAll() {
	var k kernel.Kalman
	rows := make([]int64, t.Shape[0])
	for row := range rows {
		rows[row] = int64(row)
	}
	for some := range slices.Chunk(rows, kernel.BlockSize/t.width+1) {
		t.gather(&k, some)
		t.scatter(&k, some)
	}
}

func (t *table) pick(to, from []float32, rows []int64) []float32 {
	kernel.Fetch(from, rows, t.width)
	for at, row := range rows {
		copy(to[at*t.width:][:t.width], from[int(row)*t.width:])
	}
	return to
}

func (t *table) put(to, from []float32, rows []int64) {
	for at, row := range rows {
		copy(to[int(row)*t.width:][:t.width], from[at*t.width:])
	}
}

func resized(x []float32, size int) []float32 { return slices.Grow(x[:0], size)[:size] }
