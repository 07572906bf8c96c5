package batch

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Plan says how a model whose batch is fixed takes other sizes.
type Plan struct {
	// Freeing is nil if the caller must run the batch in pieces.
	Freeing *Freeing
	// RowAxes then holds, by output, the axis that its examples lie along, or -1. The default is 0.
	RowAxes map[string]int
}

// Resize frees the batch size if the freed graph gives the same outputs as the model does piece by
// piece. The parameters are named so that a layer of zeros cannot hide a difference.
func (t Trials) Resize(ctx context.Context, m Mismatch, example Batch, parameters []string) (Plan, error) {
	pieces := 2
	if m.Fixed == 1 {
		pieces = 3
	}
	whole := m.varied(example, pieces*m.Fixed)
	g, err := t.readUnsettled(parameters)
	if err != nil {
		return Plan{}, err
	}
	nodes, follows := g.Nodes(), followsBatchSize(m, g)
	original, err := t.prepare(ctx, g, m.take(whole, ir.Span(0, m.Fixed)))
	if err != nil {
		return Plan{}, err
	}
	want := make([][]*tensor.Tensor, pieces)
	for i := range want {
		if want[i], err = original.run(ctx, m.take(whole, ir.Span(i*m.Fixed, (i+1)*m.Fixed))); err != nil {
			return Plan{}, err
		}
	}

	freeing := planFreeing(m, g.Inputs, nodes, follows)
	if t.agreesWhenFreed(ctx, freeing, parameters, whole, want) {
		return Plan{Freeing: freeing}, nil
	}
	if err := ctx.Err(); err != nil {
		return Plan{}, err
	}
	plan, splits := Plan{}, m.Splits()
	if splits && m.Fixed > 1 {
		plan.RowAxes, splits = m.findRows(ctx, original, whole, want[0])
	}
	if !splits {
		return Plan{}, fmt.Errorf("the batch has %d where the model fixes %d, and that axis cannot be freed or run in pieces", m.Rows, m.Fixed)
	}
	return plan, nil
}

// Splits reports whether a batch can be cut into pieces along axis 0.
func (m Mismatch) Splits() bool {
	return !slices.Contains(slices.Collect(maps.Values(m.Axes)), 1)
}

// readUnsettled gives random values to the parameters that hold one number throughout, such as
// a residual branch's tiny scale.
func (t Trials) readUnsettled(parameters []string) (*ir.Graph, error) {
	g, err := t.Read()
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range parameters {
		if v := g.Value(name); v != nil && v.Const != nil && rewrite.Uniform(v.Const) {
			zeros, _ := tensor.Zeros(tensor.Float32, v.Const.Shape()...) // the shape is a tensor's
			v.Const = jittered(zeros, random)
		}
	}
	return g, nil
}

func (t Trials) agreesWhenFreed(ctx context.Context, f *Freeing, parameters []string, whole Batch, want [][]*tensor.Tensor) bool {
	g, err := t.readUnsettled(parameters)
	if err != nil {
		return false
	}
	f.Apply(g)
	freed, err := t.prepare(ctx, g, whole)
	if err != nil {
		return false
	}
	got, err := freed.run(ctx, whole)
	if err != nil || len(got) == 0 || len(got) != len(want[0]) {
		return false
	}
	for i, output := range got {
		axis := grownAxis(want[0][i].Shape(), output.Shape(), len(want))
		for piece := range want {
			if axis < 0 {
				return false
			}
			size := want[piece][i].Shape()[axis]
			if !alike(Take(output, axis, ir.Span(piece*size, (piece+1)*size)), want[piece][i]) {
				return false
			}
		}
	}
	return true
}

// grownAxis returns the one axis on which after is factor times before, or -1.
func grownAxis(before, after []int, factor int) int {
	for axis := range before {
		grown := slices.Clone(before)
		if grown[axis] *= factor; slices.Equal(grown, after) {
			return axis
		}
	}
	return -1
}

// findRows finds the axis along which each output follows the batch, and so tells a batch from an
// axis such as time. Either a row's results do not depend on the other rows, or, as under batch
// statistics, they move with it when the rows change places.
func (m Mismatch) findRows(ctx context.Context, model trial, whole Batch, before []*tensor.Tensor) (map[string]int, bool) {
	rows, last := ir.Span(0, m.Fixed), m.Fixed-1
	rotated := append(slices.Clone(rows[1:]), 0)
	var after [4][]*tensor.Tensor
	for i, given := range [][]int{rows, rotated, append([]int{m.Fixed}, rows[1:]...), append(slices.Clone(rows[:last]), m.Fixed)} {
		var err error
		if after[i], err = model.run(ctx, m.take(whole, given)); err != nil {
			return nil, false
		}
	}
	axes := map[string]int{}
	for i, want := range before {
		if !alike(after[0][i], want) {
			continue // this output is random, so it cannot be judged
		}
		follows := func(axis int) bool {
			match := func(got *tensor.Tensor, gotRows, wantRows []int) bool {
				return slices.Equal(got.Shape(), want.Shape()) && alike(m.blocks(got, axis, gotRows), m.blocks(want, axis, wantRows))
			}
			return match(after[1][i], rows, rotated) || match(after[2][i], rows[1:], rows[1:]) && match(after[3][i], rows[:last], rows[:last])
		}
		candidates := slices.DeleteFunc(ir.Span(0, len(want.Shape())), func(axis int) bool { return want.Shape()[axis]%m.Fixed != 0 })
		name := strings.TrimPrefix(model.graph.Outputs[i].Name, outputPrefix)
		if at := slices.IndexFunc(candidates, follows); at >= 0 {
			axes[name] = candidates[at]
		} else if axes[name] = -1; !alike(after[1][i], want) { // a summary of the batch ignores its order
			return nil, false
		}
	}
	return axes, true
}

// blocks returns some examples of an output that may have several entries for each, as flattened tokens do.
func (m Mismatch) blocks(t *tensor.Tensor, axis int, examples []int) *tensor.Tensor {
	each := t.Shape()[axis] / m.Fixed
	var indices []int
	for _, example := range examples {
		indices = append(indices, ir.Span(example*each, (example+1)*each)...)
	}
	return Take(t, axis, indices)
}

// alike allows for the rounding of kernels that are chosen by size.
func alike(got, want *tensor.Tensor) bool {
	if !slices.Equal(got.Shape(), want.Shape()) {
		return false
	}
	largest, worst := 0.0, 0.0
	for i := range want.Len() {
		if a, b := got.At(i), want.At(i); a != b {
			worst = max(worst, math.Abs(a-b))
		}
		if size := math.Abs(want.At(i)); !math.IsInf(size, 0) {
			largest = max(largest, size)
		}
	}
	return worst <= 1e-4*largest
}

// take picks examples from each input that has them.
func (m Mismatch) take(b Batch, rows []int) Batch {
	taken := maps.Clone(b)
	for name, axis := range m.Axes {
		taken[name] = Take(b[name], axis, rows)
	}
	return taken
}

// varied returns count examples that differ, however few or alike the user's are. Floats get noise,
// and integers, which may be indices, change places.
func (m Mismatch) varied(example Batch, count int) Batch {
	b, random := m.take(example, ir.Span(0, count)), rand.New(rand.NewPCG(2, 2))
	for _, name := range slices.Sorted(maps.Keys(m.Axes)) {
		value := b[name]
		if value.DType().IsFloat() {
			b[name] = jittered(value, random)
		} else if flat, err := value.Reshape(value.Len()); err == nil && value.DType() != tensor.String { // each column has its own words
			b[name], _ = Take(flat, 0, random.Perm(flat.Len())).Reshape(value.Shape()...)
		}
	}
	return b
}

// jittered keeps each element's sign, and makes zeros positive, so that logarithms stay defined.
func jittered(t *tensor.Tensor, random *rand.Rand) *tensor.Tensor {
	values := slices.Clone(t.Float32s())
	for i, v := range values {
		if values[i] = v * (0.5 + random.Float32()/2); v == 0 {
			values[i] = random.Float32() / 4
		}
	}
	return tensor.MustNew(values, t.Shape()...)
}
