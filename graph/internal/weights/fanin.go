package weights

import (
	"math"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// FanIn returns the inputs per output unit of a weight's layer, once the traced graph has been
// probed. A weight that serves several layers takes the largest, which is the most cautious.
//
// A layer that works on a feature map counts √(its positions) times more, since its gradient is a
// sum over them. Biases take their layer's value, gains the feature width, and tables 1.
func (f *Flow) FanIn(weight *ir.Value) float64 {
	p := f.follow(weight)
	fanIn := 1.0
	for _, u := range p.ends {
		fanIn = max(fanIn, f.fanInAt(u, weight))
	}
	return fanIn
}

func (f *Flow) fanInAt(u use, weight *ir.Value) float64 {
	switch u.role() {
	case kernel:
		return kernelFanIn(u)
	case bias:
		if (use{u.node, 1}).role() == kernel {
			return kernelFanIn(use{u.node, 1})
		}
		return f.biasFanIn(u.node.In(0), u, weight)
	case gain:
		return gainFanIn(u, weight)
	}
	switch {
	case !arithmetic[u.op()] || longAxes(weight.Shape) > 1:
		return 1
	case u.op() == "Add" || u.op() == "Sub":
		return f.biasFanIn(u.other(), u, weight)
	default:
		return gainFanIn(u, weight)
	}
}

// biasFanIn looks for the layer that computed what the bias is added to.
func (f *Flow) biasFanIn(sum *ir.Value, u use, weight *ir.Value) float64 {
	layer := f.origin(sum)
	for layer != nil && layer.Op == "Add" { // such as the two products of a recurrent cell
		layer = f.origin(layer.In(0))
	}
	if layer != nil && layer.Op != "Gather" {
		for i, input := range layer.Inputs {
			if input != nil && !f.data[input] && (use{layer, i}).role() == kernel {
				return kernelFanIn(use{layer, i})
			}
		}
	}
	return gainFanIn(u, weight)
}

func kernelFanIn(u use) float64 {
	shape := seen(u.operand())
	switch u.op() {
	case "Gather", "EmbedLayerNormalization":
		return 1
	case "Conv", "FusedConv", "DeformConv":
		return product(shape, 1) * spread(u.node.Outputs[0], 2)
	case "ConvTranspose":
		return dim(shape, 0) / float64(u.node.Int("group", 1)) * product(shape, 2) * spread(u.node.Outputs[0], 2)
	case "RNN", "GRU", "LSTM":
		return dim(shape, -1)
	case "Einsum":
		return contracted(u, shape)
	}
	// A product sums over the columns of its left operand, and over the rows of its right.
	transposed := u.node.Int([]string{"transA", "transB"}[min(u.index, 1)], 0) != 0
	if (u.index == 0) != transposed || len(shape) < 2 {
		return dim(shape, -1)
	}
	return dim(shape, -2)
}

// contracted multiplies the sizes of the operand's axes that an Einsum sums over.
func contracted(u use, shape []int) float64 {
	operands, result, explicit := strings.Cut(strings.ReplaceAll(u.node.Text("equation", ""), " ", ""), "->")
	terms := strings.Split(operands, ",")
	if u.index >= len(terms) {
		return 1
	}
	before, after, _ := strings.Cut(terms[u.index], "...")
	size := 1.0
	for i, letter := range before + after {
		if i >= len(before) {
			i -= len(before + after)
		}
		if explicit && !strings.ContainsRune(result, letter) || !explicit && strings.Count(operands, string(letter)) > 1 {
			size *= dim(shape, i)
		}
	}
	return size
}

// gainFanIn is the feature width, spread over the positions if the features are a map's channels.
func gainFanIn(u use, weight *ir.Value) float64 {
	width, output := product(weight.Shape, 0), u.node.Outputs[0]
	switch u.op() {
	case "BatchNormalization", "InstanceNormalization", "GroupNormalization":
		return width * spread(output, 2)
	}
	shape := seen(u.operand())
	trailing := 0
	for trailing < len(shape) && shape[len(shape)-1-trailing] == 1 {
		trailing++
	}
	if width == 1 || trailing == 0 {
		return width
	}
	return width * spread(output, len(seen(output))-trailing)
}

// spread is the square root of the number of positions in the axes from start on.
func spread(v *ir.Value, start int) float64 { return math.Sqrt(product(seen(v), start)) }

func seen(v *ir.Value) []int {
	if v == nil {
		return nil
	}
	return v.Seen
}

func dim(shape []int, axis int) float64 {
	if axis < 0 {
		axis += len(shape)
	}
	if axis < 0 || axis >= len(shape) {
		return 1
	}
	return float64(shape[axis])
}

func product(shape []int, start int) float64 {
	size := 1.0
	for axis := max(start, 0); axis < len(shape); axis++ {
		size *= dim(shape, axis)
	}
	return size
}
