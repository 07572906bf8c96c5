package compile

import (
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// draft is a program that is being put together.
type draft struct {
	*Program
	// results lists the outputs of its graph.
	results []ir.Output
	// gradients is the part of those that the backward pass gives, and seeds the gradients that it starts from.
	gradients []ir.Output
	seeds     []*ir.Value
}

func (d *draft) warn(warning string) {
	if !slices.Contains(d.Warnings, warning) {
		d.Warnings = append(d.Warnings, warning)
	}
}

// result makes a value an output of the program, and returns its name there.
func (d *draft) result(kind, name string, v *ir.Value) string {
	name = "onnxtrain/" + kind + "/" + name
	if v.Shape != nil && v.Rank() == 0 {
		v = v.ReshapeTo(1)
	}
	d.results = append(d.results, ir.Output{Name: name, Value: v})
	return name
}

// addOutputs returns the model's outputs, and the scores unless they are one of those.
func (d *draft) addOutputs(f *forward, scores *ir.Value, scored string) {
	for _, output := range f.outputs {
		value := f.padding.trim(output.Value, f.padding.axes[output.Name])
		name := d.result("output", output.Name, value)
		d.Outputs = append(d.Outputs, Output{Name: output.Name, Value: name, Scalar: value.Rank() == 0})
		if scores != nil && value.Source() == scores.Source() {
			d.Scores = name
		}
	}
	if scores != nil && d.Scores == "" {
		d.Scores = d.result("scores", scored, scores)
	}
}

// largeConstant is the size in bytes from which a frozen weight is an input, and so is held once
// however many programs read it. A smaller one is an initializer, which the runtime can repack.
const largeConstant = 1 << 18

func (d *draft) encode(t *task, f *forward) error {
	g := f.g
	g.Outputs = d.results
	if f.engine.Mode().CustomOps {
		custom.Simplify(g)
		d.Optimized = t.Loss.Kind == loss.NextToken && t.Pass != Predict
	}
	d.boundActivations(t, f)
	limit := largeConstant
	if d.Optimized {
		limit = autodiff.InlineLimit
	}
	var large []*ir.Value
	ir.Walk(g.Roots(), func(node *ir.Node) {
		if t.Embed && !readsInPlace(node, f.engine.Mode().CustomOps) {
			return
		}
		for _, input := range node.Inputs {
			if data := input.Constant(); data != nil && len(data.Bytes()) >= limit {
				large = append(large, input.Source())
			}
		}
	})
	d.Constants = map[string]*tensor.Tensor{}
	for _, v := range large {
		if v.Const != nil {
			v.Name = "onnxtrain/constant/" + strconv.Itoa(len(d.Constants)) + "/" + v.Name
			d.Constants[v.Name] = v.Const
			g.Promote(v)
		}
	}
	var err error
	if d.ONNX, _, err = ir.Encode(g, 0); err != nil {
		return blame.Model(err)
	}
	return nil
}

// readsInPlace reports whether a node gains nothing from the runtime's own copy of a weight. Beside custom
// operators, the only products that are left to the runtime are of a single row, which it does not repack for.
func readsInPlace(node *ir.Node, customOps bool) bool {
	return node.Op == "Gather" || custom.Is(node) || customOps && (node.Operator() == "Gemm" || node.Operator() == "MatMul")
}

func atLeastVector(shape []int) []int {
	if len(shape) == 0 {
		return []int{1}
	}
	return slices.Clone(shape)
}
