package custom_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type feeds = map[string]*tensor.Tensor

// bench makes inputs, and runs graphs of them.
type bench struct {
	*testing.T
	random    *rand.Rand
	mode      autodiff.Mode
	opset     int
	precision onnxrt.Precision
	inputs    []*ir.Value
}

func newBench(t *testing.T, seed int) *bench {
	if !custom.Available(t.Context(), orttest.Runtime(t)) {
		t.Skip("this build or processor has no custom operators")
	}
	return &bench{T: t, random: rand.New(rand.NewPCG(1, uint64(seed)))}
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bench) between(low, high int) int { return low + b.random.IntN(high-low+1) }

func (b *bench) pick(options ...int) int { return options[b.random.IntN(len(options))] }

func (b *bench) noise(shape ...int) *tensor.Tensor {
	data, err := tensor.Zeros(tensor.Float32, shape...)
	b.must(err)
	for i := range data.Float32s() {
		data.Float32s()[i] = float32(b.random.NormFloat64())
	}
	return data
}

func (b *bench) input(data *tensor.Tensor) *ir.Value {
	b.inputs = append(b.inputs, gradcheck.Fed(fmt.Sprint("in", len(b.inputs)), data))
	return b.inputs[len(b.inputs)-1]
}

func (b *bench) normal(shape ...int) *ir.Value { return b.input(b.noise(shape...)) }

// open is normal for an input whose first two sizes are dynamic.
func (b *bench) open(shape ...int) *ir.Value {
	v := b.normal(shape...)
	v.Shape[0], v.Shape[1] = tensor.Dynamic, tensor.Dynamic
	return v
}

func (b *bench) examples() feeds {
	examples := feeds{}
	for _, input := range b.inputs {
		examples[input.Name] = input.Example
	}
	return examples
}

func (b *bench) try(g *ir.Graph, threads int, inputs feeds) (feeds, error) {
	runtime, err := onnxrt.Open(onnxrt.Config{Threads: threads, Precision: b.precision})
	b.must(err)
	defer runtime.Close()
	model, _, err := ir.Encode(g, 0)
	b.must(err)
	session, err := runtime.Load(model)
	if err != nil {
		return nil, err
	}
	return session.Run(b.Context(), inputs)
}

// run also checks that the number of threads changes no bit, except through the runtime's own sums.
func (b *bench) run(g *ir.Graph, inputs feeds) feeds {
	b.Helper()
	alone, err := b.try(g, 1, inputs)
	b.must(err)
	if slices.ContainsFunc(g.Nodes(), func(node *ir.Node) bool { return node.Op == "ReduceSum" }) {
		return alone
	}
	shared, err := b.try(g, 5, inputs)
	b.must(err)
	for name := range alone {
		if !slices.Equal(alone[name].Bytes(), shared[name].Bytes()) {
			b.Errorf("%s depends on the number of threads", name)
		}
	}
	return alone
}

func (b *bench) graphOf(y *ir.Value) *ir.Graph {
	return &ir.Graph{Inputs: b.inputs, Outputs: []ir.Output{{Name: "y", Value: y}}, Opsets: map[string]int{"": b.opset}}
}

func (b *bench) evaluate(y *ir.Value) *tensor.Tensor { return b.run(b.graphOf(y), b.examples())["y"] }

// derive differentiates y in every input.
func (b *bench) derive(y *ir.Value, customOps bool) *ir.Graph {
	model, err := gradcheck.Model(b.opset, b.inputs, []*ir.Value{y})
	b.must(err)
	mode := b.mode
	mode.CustomOps, mode.AtEverySize = customOps, true
	derived, err := gradcheck.Derive(b.Context(), orttest.Runtime(b), model, mode, b.examples(), slices.Collect(maps.Keys(b.examples()))...)
	if err != nil || len(derived.Blockers) > 0 {
		b.Fatal(err, derived.Blockers)
	}
	for i, statistic := range derived.Statistics {
		derived.Graph.Outputs = append(derived.Graph.Outputs, ir.Output{Name: fmt.Sprint("observed", i), Value: statistic.Observation})
	}
	derived.Graph.DropUnusedInputs()
	return derived.Graph
}

// agrees compares the output and gradients of the custom forms with those of the standard ones,
// and returns how often the former use each operator.
func (b *bench) agrees(y *ir.Value, operators ...string) map[string]int {
	b.Helper()
	stock, err := b.try(b.graphOf(y), 1, b.examples())
	b.must(err)
	inputs := b.examples()
	inputs["cotangent0"] = b.noise(stock["y"].Shape()...)
	feedsOf := func(g *ir.Graph) feeds {
		used := feeds{}
		for _, input := range g.Inputs {
			used[input.Name] = inputs[input.Name]
		}
		return used
	}
	fast, standard := b.derive(y, true), b.derive(y, false)
	got := b.run(fast, feedsOf(fast))
	want, err := b.try(standard, 1, feedsOf(standard))
	b.must(err)
	for name := range want {
		if err := closeOrBothNaN(got[name], want[name]); err != nil {
			b.Errorf("%s: %v", name, err)
		}
	}
	uses := map[string]int{}
	ir.Walk(fast.Roots(), func(node *ir.Node) { uses[node.Operator()]++ })
	for _, operator := range operators {
		if uses["onnxtrain."+operator] == 0 {
			b.Errorf("%s is not used", operator)
		}
	}
	ir.Walk(standard.Roots(), func(node *ir.Node) {
		if strings.HasPrefix(node.Operator(), "onnxtrain.") {
			b.Errorf("the standard forms use %s", node.Operator())
		}
	})
	return uses
}

func closeOrBothNaN(got, want *tensor.Tensor) error {
	for i, value := range want.Float32s() {
		if i < got.Len() && math.IsNaN(float64(value)) && math.IsNaN(got.At(i)) {
			got.Float32s()[i], want.Float32s()[i] = 0, 0
		}
	}
	return gradcheck.Close(got, want, 2e-5)
}

func rounds(t *testing.T, count int, check func(b *bench)) {
	for round := range count {
		t.Run(fmt.Sprint(round), func(t *testing.T) { check(newBench(t, round)) })
	}
}
