package autodiff

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// Table maps operators, named as by [ir.Node.Operator], to their treatment.
type Table map[string]Operator

// Rule builds values for one node. It may build more than is wanted, as unused nodes are dropped.
type Rule func(c *Call) []*ir.Value

// Operator says how to differentiate one operator.
type Operator struct {
	// Gradient returns the gradient of each input, in that input's shape. Leaving out one that is
	// wanted makes the node a blocker.
	Gradient Rule
	// Broadcasts lets Gradient return values in the shape that the inputs broadcast to.
	Broadcasts bool
	// Lower returns the node's outputs computed by other operators, which are then differentiated.
	// It applies only between a weight and a seed. If it returns nil, Gradient applies.
	Lower Rule
	// Rewrite is like Lower, but applies once to each of the model's nodes, in every mode and
	// whether or not it is differentiated. It may also change the node in place and return nil.
	Rewrite Rule
	// Frozen may return a faster form of the outputs, for a float32 node that the backward pass
	// needs computed but does not go through.
	Frozen Rule
	// Fuse may return a form with custom operators that covers the node and some of those before it.
	// It comes before Gradient and Frozen.
	Fuse func(c *Call) *Fusion
	// StandIn may return the first output in custom operators, for the runs of probes, where the runtime's own
	// kernel would be costly. Its values have no facts yet.
	StandIn Rule
	// Settings lists float inputs that configure the operator, and so have no gradient.
	Settings []int
	// Flat marks an operator whose gradient is zero wherever it is defined.
	Flat bool
	// Rounds marks an operator whose first output holds integers that pass a gradient, as if they
	// had not been rounded. Its other outputs are taken to be constant.
	Rounds bool
	// Refusal says why no gradient can pass through the operator.
	Refusal string
	// Note is shown beside the operator in the manual.
	Note string
}

// Blocker is a node that keeps a model from being trained.
type Blocker struct {
	Node     string
	Operator string
	Reason   string
}
