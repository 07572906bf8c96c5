package autodiff

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// part is the gradient of a range along one axis of a value.
type part struct {
	axis, start, end int
	gradient         *ir.Value
}

// joinParts returns whole gradients whose sum is that of the parts. Parts that do not overlap are
// concatenated, so the steps of an unrolled recurrence cost one copy and not one each.
func joinParts(v *ir.Value, parts []part) []*ir.Value {
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Or(a.axis-b.axis, a.start-b.start) })
	var runs [][]part
	for _, p := range parts {
		i := slices.IndexFunc(runs, func(run []part) bool { return run[0].axis == p.axis && run[len(run)-1].end <= p.start })
		if i < 0 {
			runs = append(runs, []part{p})
		} else {
			runs[i] = append(runs[i], p)
		}
	}
	whole := make([]*ir.Value, len(runs))
	for i, run := range runs {
		whole[i] = joinRun(v, run)
	}
	return whole
}

// joinRun pads each part up to the next, and the first from the start of the axis.
func joinRun(v *ir.Value, run []part) *ir.Value {
	axis := run[0].axis
	pieces := make([]*ir.Value, len(run))
	for i, p := range run {
		before, after := 0, v.Dim(axis).Sub(ir.Ints(p.end))
		if i == 0 {
			before = p.start
		}
		if i+1 < len(run) {
			after = ir.Ints(run[i+1].start - p.end)
		}
		pieces[i] = p.gradient
		if gap, known := after.ConstFloat(); before > 0 || gap > 0 || !known {
			pieces[i] = ir.Op("Pad", p.gradient, ir.Concat(0, ir.Ints(before), after), nil, ir.Ints(axis))
		}
	}
	return ir.Concat(axis, pieces...)
}
