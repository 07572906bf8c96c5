package rules

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// A logarithm turns a tiny error in a tiny value into a large one. The runtime's Sigmoid and Tanh are
// only good to about 1e-7, forms such as 1 - sigmoid cancel, and Exp underflows. So wherever a gradient
// passes, the logarithm of such a value is computed from what the value was made of.

// lowerLog returns nil if the logarithm is best taken as it stands.
func lowerLog(c *call) []*ir.Value {
	if log := logOf(c.X); log != nil {
		return list(log)
	}
	if sharpen(c, c.X, sharpenDepth) {
		return list(c.X.Log()) // a new node has the engine look at the graph again
	}
	return nil
}

// rearranging lists operators that only move or pick the elements of their first input.
var rearranging = []string{"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Gather", "GatherElements"}

// logOf returns the logarithm of v without computing v, or nil.
func logOf(v *ir.Value) *ir.Value {
	if log := logOfSaturating(v); log != nil {
		return log
	}
	node := v.Source().Producer
	if node == nil {
		return nil
	}
	switch op, x := node.Operator(), node.In(0); {
	case op == "Exp":
		return x
	case op == "Softmax":
		return ir.Op("LogSoftmax", x).With("axis", node.Int("axis", -1))
	case op == "Softplus" && node.Opset != 0:
		const exponential = -30 // below it, softplus(x) is exp(x)
		return softplus(x.Max(ir.Float(exponential))).Log().Add(x.Plus(-exponential).Min(zero()))
	case op == "Cosh":
		return x.Add(softplus(x.Scale(-2))).Plus(-math.Ln2)
	case op == "ReduceSum" || slices.Contains(rearranging, op):
		log := logOf(x)
		if log == nil {
			return nil
		}
		applied := node.Apply(append(list(log), node.Inputs[1:]...)...)
		if op == "ReduceSum" {
			applied.Op = "ReduceLogSumExp"
		}
		return applied.Out(0)
	}
	if exp := onePlus(v).From("Exp"); exp != nil {
		return softplus(exp.In(0))
	}
	return nil
}

// logOfSaturating is logOf for the values that lose their digits long before they underflow.
func logOfSaturating(v *ir.Value) *ir.Value {
	plus, minus := onePlus(v), oneMinus(v)
	switch {
	case v.From("Sigmoid") != nil:
		return logSigmoid(v.From("Sigmoid").In(0))
	case minus.From("Sigmoid") != nil:
		return logSigmoid(minus.From("Sigmoid").In(0).Neg())
	case plus.From("Tanh") != nil:
		return logSigmoid(plus.From("Tanh").In(0).Scale(2)).Plus(math.Ln2)
	case minus.From("Tanh") != nil:
		return logSigmoid(minus.From("Tanh").In(0).Scale(-2)).Plus(math.Ln2)
	case squared(minus).From("Tanh") != nil:
		doubled := squared(minus).From("Tanh").In(0).Scale(2)
		return logSigmoid(doubled).Add(logSigmoid(doubled.Neg())).Plus(2 * math.Ln2)
	case plus.From("Elu") != nil && plus.From("Elu").Float("alpha", 1) == 1:
		x := plus.From("Elu").In(0)
		return x.Min(zero()).Add(x.Max(zero()).Plus(1).Log())
	}
	return nil
}

// sharpenDepth is enough for a floor, a clip, a weight and a mean, and keeps to the nodes near the logarithm.
const sharpenDepth = 6

// mixing lists the operators through which a tiny value can reach a logarithm, as in log(p + 1e-12).
var mixing = append([]string{
	"Add", "Sub", "Mul", "Div", "Sum", "Mean", "Max", "Min", "Clip", "Where", "Abs", "Neg", "Sqrt", "Pow",
	"Concat", "Split", "Expand", "ReduceSum", "ReduceMean", "ReduceProd",
}, rearranging...)

// sharpen makes precise the saturating values that v is mixed from, and reports whether it found any.
func sharpen(c *call, v *ir.Value, depth int) (found bool) {
	if v == nil || depth == 0 || !c.Varies(v) {
		return false
	}
	if log := logOfSaturating(v); log != nil {
		v.Source().Become(log.Exp())
		return true
	}
	if node := v.Source().Producer; node != nil && slices.Contains(mixing, node.Operator()) {
		for _, input := range node.Inputs {
			found = sharpen(c, input, depth-1) || found
		}
	}
	return found
}

func softplus(x *ir.Value) *ir.Value   { return ir.Op("Softplus", x) }
func logSigmoid(x *ir.Value) *ir.Value { return softplus(x.Neg()).Neg() }
