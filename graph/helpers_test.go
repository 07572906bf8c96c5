package graph_test

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type batch = map[string]*tensor.Tensor

// must panics on an error that the test does not expect.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// result is what a program gave for a batch. Pieces are averaged by their terms.
type result struct {
	loss, terms, floor float64
	gradients          map[string][]float32
	// outputs and scores hold every piece's elements, one after the other.
	outputs map[string][]float32
	scores  []float32
	last    batch
}

func compile(t *testing.T, m *graph.Model, request graph.Request) *graph.Program {
	t.Helper()
	program, err := tryCompile(t, m, request)
	if err != nil {
		t.Fatal(err)
	}
	return program
}

func tryCompile(t *testing.T, m *graph.Model, request graph.Request) (*graph.Program, error) {
	if request.Parameters == nil && request.Pass >= graph.PassGradient {
		var err error
		if request.Parameters, err = m.Select(nil, nil); err != nil {
			return nil, err
		}
	}
	return graph.Compile(t.Context(), orttest.Runtime(t), m, request)
}

func gradientOf(t *testing.T, m *graph.Model, loss graph.Loss, b batch) result {
	t.Helper()
	return run(t, m, compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: loss, Example: b}), b)
}

func predict(t *testing.T, m *graph.Model, b batch) map[string][]float32 {
	t.Helper()
	return run(t, m, compile(t, m, graph.Request{Example: b}), b).outputs
}

// run does what a trainer does with a program, in the plainest way.
func run(t *testing.T, m *graph.Model, p *graph.Program, b batch) result {
	t.Helper()
	if err := p.Check(b); err != nil {
		t.Fatal(err)
	}
	r := result{gradients: map[string][]float32{}, outputs: map[string][]float32{}}
	for _, piece := range pieces(p, b) {
		out, err := orttest.Runtime(t).Run(t.Context(), p.ONNX, feed(m, p, piece))
		if err != nil {
			t.Fatal(err)
		}
		r.add(p, out)
	}
	if r.terms > 0 {
		r.loss, r.floor = r.loss/r.terms, r.floor/r.terms
		for _, gradient := range r.gradients {
			for i := range gradient {
				gradient[i] /= float32(r.terms)
			}
		}
	}
	return r
}

func pieces(p *graph.Program, b batch) []batch {
	split := slices.DeleteFunc(slices.Clone(p.Inputs), func(s tensor.Spec) bool { return len(s.Shape) == 0 || s.Shape[0] != tensor.Dynamic })
	if p.Chunk == 0 {
		return []batch{b}
	}
	var all []batch
	for start, rows := 0, b[split[0].Name].Shape()[0]; start < rows; {
		piece, end := maps.Clone(b), start+p.Piece(rows-start)
		for _, input := range split {
			piece[input.Name] = must(b[input.Name].Slice(start, end))
		}
		all, start = append(all, piece), end
	}
	return all
}

func feed(m *graph.Model, p *graph.Program, b batch) batch {
	inputs := maps.Clone(p.Constants)
	for _, input := range p.Inputs {
		inputs[input.Name] = b[input.Name]
	}
	stored := func(name string, shape []int) *tensor.Tensor {
		if value, err := m.Value(name); err == nil {
			return tensor.MustNew(slices.Clone(value.Float32s()), shape...)
		}
		return must(tensor.Zeros(tensor.Float32, shape...))
	}
	for _, parameter := range p.Parameters {
		if parameter.Input != "" {
			inputs[parameter.Input] = stored(parameter.Name, parameter.Shape)
		}
	}
	for _, statistic := range p.Statistics {
		inputs[statistic.Input] = stored(statistic.Name, statistic.Shape)
	}
	if p.Seed != "" {
		inputs[p.Seed] = tensor.Vector[int64](1)
	}
	return inputs
}

func (r *result) add(p *graph.Program, out batch) {
	r.last = out
	weight := 1.0
	if p.Loss != "" {
		weight = out[p.Loss].At(1)
		r.loss, r.terms, r.floor = r.loss+weight*out[p.Loss].At(0), r.terms+weight, r.floor+weight*out[p.Loss].At(2)
	}
	for _, output := range p.Outputs {
		r.outputs[output.Name] = append(r.outputs[output.Name], out[output.Value].Float32s()...)
	}
	if p.Scores != "" {
		r.scores = append(r.scores, out[p.Scores].Float32s()...)
	}
	for _, parameter := range p.Parameters {
		if r.gradients[parameter.Name] == nil {
			r.gradients[parameter.Name] = must(tensor.Zeros(tensor.Float32, parameter.Shape...)).Float32s()
		}
		sum := r.gradients[parameter.Name]
		if parameter.Gradient != "" {
			for i, g := range out[parameter.Gradient].Float32s() {
				sum[i] += float32(weight) * g
			}
		}
		width := len(sum) / parameter.Shape[0]
		for _, rows := range parameter.Rows {
			for i, g := range out[rows.Values].Float32s() {
				sum[int(out[rows.Indices].At(i/width))*width+i%width] += float32(weight) * g
			}
		}
	}
}

// blend returns the result for two batches together.
func blend(a, b result) result {
	share := a.terms / (a.terms + b.terms)
	mix := func(x, y float64) float64 { return share*x + (1-share)*y }
	both := result{loss: mix(a.loss, b.loss), floor: mix(a.floor, b.floor), gradients: map[string][]float32{}}
	for name, gradient := range a.gradients {
		for i, g := range gradient {
			both.gradients[name] = append(both.gradients[name], float32(mix(float64(g), float64(b.gradients[name][i]))))
		}
	}
	return both
}

// near fails unless got is within 1e-4 of want's largest element, the corpus's measure.
func near(t *testing.T, what string, got, want []float32) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s: got %d values, want %d", what, len(got), len(want))
		return
	}
	worst, largest := 0.0, 0.0
	for i := range want {
		worst, largest = max(worst, math.Abs(float64(got[i]-want[i]))), max(largest, math.Abs(float64(want[i])))
	}
	if !(worst <= 1e-4*(largest+0.001)) {
		t.Errorf("%s is off by %.3g, in values up to %.3g", what, worst, largest)
	}
}

func nearNumber(t *testing.T, what string, got, want float64) {
	t.Helper()
	near(t, what, []float32{float32(got)}, []float32{float32(want)})
}

// sameResult fails unless two runs agree on the loss and on every gradient.
func sameResult(t *testing.T, got, want result) {
	t.Helper()
	nearNumber(t, "loss", got.loss, want.loss)
	if len(got.gradients) != len(want.gradients) || len(want.gradients) == 0 {
		t.Errorf("got %d gradients, want %d", len(got.gradients), len(want.gradients))
	}
	for name := range want.gradients {
		near(t, "gradient of "+name, got.gradients[name], want.gradients[name])
	}
}

// refused fails unless err is kind, if that is given, and mentions every one of words.
func refused(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || kind != nil && !errors.Is(err, kind) {
		t.Errorf("got %v, want %v about %q", err, kind, words)
		return
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not mention %q", err, word)
		}
	}
}

func rowsOf(b batch, start, end int) batch {
	part := batch{}
	for name, value := range b {
		part[name] = must(value.Slice(start, end))
	}
	return part
}

func firstRows(b batch, count int) batch { return rowsOf(b, 0, count) }
