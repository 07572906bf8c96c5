package autodiff

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The runtime's inference gives up at each Reshape to a computed shape, and wherever two inputs
// broadcast. A prover carries sizes on from there, so that rules need no checks at run time.

// size is a number, or else a symbol. A dynamic size without a symbol is unknown.
type size struct {
	number int
	symbol string
}

var unknown, one = size{number: tensor.Dynamic}, size{number: 1}

func sizesOf(v *ir.Value) []size {
	v = v.Source()
	return paired(v.Shape, v.Symbols)
}

// listedSizes returns the elements of a value that holds a shape.
func listedSizes(v *ir.Value) []size { return paired(entries(v), symbols(v)) }

func paired(numbers []int, symbols []string) []size {
	sizes := make([]size, len(numbers))
	for i, number := range numbers {
		if sizes[i].number = number; number == tensor.Dynamic && i < len(symbols) {
			sizes[i].symbol = symbols[i]
		}
	}
	return sizes
}

type prover struct {
	// seen holds the size that each symbol had in the probe.
	seen map[string]int
	// sources lists, for the result of a broadcast, the symbols that met in it. results is its inverse.
	sources map[string][]string
	results map[string]string
	minted  *int
	// fixes lets it make sizes static, and fixed says that it has.
	fixes, fixed bool
}

// proveSizes gives every dynamic axis a symbol: one that it is certain to equal, or else a new one. If it
// may fix sizes it reports whether it did. The runtime must then infer again, since rules take the result
// of a layer to be as static as its input.
func (e *Engine) proveSizes(roots []*ir.Value, fixes bool) (fixed bool) {
	p := &prover{seen: e.symbolSizes(), sources: map[string][]string{}, results: map[string]string{}, minted: &e.mintedSymbols, fixes: fixes}
	for _, node := range ir.Sorted(roots...) {
		for _, v := range node.Outputs {
			if v != nil && v.Source().Producer == node && v.Seen != nil && !v.Static() {
				p.adopt(v, p.infer(node, v))
			}
		}
	}
	return p.fixed
}

// adopt takes only the sizes that the probe bears out.
func (p *prover) adopt(v *ir.Value, inferred []size) {
	sizes := sizesOf(v)
	v.Shape, v.Symbols = make([]int, len(sizes)), make([]string, len(sizes))
	for axis, s := range sizes {
		if s == unknown && len(inferred) == len(sizes) && p.fits(inferred[axis], v.Seen[axis]) {
			s = inferred[axis]
			p.fixed = p.fixed || s.symbol == ""
		} else if s == unknown {
			s.symbol = p.newSymbol()
		}
		if v.Shape[axis], v.Symbols[axis] = s.number, s.symbol; s.symbol != "" {
			p.seen[s.symbol] = v.Seen[axis]
		}
	}
}

func (p *prover) fits(s size, seen int) bool {
	if s.symbol == "" {
		return p.fixes && s.number == seen
	}
	earlier, met := p.seen[s.symbol]
	return !met || earlier == seen
}

func (p *prover) newSymbol() string {
	*p.minted++
	return "onnxtrain/size/" + strconv.Itoa(*p.minted)
}

// infer returns the sizes of one of a node's outputs, or nil.
func (p *prover) infer(node *ir.Node, y *ir.Value) []size {
	if node.In(0) == nil || slices.ContainsFunc(node.Inputs, func(v *ir.Value) bool { return v != nil && v.Source().Shape == nil }) {
		return nil
	}
	x := sizesOf(node.In(0))
	axis := func(fallback int) int { return node.In(0).Source().Axis(node.Int("axis", fallback)) }
	switch node.Operator() {
	case "Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "Where", "And", "Or", "Equal", "Less", "LessOrEqual", "Greater":
		for _, input := range node.Inputs[1:] {
			x = p.broadcast(x, sizesOf(input))
		}
		return x
	case "Cast", "CastLike", "Not", "IsNaN", "Neg", "Sqrt", "Reciprocal", "Exp", "Erf", "Sin", "Cos", "Tanh", "Sigmoid", "Relu",
		"Gelu", "Softmax", "Trilu", "Dropout", "com.microsoft.QuickGelu", "com.microsoft.Gelu", "com.microsoft.FastGelu",
		"com.microsoft.BiasGelu", "RotaryEmbedding", "com.microsoft.RotaryEmbedding":
		return x
	case "LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization":
		if y == node.Outputs[0] {
			return x
		}
	case "com.microsoft.MatMulNBits":
		return forgetting(x, len(x)-1)
	case "MatMul":
		if right := sizesOf(node.In(1)); len(x) >= 2 && len(right) >= 2 {
			return append(p.broadcast(x[:len(x)-2], right[:len(right)-2]), x[len(x)-2], right[len(right)-1])
		}
	case "Transpose":
		if node.Has("perm") {
			return ir.Permuted(x, node.Ints("perm"))
		}
	case "Reshape":
		return reshaped(node, x)
	case "Expand":
		if entries(node.In(1)) != nil {
			return p.broadcast(x, listedSizes(node.In(1)))
		}
	case "ConstantOfShape":
		return listedSizes(node.In(0))
	case "Gather":
		return slices.Replace(x, axis(0), axis(0)+1, sizesOf(node.In(1))...)
	case "Concat", "Split":
		return forgetting(x, axis(0))
	case "Range":
		if isInt(node.In(0), 0) && isInt(node.In(2), 1) {
			return listedSizes(node.In(1))
		}
	case "Slice":
		if axes, known := node.In(3).ConstInts(); known {
			return forgetting(x, fromZero(axes, len(x))...)
		}
	case "Squeeze", "Unsqueeze", "ReduceMean", "ReduceSum", "ReduceMax":
		return alongAxes(node, x, y.Rank())
	}
	return nil
}

func (p *prover) broadcast(a, b []size) []size {
	if len(a) < len(b) {
		a, b = b, a
	}
	a = slices.Clone(a)
	for i, s := range b {
		at := &a[len(a)-len(b)+i]
		*at = p.meet(*at, s)
	}
	return a
}

// meet returns the size that two broadcast to. The same symbols give the same size, in any order
// and however often they meet.
func (p *prover) meet(a, b size) size {
	switch {
	case b == one || a == b || a.number > 1:
		return a
	case a == one || b.number > 1:
		return b
	case a.symbol == "" || b.symbol == "":
		return unknown
	}
	sources := slices.Concat(p.sourcesOf(a.symbol), p.sourcesOf(b.symbol))
	slices.Sort(sources)
	sources = slices.Compact(sources)
	key := fmt.Sprintf("%q", sources)
	if p.results[key] == "" {
		p.results[key] = p.newSymbol()
		p.sources[p.results[key]] = sources
	}
	return size{tensor.Dynamic, p.results[key]}
}

func (p *prover) sourcesOf(symbol string) []string {
	if sources := p.sources[symbol]; sources != nil {
		return sources
	}
	return []string{symbol}
}

// reshaped works out a size that is left open by cancelling the stated ones.
func reshaped(node *ir.Node, x []size) []size {
	stated := listedSizes(node.In(1))
	for axis, s := range stated {
		if s.number == 0 && node.Int("allowzero", 0) == 0 && axis < len(x) {
			stated[axis] = x[axis]
		}
	}
	open := slices.Index(stated, unknown)
	if open < 0 || slices.Contains(stated[open+1:], unknown) || slices.Contains(x, unknown) {
		return stated
	}
	count, left := factors(x)
	divisor, cancelled := factors(slices.Delete(slices.Clone(stated), open, open+1))
	for _, s := range cancelled {
		at := slices.Index(left, s)
		if at < 0 {
			return stated
		}
		left = slices.Delete(left, at, at+1)
	}
	if len(left) == 0 && divisor > 0 {
		stated[open] = size{number: count / divisor}
	} else if len(left) == 1 && count == divisor && divisor > 0 {
		stated[open] = left[0]
	}
	return stated
}

func factors(sizes []size) (number int, symbols []size) {
	number = 1
	for _, s := range sizes {
		if s.symbol == "" {
			number *= s.number
		} else {
			symbols = append(symbols, s)
		}
	}
	return number, symbols
}

// alongAxes serves the operators that add, drop or shrink the axes that their second input lists.
func alongAxes(node *ir.Node, x []size, rank int) []size {
	axes, known := node.In(1).ConstInts()
	if !known || len(axes) == 0 {
		return nil
	}
	axes = fromZero(axes, max(len(x), rank))
	var y []size
	for axis := range max(len(x), rank) {
		listed := slices.Contains(axes, axis)
		if !listed {
			y = append(y, x[0])
		} else if rank >= len(sizesOf(node.In(0))) {
			y = append(y, one)
		}
		if !listed || node.Op != "Unsqueeze" {
			x = x[1:]
		}
	}
	return y
}

func forgetting(sizes []size, axes ...int) []size {
	for _, axis := range axes {
		sizes[axis] = unknown
	}
	return sizes
}

func fromZero(axes []int, rank int) []int {
	for i, axis := range axes {
		axes[i] = (axis + rank) % rank
	}
	return axes
}

func isInt(v *ir.Value, want int) bool {
	values, known := v.ConstInts()
	return known && slices.Equal(values, []int{want})
}
