package loss

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// The activations that a model may end in.
const (
	Softmax    = "softmax"
	LogSoftmax = "log_softmax"
	Sigmoid    = "sigmoid"
)

// Ending is a final activation, however it is spelled.
type Ending struct {
	// Activation is empty if the output is not normalised.
	Activation string

	// logits is nil if they can only be recovered from the output.
	logits *ir.Value
	// normalizer is the node that sums over the classes, or nil under a sigmoid.
	normalizer *ir.Node
	// after lists the nodes that rearrange or average the activation's result, first to last.
	after []*ir.Node
}

// exactEnding recognises the activations whose own logits can be had.
func exactEnding(output *ir.Value) Ending {
	node := output.Source().Producer
	if node == nil || node.Domain != "" || node.In(0) == nil {
		return Ending{}
	}
	x := node.In(0)
	switch node.Op {
	case "Softmax":
		return Ending{Activation: Softmax, logits: x, normalizer: node}
	case "LogSoftmax":
		return Ending{Activation: LogSoftmax, logits: x, normalizer: node}
	case "Sigmoid":
		return Ending{Activation: Sigmoid, logits: x}
	case "Log":
		return exactEnding(x).through(Softmax, LogSoftmax)
	case "Exp":
		return exactEnding(x).through(LogSoftmax, Softmax)
	case "Gather", "Slice":
		return exactEnding(x).through(Sigmoid, Sigmoid).followedBy(node)
	case "Concat":
		return twoClasses(node)
	case "ReduceMean":
		ending := exactEnding(x)
		if axes, _ := node.In(1).ConstInts(); len(axes) == 0 || ending.Activation == LogSoftmax {
			return Ending{}
		}
		return ending.followedBy(node)
	}
	if rearranged := beforeLayout(node); rearranged != nil {
		return exactEnding(rearranged).followedBy(node)
	}
	if guarded := beforeGuard(node); guarded != nil {
		return exactEnding(guarded)
	}
	return spelledOut(node)
}

// twoClasses recognises [1-p, p] of a sigmoid p, as scikit-learn ends a binary classifier.
func twoClasses(concat *ir.Node) Ending {
	complement := concat.In(0).From("Sub")
	if len(concat.Inputs) != 2 || complement == nil || !isNumber(complement.In(0), 1) || !same(complement.In(1), concat.In(1)) {
		return Ending{}
	}
	return exactEnding(concat.In(1)).through(Sigmoid, Softmax).followedBy(concat)
}

func (e Ending) followedBy(node *ir.Node) Ending {
	e.after = append(e.after, node)
	return e
}

// beforeLayout returns the input of a node that only rearranges it. PyTorch writes a squeeze of an
// axis of unknown size as an If.
func beforeLayout(node *ir.Node) *ir.Value {
	switch node.Operator() {
	case "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose":
		return node.In(0)
	case "If":
		var inputs []*ir.Value
		for _, branch := range node.Bodies() {
			if len(branch.Outputs) != 1 {
				return nil
			}
			input := branch.Outputs[0].Source()
			if squeezed := operand(input, "Squeeze"); squeezed != nothing && !slices.Contains(branch.Captures, branch.Outputs[0]) {
				input = squeezed.Source()
			}
			inputs = append(inputs, input)
		}
		if len(inputs) == 2 && inputs[0] == inputs[1] {
			return inputs[0]
		}
	}
	return nil
}

func (e Ending) through(from, to string) Ending {
	if e.Activation != from {
		return Ending{}
	}
	e.Activation = to
	return e
}

// guardMargin is the most that code moves a probability to keep its logarithm finite.
const guardMargin = 1e-3

// beforeGuard returns the input of a node that leaves a probability all but unchanged.
func beforeGuard(node *ir.Node) *ir.Value {
	near := func(v *ir.Value, want float64) bool {
		got, ok := v.ConstFloat()
		return ok && got >= want-guardMargin && got <= want+guardMargin
	}
	switch {
	case node.Op == "Cast" && node.Int("to", 0) == 1:
	case node.Op == "Clip" && (node.In(1) == nil || near(node.In(1), 0)) && (node.In(2) == nil || near(node.In(2), 1)):
	case len(node.Inputs) == 2 && (node.Op == "Add" || node.Op == "Max") && near(node.In(1), 0):
	case len(node.Inputs) == 2 && node.Op == "Min" && near(node.In(1), 1):
	default:
		return nil
	}
	return node.In(0)
}

// spelledOut recognises the activations when they are written with Exp.
func spelledOut(node *ir.Node) Ending {
	if node.Op == "Sub" && node.In(1) != nil {
		x, total := node.In(0), beforeBroadcast(node.In(1))
		if sum := total.From("ReduceLogSumExp"); sum != nil && same(sum.In(0), x) {
			return Ending{Activation: LogSoftmax, logits: unshifted(x), normalizer: sum}
		}
		if sum := beforeBroadcast(operand(total, "Log")).From("ReduceSum"); sum != nil && same(operand(sum.In(0), "Exp"), x) {
			return Ending{Activation: LogSoftmax, logits: unshifted(x), normalizer: sum}
		}
		return Ending{}
	}
	numerator, denominator := quotient(node)
	exponent, plusOne := operand(numerator, "Exp"), operand(besidesOne(denominator), "Exp")
	switch sum := beforeBroadcast(denominator).From("ReduceSum"); {
	case sum != nil && same(operand(sum.In(0), "Exp"), exponent):
		return Ending{Activation: Softmax, logits: unshifted(exponent), normalizer: sum}
	case same(exponent, plusOne):
		return Ending{Activation: Sigmoid, logits: exponent}
	case isNumber(numerator, 1) && negated(plusOne) != nothing:
		return Ending{Activation: Sigmoid, logits: negated(plusOne)}
	}
	return Ending{}
}

// nothing is what the helpers below return when a pattern does not match, so that they can be nested.
var nothing = &ir.Value{}

func same(a, b *ir.Value) bool {
	return a != nothing && a != nil && b != nil && a.Source() == b.Source()
}

func isNumber(v *ir.Value, want float64) bool {
	got, ok := v.ConstFloat()
	return ok && got == want
}

// operand returns x if v is op(x).
func operand(v *ir.Value, op string) *ir.Value {
	if v == nil || v.From(op) == nil || v.From(op).In(0) == nil {
		return nothing
	}
	return v.From(op).In(0)
}

// besides returns x if v is op(x, number) or op(number, x).
func besides(v *ir.Value, op string, number float64) *ir.Value {
	if node := v.From(op); node != nil && node.In(0) != nil && node.In(1) != nil {
		for i := range 2 {
			if isNumber(node.In(i), number) {
				return node.In(1 - i)
			}
		}
	}
	return nothing
}

func besidesOne(v *ir.Value) *ir.Value { return besides(v, "Add", 1) }

func negated(v *ir.Value) *ir.Value {
	if x := operand(v, "Neg"); x != nothing {
		return x
	}
	return besides(v, "Mul", -1)
}

func quotient(node *ir.Node) (numerator, denominator *ir.Value) {
	switch {
	case node.Op == "Reciprocal":
		return ir.Float(1), node.In(0)
	case node.In(1) == nil:
	case node.Op == "Div":
		return node.In(0), node.In(1)
	case node.Op == "Mul":
		for i := range 2 {
			if inverted := operand(beforeBroadcast(node.In(i)), "Reciprocal"); inverted != nothing {
				return node.In(1 - i), inverted
			}
		}
	}
	return nothing, nothing
}

// beforeBroadcast steps back over the nodes that spread a reduction's result out again.
func beforeBroadcast(v *ir.Value) *ir.Value {
	for _, op := range []string{"Expand", "Reshape", "Unsqueeze"} {
		if x := operand(v, op); x != nothing {
			return beforeBroadcast(x)
		}
	}
	return v
}

// unshifted returns x if v is x less its maximum.
func unshifted(v *ir.Value) *ir.Value {
	sub := v.From("Sub")
	if sub == nil || sub.In(1) == nil {
		return v
	}
	if same(operand(beforeBroadcast(sub.In(1)), "ReduceMax"), sub.In(0)) {
		return sub.In(0)
	}
	return v
}
