package rewrite

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Before this opset, shape inference counts a last window of ceil_mode that the pool drops because
// it would start past the input. ONNX Runtime may then refuse the layers after it.
const soundCeilModeOpset = 22

// FloorPools gives the pools that may drop a window an equal form without ceil_mode. A model that
// has none is returned as it is.
func FloorPools(model *onnxpb.ModelProto) (*onnxpb.ModelProto, error) {
	needsFloor := func(node *onnxpb.NodeProto) bool { return readCeilPool(node).needsFloor() }
	if onnxfile.Opset(model) >= soundCeilModeOpset || !slices.ContainsFunc(model.GetGraph().GetNode(), needsFloor) {
		return model, nil
	}
	e := edit(model)
	for _, node := range slices.Clone(e.graph.Node) {
		if needsFloor(node) {
			e.floorPool(node)
		}
	}
	return e.finish()
}

// ceilPool is the geometry of a pool with ceil_mode. It is empty for any other node.
type ceilPool struct {
	kernel, strides, before, after []int64
	dilated, same                  bool
}

func readCeilPool(node *onnxpb.NodeProto) ceilPool {
	kernel, strides, pads := onnxfile.Attribute(node, "kernel_shape").GetInts(), onnxfile.Attribute(node, "strides").GetInts(), onnxfile.Attribute(node, "pads").GetInts()
	automatic := string(onnxfile.Attribute(node, "auto_pad").GetS())
	if len(pads) != 2*len(kernel) || automatic == "VALID" {
		pads = make([]int64, 2*len(kernel))
	}
	if !onnxfile.IsStandard(node.GetDomain()) || onnxfile.Attribute(node, "ceil_mode").GetI() == 0 || len(strides) != len(kernel) || len(node.Input) == 0 {
		return ceilPool{}
	}
	return ceilPool{
		kernel: kernel, strides: strides, before: pads[:len(kernel)], after: pads[len(kernel):],
		dilated: slices.ContainsFunc(onnxfile.Attribute(node, "dilations").GetInts(), func(n int64) bool { return n > 1 }),
		same:    automatic == "SAME_UPPER" || automatic == "SAME_LOWER",
	}
}

// needsFloor leaves out dilated windows, whose equal form has more padding than the runtime allows.
func (p ceilPool) needsFloor() bool {
	for axis, size := range p.kernel {
		if p.after[axis]+p.strides[axis] > size {
			return !p.dilated
		}
	}
	return false
}

// floorPool pads the end by as much as ceil_mode would reach, short of a whole window.
func (e *editor) floorPool(node *onnxpb.NodeProto) {
	p := readCeilPool(node)
	dropAttribute(node, "ceil_mode")
	if p.same { // SAME padding already covers every window
		return
	}
	pads, rank := slices.Concat(p.before, p.after), len(p.kernel)
	for axis, size := range p.kernel {
		pads[rank+axis] = min(p.after[axis]+p.strides[axis]-1, size-1)
	}
	if onnxfile.Attribute(node, "count_include_pad").GetI() != 0 { // the average counts the given padding, but not the added
		node.Input[0] = e.padWithZeros(node.Input[0], slices.Concat([]int64{0, 0}, p.before, []int64{0, 0}, p.after))
		dropAttribute(node, "count_include_pad")
		for i, given := range slices.Concat(p.before, p.after) {
			pads[i] -= given
		}
	}
	dropAttribute(node, "auto_pad")
	dropAttribute(node, "pads")
	node.Attribute = append(node.Attribute, intsAttribute("pads", pads))
}

func (e *editor) padWithZeros(input string, pads []int64) string {
	const padsBecameInput = 11
	if e.opset < padsBecameInput {
		return e.add("Pad", []string{input}, intsAttribute("pads", pads))
	}
	return e.add("Pad", []string{input, e.constant("pads", tensor.Vector(pads...))})
}
