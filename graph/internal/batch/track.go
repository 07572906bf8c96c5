package batch

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// place is where the batch lies within a value. An axis may hold more than the batch, as when
// attention joins it with the heads.
type place struct {
	axis int
	// before is the size of the part of that axis that varies more slowly than the batch.
	before int
}

// track follows the batch through a probed graph, by the shapes that its values had.
func track(m Mismatch, inputs []*ir.Value, nodes []*ir.Node) map[*ir.Value]place {
	places := map[*ir.Value]place{}
	for _, input := range inputs {
		if axis, ok := m.Axes[input.Name]; ok {
			places[input] = place{axis, 1}
		}
	}
	for _, node := range nodes {
		reads := node.Reads()
		from := slices.IndexFunc(reads, func(v *ir.Value) bool { return places[v] != place{} })
		if from < 0 || node.Op == "Shape" || node.Op == "Size" {
			continue
		}
		for _, output := range node.Outputs {
			if output == nil {
				continue
			}
			if p := follow(node, from, places[reads[from]], output, m.Fixed); p.axis >= 0 && p.axis < len(output.Seen) {
				places[output] = p
			}
		}
	}
	return places
}

func follow(node *ir.Node, from int, p place, output *ir.Value, fixed int) place {
	input := node.Reads()[from]
	lost := len(input.Seen) - len(output.Seen)
	switch node.Op {
	case "Reshape", "Flatten", "Squeeze", "Unsqueeze":
		return locate(output.Seen, p.before*tensor.Elements(input.Seen[:p.axis]), fixed)
	case "Transpose":
		if order := node.Ints("perm"); order != nil {
			return place{slices.Index(order, p.axis), p.before}
		}
		return place{len(input.Seen) - 1 - p.axis, p.before}
	case "Gather":
		if axis := node.In(0).Axis(node.Int("axis", 0)); from == 1 {
			p.axis += axis
		} else if p.axis > axis {
			p.axis -= lost
		}
	case "RNN", "GRU", "LSTM":
		return place{len(output.Seen) - 2, 1}
	default:
		if axes, isReduction := node.In(1).ConstInts(); isReduction && lost > 0 {
			p.axis -= len(slices.DeleteFunc(axes, func(axis int) bool { return input.Axis(axis) > p.axis }))
		} else if lost < 0 { // broadcasting
			p.axis -= lost
		}
	}
	return p
}

// locate finds the batch in a shape, given how many elements vary more slowly than it. A batch of 1
// between two axes could belong to either. Models join it with the heads that follow, but not with
// the features.
func locate(shape []int, outer, fixed int) place {
	for axis, size := range shape {
		before := outer / max(tensor.Elements(shape[:axis]), 1)
		endsHere := before*fixed == size
		nextIsBetter := fixed == 1 && size > 1 && (axis+1 < len(shape) && shape[axis+1] == 1 || axis+2 < len(shape))
		if before*fixed < size || endsHere && !nextIsBetter {
			return place{axis, max(before, 1)}
		}
	}
	return place{axis: -1}
}
