package compile

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// activations describes what the backward pass of a finished graph reads of its forward pass.
type activations struct {
	forward, backward []*ir.Node
	// place holds the place in forward of each value's node, for the values that follow from both the batch and a parameter.
	place map[*ir.Value]int
	// read holds those of them that the backward pass reads, and saved their bytes in the probe, for each node.
	read  map[*ir.Value]bool
	saved []int
	total int
}

// findActivations takes the graph's gradients, its other roots, and its inputs of both kinds.
func findActivations(gradients, others, fed, trained []*ir.Value) *activations {
	a := &activations{forward: ir.Sorted(others...), place: map[*ir.Value]int{}, read: map[*ir.Value]bool{}}
	a.backward = ir.Sorted(slices.Concat(others, gradients)...)[len(a.forward):]
	a.saved = make([]int, len(a.forward))
	ofBatch, ofParameters := following(a.forward, fed), following(a.forward, trained)
	for i, node := range a.forward {
		for _, v := range node.Outputs {
			if ofBatch[v] && ofParameters[v] && v.Source() == v {
				a.place[v] = i
			}
		}
	}
	for _, node := range a.backward {
		for _, v := range sources(node) {
			if at, ok := a.place[v]; ok && !a.read[v] {
				a.read[v] = true
				a.saved[at] += bytesOf(v)
				a.total += bytesOf(v)
			}
		}
	}
	return a
}

// following returns the values that some others lead to, other than by their shapes.
func following(nodes []*ir.Node, starts []*ir.Value) map[*ir.Value]bool {
	reached := map[*ir.Value]bool{}
	for _, v := range starts {
		if v != nil {
			reached[v.Source()] = true
		}
	}
	for _, node := range nodes {
		if node.Operator() == "Shape" || node.Operator() == "Size" || !slices.ContainsFunc(sources(node), func(v *ir.Value) bool { return reached[v] }) {
			continue
		}
		for _, v := range node.Outputs {
			if v != nil && v.Producer == node {
				reached[v] = true
			}
		}
	}
	return reached
}

// sources returns what a node reads, from before any Identity.
func sources(node *ir.Node) (read []*ir.Value) {
	for _, v := range node.Reads() {
		if v != nil {
			read = append(read, v.Source())
		}
	}
	return read
}

// bytesOf is 0 for a value that has not been probed.
func bytesOf(v *ir.Value) int {
	if v.Seen == nil {
		return 0
	}
	return tensor.Elements(v.Seen) * v.DType.Size()
}

// recomputeCheap has the backward pass compute again what it can in one pass over values that it keeps anyway.
// The runtime's optimiser would undo that.
func (a *activations) recomputeCheap() {
	isDropped := func(v *ir.Value) bool { _, varies := a.place[v]; return varies && !a.read[v] }
	copies := map[*ir.Value]*ir.Value{}
	for v := range a.read {
		if node := v.Producer; custom.IsCheap(node) && !slices.ContainsFunc(sources(node), isDropped) {
			copies[v] = copyOf(node).Out(0)
		}
	}
	a.redirect(func(v *ir.Value) *ir.Value { return cmp.Or(copies[v.Source()], v) })
}

// redirect changes what the backward pass reads.
func (a *activations) redirect(to func(*ir.Value) *ir.Value) {
	for _, node := range a.backward {
		for i, v := range node.Inputs {
			if v != nil {
				node.Inputs[i] = to(v)
			}
		}
	}
}

func copyOf(node *ir.Node) *ir.Node {
	copied := node.Apply(node.Inputs...)
	copied.Name = node.Label() + "/again"
	for i, output := range node.Outputs {
		if output != nil {
			copied.Out(i).Like(output)
		}
	}
	return copied
}

// segments numbers the forward nodes' stretches, and returns the values that lead from one to a later one.
//
// Keeping those values at each of n ends, and one stretch of total/n bytes, takes the least where a stretch has
// the square root of total times the bytes at an end. The first place to pass that test is one where few bytes
// lead on, as between two layers.
func (a *activations) segments() (segmentAt []int, kept map[*ir.Value]bool) {
	lastRead := map[*ir.Value]int{}
	for i, node := range a.forward {
		for _, v := range sources(node) {
			if _, ok := a.place[v]; ok && node.Operator() != "Identity" {
				lastRead[v] = i
			}
		}
	}
	change := make([]int, len(a.forward))
	for v, last := range lastRead {
		size := cmp.Or(bytesOf(v), a.total) // no end where a size is unknown
		change[a.place[v]] += size
		change[last] -= size
	}
	segmentAt, kept = make([]int, len(a.forward)), map[*ir.Value]bool{}
	segment, leading, saved := 0, 0, 0
	for i := range a.forward {
		segmentAt[i], leading, saved = segment, leading+change[i], saved+a.saved[i]
		if leading > 0 && float64(saved) >= math.Sqrt(float64(a.total)*float64(leading)) {
			segment, saved = segment+1, 0
		}
	}
	for v, last := range lastRead {
		kept[v] = segmentAt[last] > segmentAt[a.place[v]]
	}
	return segmentAt, kept
}

// recompute has the backward pass read copies of the forward pass's nodes, which run a stretch at a time as the
// gradient arrives there. The last stretch is at hand anyway. Seeds are the gradients that the pass starts from.
func (a *activations) recompute(seeds []*ir.Value) {
	segmentAt, kept := a.segments()
	last := segmentAt[len(segmentAt)-1]
	r := recomputation{segmentOf: map[*ir.Value]int{}, copies: map[*ir.Node]*ir.Node{}, held: map[heldValue]*ir.Value{}}
	for v, at := range a.place {
		if node := v.Producer; !kept[v] && segmentAt[at] < last && len(node.Bodies()) == 0 && !autodiff.IsRandom(node) {
			r.segmentOf[v] = segmentAt[at]
		}
	}
	r.findArrivals(a.backward, following(a.backward, seeds), last)
	a.redirect(r.again)
}

// recomputation makes the copies.
type recomputation struct {
	// segmentOf holds the values to compute again.
	segmentOf map[*ir.Value]int
	// arrivals holds a gradient for each segment, which is there just before the backward pass needs that, or nil.
	arrivals []*ir.Value
	copies   map[*ir.Node]*ir.Node
	held     map[heldValue]*ir.Value
}

type heldValue struct {
	value   *ir.Value
	segment int
}

// findArrivals picks, for each segment, the gradient that has come the furthest without needing it or an earlier one.
func (r *recomputation) findArrivals(backward []*ir.Node, isGradient map[*ir.Value]bool, last int) {
	earliest := maps.Clone(r.segmentOf) // the earliest segment that each value needs
	needs := func(v *ir.Value) int {
		if segment, ok := earliest[v]; ok {
			return segment
		}
		return last
	}
	r.arrivals = make([]*ir.Value, last)
	for _, node := range backward {
		needed := last
		for _, v := range sources(node) {
			needed = min(needed, needs(v))
		}
		for _, v := range sources(node) {
			for segment := needed; isGradient[v] && !v.Sequence && segment < needs(v); segment++ {
				if other := r.arrivals[segment]; other == nil || needs(v) < needs(other) {
					r.arrivals[segment] = v
				}
			}
		}
		for _, v := range node.Outputs {
			if v != nil && v.Producer == node {
				earliest[v] = needed
			}
		}
	}
}

// again returns the copy of a value, or the value itself if it is kept.
func (r *recomputation) again(v *ir.Value) *ir.Value {
	segment, ok := r.segmentOf[v.Source()]
	if !ok || r.arrivals[segment] == nil {
		return v
	}
	v = v.Source()
	node := v.Producer
	if r.copies[node] == nil {
		copied := copyOf(node)
		r.copies[node] = copied
		for i, input := range node.Inputs {
			if input != nil {
				copied.Inputs[i] = r.input(input.Source(), segment)
			}
		}
	}
	return r.copies[node].Out(slices.Index(node.Outputs, v))
}

// input holds a kept activation back until the gradient arrives. The runtime would otherwise merge the copy with
// its original, or run it early.
func (r *recomputation) input(v *ir.Value, segment int) *ir.Value {
	if _, recomputed := r.segmentOf[v]; recomputed || v.Producer == nil || v.DType != tensor.Float32 {
		return r.again(v)
	}
	key := heldValue{v, segment}
	if r.held[key] == nil {
		r.held[key] = v.After(r.arrivals[segment])
	}
	return r.held[key]
}
