package autodiff_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func zeros(shape ...int) *tensor.Tensor {
	t, err := tensor.Zeros(tensor.Float32, shape...)
	if err != nil {
		panic(err)
	}
	return t
}

func named(name string, v *ir.Value) *ir.Value {
	v.Producer.Name = name
	return v
}

// backward differentiates y, with y as its own cotangent, and makes the gradients outputs of the graph.
func backward(t *testing.T, y *ir.Value, data []*ir.Value, weights ...*ir.Value) (*ir.Graph, *autodiff.Engine, []autodiff.Gradient) {
	t.Helper()
	g := &ir.Graph{Inputs: slices.Concat(data, weights), Outputs: []ir.Output{{Name: "y", Value: y}}}
	engine, err := autodiff.Prepare(t.Context(), orttest.Runtime(t), rules.Table(), g, autodiff.Mode{})
	if err != nil {
		t.Fatal(err)
	}
	request := autodiff.Request{Seeds: []autodiff.Seed{{Value: y, Gradient: y}}, Weights: weights, Rows: true}
	gradients, err := engine.Backward(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	for i, gradient := range gradients {
		if gradient.Dense != nil {
			g.Outputs = append(g.Outputs, ir.Output{Name: "d" + weights[i].Name, Value: gradient.Dense})
		}
		for _, rows := range gradient.Rows {
			g.Outputs = append(g.Outputs, ir.Output{Name: "indices", Value: rows.Indices}, ir.Output{Name: "rows", Value: rows.Values})
		}
	}
	return g, engine, gradients
}

func run(t *testing.T, g *ir.Graph, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	t.Helper()
	model, _, err := ir.Encode(g, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, input := range g.Inputs {
		if inputs[input.Name] == nil {
			inputs[input.Name] = input.Example
		}
	}
	return orttest.Runtime(t).Run(t.Context(), model, inputs)
}

func TestSmallNetworkNeedsNoShapeWork(t *testing.T) {
	x := gradcheck.Fed("x", zeros(1, 8), 0)
	w1, b1 := gradcheck.Fed("w1", zeros(32, 8)), gradcheck.Fed("b1", zeros(32))
	w2, b2 := gradcheck.Fed("w2", zeros(2, 32)), gradcheck.Fed("b2", zeros(2))
	hidden := ir.Op("Relu", ir.Op("Gemm", x, w1, b1).With("transB", 1))
	g, _, _ := backward(t, ir.Op("Gemm", hidden, w2, b2).With("transB", 1), []*ir.Value{x}, w1, b1, w2, b2)
	var got []string
	for _, node := range g.Nodes() {
		got = append(got, node.Op)
	}
	slices.Sort(got)
	if want := strings.Fields("Cast Gemm Gemm Gemm Gemm Gemm Greater Mul ReduceSum ReduceSum Relu"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func quantised(name string, v *ir.Value) *ir.Value {
	scale, zero := ir.Float(0.1), ir.Const(tensor.Scalar[uint8](0))
	q := ir.Op("QuantizeLinear", v, scale, zero)
	return ir.Op("DequantizeLinear", named(name, ir.Op("QLinearMatMul", q, scale, zero, q, scale, zero, scale, zero)), scale)
}

func unknown(name string, v *ir.Value) *ir.Value {
	v = named(name, ir.Op("Inverse", v))
	v.Producer.Domain = "com.microsoft"
	return v
}

func TestEveryBlockerIsReported(t *testing.T) {
	x, w := gradcheck.Fed("x", zeros(2, 2)), gradcheck.Fed("w", zeros(2, 2))
	axis := gradcheck.Fed("axis", tensor.Vector[int64](0))
	upstream := quantised("harmless", unknown("harmless too", x))
	y := unknown("second", unknown("first", upstream.Mul(w))).Add(quantised("rounding", w))
	_, engine, _ := backward(t, named("sum", ir.Op("ReduceSum", y, axis)), []*ir.Value{x, axis}, w)

	want := map[string]string{"first": "no gradient is known", "second": "no gradient is known", "sum": "its axes", "rounding": "quantisation"}
	for _, blocker := range engine.Blockers {
		if reason, ok := want[blocker.Node]; !ok || !strings.Contains(blocker.Reason, reason) {
			t.Errorf("unexpected blocker %+v", blocker)
		}
	}
	if len(engine.Blockers) != len(want) {
		t.Errorf("got %+v, want %d blockers", engine.Blockers, len(want))
	}
}

func TestWeightWithoutInfluenceHasNoGradient(t *testing.T) {
	used, rounded, unused := gradcheck.Fed("used", zeros(2)), gradcheck.Fed("rounded", zeros(2)), gradcheck.Fed("unused", zeros(2))
	_, engine, gradients := backward(t, used.Mul(ir.Op("Floor", rounded)), nil, used, rounded, unused)
	if len(engine.Blockers) > 0 || gradients[0].Dense == nil || gradients[1].Dense != nil || gradients[2].Dense != nil {
		t.Errorf("got gradients %v and blockers %v", gradients, engine.Blockers)
	}
}

func TestLookupGivesRows(t *testing.T) {
	table := gradcheck.Fed("table", tensor.MustNew([]float32{1, 2, 3, 4, 5, 6}, 3, 2))
	ids := gradcheck.Fed("ids", tensor.MustNew([]int32{0}, 1, 1), 0, 1)
	g, _, gradients := backward(t, table.Gather(0, ids), []*ir.Value{ids}, table)
	if gradients[0].Dense != nil {
		t.Error("the gradient has a dense part")
	}
	got, err := run(t, g, map[string]*tensor.Tensor{"ids": tensor.MustNew([]int32{-1, 0, 2, 1}, 2, 2)})
	if err != nil {
		t.Fatal(err)
	}
	if indices := ir.IntsOf(got["indices"]); !slices.Equal(indices, []int{2, 0, 2, 1}) {
		t.Errorf("the indices are %v", indices)
	}
	if err := gradcheck.Close(got["rows"], tensor.MustNew([]float32{5, 6, 1, 2, 5, 6, 3, 4}, 4, 2), 0); err != nil {
		t.Error(err)
	}
}

// unstacked cuts x into one part per index of axis 1, and so pins that size.
func unstacked(x *ir.Value) *ir.Value {
	return ir.Op("ConcatFromSequence", named("cut", ir.Op("SplitToSequence", x).With("axis", 1))).With("axis", 1)
}

func TestPinsFixOnlyWhatTheyFollow(t *testing.T) {
	const free = tensor.Dynamic
	for name, c := range map[string]struct {
		build func(x *ir.Value) *ir.Value
		want  []int
	}{
		"an input's own axis": {unstacked, []int{free, 3, free}},
		"a computed size":     {func(x *ir.Value) *ir.Value { return unstacked(x.Slice(1, 1, 99)) }, []int{free, 3, 4}},
		"a size of the batch": {func(x *ir.Value) *ir.Value { return unstacked(x.ReshapeTo(1, -1)) }, []int{2, 3, 4}},
		"a test of the batch": {func(x *ir.Value) *ir.Value {
			large := ir.Op("Shape", x).Gather(0, ir.Int(0)).Greater(ir.Int(100))
			branch := func(y *ir.Value) *ir.Body { return &ir.Body{Outputs: []*ir.Value{y}, Captures: []*ir.Value{x}} }
			return ir.Op("If", large).With("then_branch", branch(x.Neg())).With("else_branch", branch(x.Exp()))
		}, []int{2, 3, 4}},
		"a rank": {func(x *ir.Value) *ir.Value { return ir.Op("Squeeze", x) }, []int{2, 3, 4}},
	} {
		x, w := gradcheck.Fed("x", zeros(2, 3, 4), 0, 1, 2), gradcheck.Fed("w", zeros())
		backward(t, c.build(x.Mul(w)), []*ir.Value{x}, w)
		if !slices.Equal(x.Shape, c.want) {
			t.Errorf("%s: the input is %v, want %v", name, x.Shape, c.want)
		}
	}
}

func TestPinThatFollowsTheDataFailsTheRun(t *testing.T) {
	keep, w := gradcheck.Fed("keep", tensor.Vector(true, true, false)), gradcheck.Fed("w", zeros(1, 3))
	g, _, _ := backward(t, ir.Op("SequenceAt", named("cut", ir.Op("SplitToSequence", ir.Op("Compress", w, keep).With("axis", 1)).With("axis", 1)), ir.Int(-1)), []*ir.Value{keep}, w)
	if _, err := run(t, g, map[string]*tensor.Tensor{"keep": tensor.Vector(false, true, true)}); err != nil {
		t.Errorf("with the same size: %v", err)
	}
	if _, err := run(t, g, map[string]*tensor.Tensor{"keep": tensor.Vector(true, true, true)}); err == nil || !strings.Contains(err.Error(), "cut") {
		t.Errorf("with another size: got %v, want an error that names the node", err)
	}
}

func TestLoopThatTheDataEndIsRefused(t *testing.T) {
	w := gradcheck.Fed("w", tensor.Vector[float32](2))
	counter, going := ir.Input("i", tensor.Int64, []int{}), ir.Input("going", tensor.Bool, []int{})
	state := ir.Input("state", tensor.Float32, []int{1})
	next := state.Mul(w)
	body := ir.NewBody([]*ir.Value{counter, going, state}, []*ir.Value{next.SumAll().Less(ir.Float(9)), next})
	_, engine, _ := backward(t, ir.Op("Loop", nil, ir.Const(tensor.Scalar(true)), w).With("body", body), nil, w)
	if len(engine.Blockers) != 1 || !strings.Contains(engine.Blockers[0].Reason, "number of trips") {
		t.Errorf("got %+v", engine.Blockers)
	}
}

func TestStatedSizesAreStatic(t *testing.T) {
	x, w := gradcheck.Fed("x", zeros(3, 4, 6), 0, 1), gradcheck.Fed("w", zeros(6))
	shape := ir.Op("Shape", x)
	heads := x.Mul(w).Reshape(ir.Concat(0, shape.Slice(0, 0, 2), ir.Ints(3), shape.Slice(0, -1, 9).Div(ir.Ints(3))))
	y := heads.Transpose(2, 0, 1, 3)
	backward(t, y, []*ir.Value{x}, w)
	if want := []int{3, tensor.Dynamic, tensor.Dynamic, 2}; !slices.Equal(y.Shape, want) {
		t.Errorf("got %v, want %v", y.Shape, want)
	}
}
