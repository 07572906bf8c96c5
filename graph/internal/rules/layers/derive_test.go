package layers_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type feeds = map[string]*tensor.Tensor

func outputName(i int) string { return fmt.Sprint("out", i) }

// fixture is a small model with given inputs. The first output's cotangent is the input "cotangent0".
type fixture struct {
	t       *testing.T
	mode    autodiff.Mode
	runtime autodiff.Runtime
	random  *rand.Rand
	inputs  []*ir.Value
	weights []string
	data    feeds
}

func newFixture(t *testing.T, mode autodiff.Mode) *fixture {
	return &fixture{t: t, mode: mode, runtime: orttest.Runtime(t), random: rand.New(rand.NewPCG(1, 2)), data: feeds{}}
}

// input adds an input with a dynamic batch.
func (f *fixture) input(name string, data *tensor.Tensor) *ir.Value {
	v := f.weight(name, data)
	v.Shape[0] = tensor.Dynamic
	return v
}

func (f *fixture) weight(name string, data *tensor.Tensor) *ir.Value {
	v := ir.Input(name, data.DType(), data.Shape())
	f.inputs, f.weights, f.data[name] = append(f.inputs, v), append(f.weights, name), data
	return v
}

func (f *fixture) normal(shape ...int) *tensor.Tensor {
	values := must(tensor.Zeros(tensor.Float32, shape...))(f.t)
	for i := range values.Float32s() {
		values.Float32s()[i] = float32(f.random.NormFloat64())
	}
	return values
}

func (f *fixture) derive(outputs ...*ir.Value) gradcheck.Derived {
	model := must(gradcheck.Model(0, f.inputs, outputs))(f.t)
	return must(gradcheck.Derive(f.t.Context(), f.runtime, model, f.mode, f.data, f.weights...))(f.t)
}

// load returns a function that runs a derived graph on the fixture's data and some more. The
// observation of statistic i is the output "observed" + i.
func (f *fixture) load(derived gradcheck.Derived) func(more feeds) feeds {
	if len(derived.Blockers) > 0 {
		f.t.Fatalf("blocked: %v", derived.Blockers)
	}
	g := derived.Graph
	for i, statistic := range derived.Statistics {
		if statistic.Observation != nil {
			g.Outputs = append(g.Outputs, ir.Output{Name: fmt.Sprint("observed", i), Value: statistic.Observation})
		}
	}
	g.DropUnusedInputs()
	model, _, err := ir.Encode(g, 0)
	session := must(orttest.Runtime(f.t).Load(must(model, err)(f.t)))(f.t)
	f.t.Cleanup(func() { session.Close() })
	return func(more feeds) feeds {
		maps.Copy(f.data, more)
		used := feeds{}
		for _, input := range g.Inputs {
			if used[input.Name] = f.data[input.Name]; used[input.Name] == nil {
				used[input.Name] = input.Example
			}
		}
		return must(session.Run(f.t.Context(), used))(f.t)
	}
}

// run differentiates one output, given its cotangent.
func (f *fixture) run(output *ir.Value, cotangent *tensor.Tensor) feeds {
	return f.load(f.derive(output))(feeds{"cotangent0": cotangent})
}

func (f *fixture) wantRefusal(output *ir.Value, phrase string) {
	f.t.Helper()
	if blockers := f.derive(output).Blockers; len(blockers) != 1 || !strings.Contains(blockers[0].Reason, phrase) {
		f.t.Errorf("got the blockers %v, want one that says %q", blockers, phrase)
	}
}

func wantClose(t *testing.T, what string, got, want *tensor.Tensor, share float64) {
	t.Helper()
	if err := gradcheck.Close(got, want, share); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

func wantSame(t *testing.T, got, want feeds, share float64) {
	t.Helper()
	for name, value := range want {
		wantClose(t, name, got[name], value, share)
	}
}

func uses(derived gradcheck.Derived, operator string) (found bool) {
	ir.Walk(derived.Graph.Roots(), func(node *ir.Node) { found = found || node.Operator() == operator })
	return found
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func float64s(data *tensor.Tensor) []float64 {
	values := make([]float64, data.Len())
	for i := range values {
		values[i] = data.At(i)
	}
	return values
}
