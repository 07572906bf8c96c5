package alise

import (
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

const tableRows, tableWidth = 40, 11

func newTableParameter(rows *[]int64) optimizer.Parameter {
	const size = tableRows * tableWidth
	p := optimizer.Parameter{Name: "table", Shape: []int{tableRows, tableWidth}, FanIn: 1, Value: slices.Repeat([]float32{1}, size), Gradient: make([]float32, size)}
	if rows != nil {
		p.Rows = func() []int64 { return *rows }
	}
	return p
}

func drawRows(gradient []float32, step int) []int64 {
	random := rand.New(rand.NewPCG(1, uint64(step)))
	rows := []int64{random.Int64N(2), 2 + random.Int64N(tableRows-2)}
	clear(gradient)
	for _, row := range rows {
		for j := range tableWidth {
			gradient[int(row)*tableWidth+j] = float32(random.NormFloat64() + 0.5)
		}
	}
	return rows
}

func TestSkippedRowsFollowThePassOverEveryRow(t *testing.T) {
	var rows []int64
	p, dense := newTableParameter(&rows), newTableParameter(nil)
	table, size := newAdam(Auto(), []optimizer.Parameter{p}, true).tables[0], len(p.Value)
	m, v, psi, trace := make([]float32, size), make([]float32, size), make([]float32, size), make([]float32, size)
	for number := range 300 {
		gain := float32(max(1/float64(number+1), 0.02+0.01*math.Sin(float64(number))))
		step := kernel.AdamStep{Gain1: 1, Gain2: gain, Rate: 0.01, Epsilon: 1e-8, Shrink: 1, TraceKeep: 0.99}
		if number > 0 {
			step.PsiKeep, step.PsiGain = 1-gain, gain
		}
		rows = drawRows(p.Gradient, number)
		var want kernel.Sums
		for row := range tableRows {
			of := func(vector []float32) []float32 { return table.row(vector, row) }
			sums := kernel.TracedALiSE(of(dense.Value), of(p.Gradient), of(m), of(v), of(psi), of(trace), of(p.Gradient), &step)
			for i := 0; i < len(sums) && row%rowsPerSample == 0; i++ {
				want[i] += rowsPerSample * sums[i]
			}
		}
		got := table.update(&step)
		if !slices.EqualFunc(got[:], want[:], func(a, b float64) bool { return math.Abs(a-b) <= 1e-4*max(1, math.Abs(b)) }) {
			t.Fatalf("step %d has the sums %v, want %v", number, got, want)
		}
	}
	if !slices.EqualFunc(p.Value, dense.Value, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-5 }) {
		t.Errorf("the table is %v, want %v", p.Value, dense.Value)
	}
}

func TestOnlyALearnedRateSkipsRows(t *testing.T) {
	var rows []int64
	run := func(method Adam, p optimizer.Parameter, from *adam, first int) *adam {
		o := newAdam(method, []optimizer.Parameter{p}, method.learnsRate())
		if from != nil {
			must(t, o.Load(from.Save()))
			copy(p.Value, from.parameters[0].Value)
		}
		for number := first; number < first+20; number++ {
			rows = drawRows(p.Gradient, number)
			must(t, o.Update(optimizer.Step{}))
		}
		return o
	}
	decaying := Auto()
	decaying.WeightDecay = 0.1
	fixed := run(DefaultAdam(), newTableParameter(nil), nil, 0)
	for name, c := range map[string]struct {
		method Adam
		from   *adam
	}{"a given rate": {DefaultAdam(), nil}, "weight decay": {decaying, nil}, "a run at a fixed rate": {Auto(), fixed}} {
		marked, plain := run(c.method, newTableParameter(&rows), c.from, 20), run(c.method, newTableParameter(nil), c.from, 20)
		if marked.Table("table") != nil || !slices.Equal(marked.parameters[0].Value, plain.parameters[0].Value) {
			t.Errorf("%s skips rows", name)
		}
	}

	skipping := run(Auto(), newTableParameter(&rows), nil, 0)
	resumed := run(Auto(), newTableParameter(&rows), skipping, 20)
	for number := 20; number < 40; number++ {
		rows = drawRows(skipping.parameters[0].Gradient, number)
		must(t, skipping.Update(optimizer.Step{}))
	}
	if skipping.Table("table") == nil || !reflect.DeepEqual(resumed.Save(), skipping.Save()) {
		t.Error("a learned rate must skip rows, and resume exactly")
	}
}
