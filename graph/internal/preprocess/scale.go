package preprocess

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// arithmetic passes the lanes through a sum or a product with constants, or with other columns.
func (f *follower) arithmetic(node *ir.Node) bundle {
	x, other, second := f.bundles[node.In(0)], node.In(1), false
	if len(x.lanes) == 0 {
		x, other, second = f.bundles[node.In(1)], node.In(0), true
	}
	values := f.of(other)
	switch {
	case len(f.bundles[other].lanes) > 0:
		return bundle{lanes: slices.Concat(x.lanes, f.bundles[other].lanes)}
	case node.Op == "Mul" && isSwitch(other):
		return x
	case !slices.ContainsFunc(values, func(v float64) bool { return v != 0 }) && (values == nil || node.Op == "Mul"):
		return bundle{}
	case node.Op == "Div" && second, node.Op == "Add" && isTable(other):
		return bundle{}
	case node.Op == "Mul":
		return x.affine(values, nil)
	case node.Op == "Div":
		return x.affine(mapped(values, invert), nil)
	case node.Op == "Add":
		return x.affine(nil, values)
	case second:
		return x.affine([]float64{-1}, values)
	default:
		return x.affine(nil, mapped(values, negate))
	}
}

// isSwitch reports whether a value is a condition as 0 or 1, with which tf2onnx spells a Where.
func isSwitch(v *ir.Value) bool {
	return v != nil && v.From("Cast") != nil && v.From("Cast").In(0) != nil &&
		slices.ContainsFunc([]string{"Not", "Less", "Greater"}, func(op string) bool { return v.From("Cast").In(0).From(op) != nil })
}

// isTable reports whether a constant varies along several axes, as an encoding of positions does.
func isTable(v *ir.Value) bool {
	data := v.Constant()
	return data != nil && data.Len() > slices.Max(append([]int{1}, data.Shape()...))
}

// normalized passes the lanes through a BatchNormalization, leaving out its learned scale and shift.
func (f *follower) normalized(node *ir.Node, x bundle) bundle {
	epsilon := node.Float("epsilon", 1e-5)
	gains := mapped(f.of(node.In(4)), func(variance float64) float64 { return 1 / math.Sqrt(variance+epsilon) })
	return x.affine(nil, mapped(f.of(node.In(3)), negate)).affine(gains, nil).
		with(func(_ int, l *lane) { l.scaled = l.scaled || node.Int("training_mode", 0) != 0 })
}

// constants works out the small sums with which exporters prepare a mean or a deviation.
type constants struct {
	learned map[*ir.Value]bool
	known   map[*ir.Value][]float64
}

var (
	unary = map[string]func(float64) float64{"Sqrt": math.Sqrt, "Reciprocal": invert, "Neg": negate}

	binary = map[string]func(a, b float64) float64{
		"Add": func(a, b float64) float64 { return a + b }, "Sub": func(a, b float64) float64 { return a - b },
		"Mul": func(a, b float64) float64 { return a * b }, "Div": func(a, b float64) float64 { return a / b },
		"Max": math.Max, "Clip": math.Max, "Pow": math.Pow,
	}
	keepsValues = []string{"Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand"}
)

// of returns a value's elements, or nil unless it is made of constants that are not learned.
func (c constants) of(v *ir.Value) []float64 {
	values, known := c.known[v]
	if !known && v != nil {
		values = c.compute(v)
		c.known[v] = values
	}
	return values
}

func (c constants) compute(v *ir.Value) []float64 {
	node := v.Producer
	switch {
	case c.learned[v], node == nil && (v.Const == nil || v.Const.Len() == 0):
		return nil
	case node == nil:
		values := make([]float64, v.Const.Len())
		for i := range values {
			values[i] = v.Const.At(i)
		}
		return values
	case slices.Contains(keepsValues, node.Op):
		return c.of(node.In(0))
	case unary[node.Op] != nil:
		return mapped(c.of(node.In(0)), unary[node.Op])
	case binary[node.Op] == nil:
		return nil
	}
	a := c.of(node.In(0))
	if a == nil {
		return nil
	}
	b := c.of(node.In(1))
	if b == nil {
		return nil
	}
	values := make([]float64, max(len(a), len(b)))
	for i := range values {
		values[i] = binary[node.Op](a[i%len(a)], b[i%len(b)])
	}
	return values
}

func negate(v float64) float64 { return -v }

func invert(v float64) float64 { return 1 / v }

func mapped(values []float64, change func(float64) float64) []float64 {
	changed := slices.Clone(values)
	for i, v := range changed {
		changed[i] = change(v)
	}
	return changed
}
