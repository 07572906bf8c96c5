package rules_test

import (
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var controlCases = cases{
	"If/data": func(d *draw) *ir.Value {
		x, w := d.Weight(d.Batch(), 3), d.Weight(3)
		return branch(d.Mask(), x.Mul(w).Tanh(), ir.Concat(1, x, x.Square()), x, w)
	},
	"If/undefined branch": func(d *draw) *ir.Value {
		x := d.WeightIn(0.5, 2, d.Batch(), 3)
		signed := x.Mul(d.Mask().Where(ir.Float(1), ir.Float(-1)))
		return branch(signed.SumAll().Greater(ir.Float(0)), signed.Sqrt(), signed.Neg().Log(), signed)
	},
	"If/shape": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), d.Free(1, 2))
		return branch(x.Dim(1).Equal(ir.Ints(1)), x.Squeeze(1), x.Tanh(), x).Square()
	},
	"If/nested": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), 3)
		outer, inner := d.Mask(), d.Mask()
		return branch(outer, branch(inner, x.Exp(), x, x), x.Square(), x, inner)
	},
	"Loop": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), d.Size(1, 4), 2)
		counter, going, state := loopInputs()
		next := state.Mul(d.Weight(2)).Add(x.Gather(1, counter)).Tanh()
		body := ir.NewBody(list(counter, going, state), list(going, next, next.Square()))
		start := maybe(d, ir.Const(tensor.Scalar(true)))
		outputs := ir.NewNode("Loop", x.Dim(1).Scalar(), start, d.Weight(d.Batch(), 2)).With("body", body).Outs(2)
		d.Also(outputs[1])
		return outputs[0]
	},
	"Loop/while": func(d *draw) *ir.Value {
		counter, going, state := loopInputs()
		body := ir.NewBody(list(counter, going, state), list(counter.Less(ir.Int(d.Int(0, 3))), state.Mul(d.Weight(2)).Tanh()))
		return op("Loop", maybe(d, ir.Int(3)), ir.Const(tensor.Scalar(true)), d.Weight(d.Batch(), 2)).With("body", body)
	},
	"Loop/sequence": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), 3)
		counter, going, _ := loopInputs()
		items := ir.Input("items", 0, nil)
		body := ir.NewBody(list(counter, going, items), list(going, op("SequenceInsert", items, x.Gather(1, counter).Tanh())))
		all := op("Loop", ir.Int(3), ir.Const(tensor.Scalar(true)), op("SequenceEmpty")).With("body", body)
		return op("ConcatFromSequence", all).With("axis", 1).With("new_axis", 1)
	},
	"Scan": func(d *draw) *ir.Value {
		axis, steps := d.Int(0, 1), d.Size(1, 4)
		state, item := matrixInput("state"), matrixInput("item")
		next := state.Mul(d.Weight(2)).Add(item).Tanh().Like(state)
		body := ir.NewBody(list(state, item), list(next, next.Square().Like(state)))
		scan := ir.NewNode("Scan", d.Weight(d.Batch(), 2), d.Weight(append(oriented(1-axis, d.Batch(), steps), 2)...))
		scan.With("body", body).With("num_scan_inputs", 1).With("scan_input_axes", []int{axis})
		scan.With("scan_input_directions", d.Ints(1, 0, 1)).With("scan_output_directions", d.Ints(1, 0, 1))
		d.Also(scan.With("scan_output_axes", []int{d.Axis(3)}).Out(1))
		return scan.Out(0)
	},
}

// TestBranchCannotObserveStatistics would otherwise learn them from a branch that was not taken.
func TestBranchCannotObserveStatistics(t *testing.T) {
	x, taken := gradcheck.Fed("x", tensor.MustNew([]float32{1, 2}, 2, 1)), gradcheck.Fed("taken", tensor.Scalar(true))
	normalised := op("BatchNormalization", x, ir.Floats(1), ir.Floats(0), ir.Floats(0), ir.Floats(1))
	model, err := gradcheck.Model(0, list(x, taken), list(branch(taken, normalised, x.Neg(), x)))
	if err != nil {
		t.Fatal(err)
	}
	example := map[string]*tensor.Tensor{"x": x.Example, "taken": taken.Example}
	for mode, blockers := range map[autodiff.BatchNormMode]int{autodiff.BatchNormFrozen: 0, autodiff.BatchNormTraining: 1} {
		derived, err := gradcheck.Derive(t.Context(), orttest.Runtime(t), model, autodiff.Mode{Training: true, BatchNorm: mode}, example, "x")
		if err != nil {
			t.Fatal(err)
		}
		if len(derived.Blockers) != blockers || blockers > 0 && !strings.Contains(derived.Blockers[0].Reason, "freeze") {
			t.Errorf("mode %d: got %v, want %d blockers", mode, derived.Blockers, blockers)
		}
	}
}

// branch returns an If whose branches compute their results from the captured values.
func branch(condition, then, otherwise *ir.Value, captures ...*ir.Value) *ir.Value {
	return op("If", condition).
		With("then_branch", &ir.Body{Outputs: list(then), Captures: captures}).
		With("else_branch", &ir.Body{Outputs: list(otherwise), Captures: captures})
}

func loopInputs() (counter, going, state *ir.Value) {
	return ir.Input("counter", tensor.Int64, []int{}), ir.Input("going", tensor.Bool, []int{}), matrixInput("state")
}

func matrixInput(name string) *ir.Value {
	return ir.Input(name, tensor.Float32, []int{tensor.Dynamic, tensor.Dynamic})
}

var sequenceCases = cases{
	"SequenceConstruct": func(d *draw) *ir.Value { return joined(threeItems(d)) },
	"SequenceAt":        func(d *draw) *ir.Value { return op("SequenceAt", threeItems(d), ir.Int(d.Axis(3))) },
	"SequenceErase": func(d *draw) *ir.Value {
		return joined(op("SequenceErase", threeItems(d), maybe(d, ir.Int(d.Axis(3)))))
	},
	"ConcatFromSequence": func(d *draw) *ir.Value {
		return joined(threeItems(d)).With("new_axis", d.Int(0, 1)).With("axis", d.Axis(2))
	},
	"SequenceInsert": func(d *draw) *ir.Value {
		fixed := op("SplitToSequence", d.Data(-1, 1, d.Batch(), 3)).With("axis", 1)
		items := gradcheck.Pick(d, threeItems(d), fixed)
		return joined(op("SequenceInsert", items, d.Weight(d.Batch(), 1), maybe(d, ir.Int(d.Axis(3)))))
	},
	"SplitToSequence": func(d *draw) *ir.Value {
		sizes := gradcheck.Pick(d, nil, ir.Int(2), ir.Ints(1, 4))
		parts := op("SplitToSequence", d.Weight(d.Batch(), 5), sizes).With("axis", -1)
		if sizes == nil {
			parts.With("keepdims", d.Int(0, 1))
		}
		return op("SequenceAt", parts, ir.Int(d.Axis(2)))
	},
	"SequenceMap": func(d *draw) *ir.Value {
		item, other, shared := matrixInput("item"), matrixInput("other"), matrixInput("shared")
		body := ir.NewBody(list(item, other, shared), list(item.Mul(other).Add(shared).Tanh().Like(item)))
		return joined(op("SequenceMap", threeItems(d), threeItems(d), d.Weight(1, 2)).With("body", body))
	},
	"Optional":           optional,
	"OptionalGetElement": optional,
}

func threeItems(d *draw) *ir.Value {
	return op("SequenceConstruct", d.Weight(d.Batch(), 2), d.Data(-1, 1, d.Batch(), 2), d.Weight(d.Batch(), 2))
}

func joined(sequence *ir.Value) *ir.Value { return op("ConcatFromSequence", sequence).With("axis", 1) }

func optional(d *draw) *ir.Value {
	return op("OptionalGetElement", op("Optional", d.Weight(d.Shape(2)...))).Tanh()
}
