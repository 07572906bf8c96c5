package autodiff_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// shaped is a drawn value of rank 3, and its dimensions.
type shaped struct {
	*ir.Value
	dims []int
}

// TestRandomGraphs finds what no single rule shows: faults in fan-out and in the facts that rules
// share, and in the runtime's rewriting of a gradient graph.
func TestRandomGraphs(t *testing.T) {
	for series := range 4 {
		t.Run(strconv.Itoa(series), func(t *testing.T) { gradcheck.Run(t, randomGraph) })
	}
}

func randomGraph(d *gradcheck.Draw) *ir.Value {
	dims := []int{d.Batch(), d.Size(2, 4), d.Size(2, 3)}
	pool := []shaped{{d.Weight(dims...), dims}}
	for range 10 {
		x := pool[d.Int(max(len(pool)-3, 0), len(pool)-1)]
		peers := slices.DeleteFunc(slices.Clone(pool), func(s shaped) bool { return !slices.Equal(s.dims, x.dims) })
		pool = append(pool, randomStep(d, x, peers[d.Int(0, len(peers)-1)].Value))
	}
	d.Also(pool[d.Int(1, 8)].Value, pool[9].Value)
	return pool[10].Value
}

// randomStep applies an operator to x, and perhaps to a peer of the same shape.
func randomStep(d *gradcheck.Draw, x shaped, peer *ir.Value) shaped {
	axis := d.Int(0, 2)
	resized := func(v *ir.Value, size int) shaped {
		dims := slices.Clone(x.dims)
		dims[axis] = size
		return shaped{v, dims}
	}
	same := func(v *ir.Value) shaped { return shaped{v, x.dims} }
	switch d.Int(0, 11) {
	case 0:
		return same(ir.Op(gradcheck.Pick(d, "Sin", "Tanh", "Identity", "Gelu", "Neg"), x.Value))
	case 1:
		return same(x.Mul(peer.Tanh()))
	case 2:
		return same(x.Add(peer))
	case 3:
		return same(ir.Op(gradcheck.Pick(d, "Add", "Sub", "Mul"), d.WeightIn(-1, 1, d.Broadcast(x.dims)...), x.Value))
	case 4:
		order := d.Perm(3)
		return shaped{ir.Op("Transpose", x.Value).With("perm", order), []int{x.dims[order[0]], x.dims[order[1]], x.dims[order[2]]}}
	case 5:
		return same(x.Flatten(axis).Sigmoid().Reshape(ir.Op("Shape", peer)))
	case 6:
		return same(x.Sub(peer.Reduce(gradcheck.Pick(d, "ReduceMean", "ReduceLogSumExp"), true, axis)))
	case 7:
		return same(ir.Op("Softmax", x.Value).With("axis", axis))
	case 8:
		return same(x.Add(peer.Gather(axis, ir.Int(d.Int(-1, 0))).Unsqueeze(axis)))
	case 9:
		return same(ir.Concat(axis, x.Slice(axis, -1, 99), peer.Slice(axis, 0, -1)))
	case 10:
		axis = 2
		size := d.Int(1, 3)
		return resized(x.MatMul(d.WeightIn(-1, 1, x.dims[2], size)), size)
	default:
		axis = 2
		return resized(x.MatMul(ir.Op("Transpose", peer.Tanh()).With("perm", []int{0, 2, 1})).Scale(0.3), x.dims[1])
	}
}
