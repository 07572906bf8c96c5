package compile

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// batchChecks is what a program demands of a batch beyond its types and shapes.
type batchChecks struct {
	// target is the batch's name for the target or the cotangent, and rule the values that it may hold.
	target string
	rule   *loss.Rule
	// rows names an input whose axis 0 counts the examples, and sameRows those that must agree with it.
	rows     string
	sameRows []string
	// scalars names the inputs that the batch repeats for each example.
	scalars []string
	// unshifted names the inputs that the target must not repeat.
	unshifted []string
	// leaner lists the batches that Compile gives a gradient graph of their own, by the sizes that
	// some of their axes all have.
	leaner [][]inputSize
	budget tokenBudget
}

type inputSize struct {
	name       string
	axis, size int
}

// Fits reports whether [Compile] would give this same program for a batch. Choosing programs by it
// makes a step's result depend on its batch alone, and not on which batch came first.
func (p *Program) Fits(b map[string]*tensor.Tensor) bool {
	if !p.accepts(b) || p.checks.budget.exceededBy(b[Target]) != p.checks.budget.recomputes {
		return false
	}
	differs := func(s inputSize) bool { return b[s.name].Shape()[s.axis] != s.size }
	return !slices.ContainsFunc(p.checks.leaner, func(sizes []inputSize) bool { return !slices.ContainsFunc(sizes, differs) })
}

func (p *Program) accepts(b map[string]*tensor.Tensor) bool {
	return !slices.ContainsFunc(p.Inputs, func(input tensor.Spec) bool { return !input.Accepts(b[input.Name]) })
}

// Check reports what is wrong with a batch, such as a label that is out of range, as
// [blame.ErrInput]. It allocates nothing if the batch is sound.
func (p *Program) Check(b map[string]*tensor.Tensor) error {
	if err := checkRowWeights(b[RowWeights], b[Target]); err != nil {
		return err
	}
	for _, input := range p.Inputs {
		if !input.Accepts(b[input.Name]) {
			return blame.Input("the batch's %q is %v; the graph expects %s", input.Name, b[input.Name], batch.List(p.Inputs))
		}
	}
	if len(b) > len(p.Inputs) {
		for name := range b {
			if _, known := batch.Find(p.Inputs, name); !known && name != Target && name != Cotangent {
				return blame.Input("the batch holds %q, which is not an input; the graph expects %s", name, batch.List(p.Inputs))
			}
		}
	}
	return p.checks.apply(b)
}

func (c *batchChecks) apply(b map[string]*tensor.Tensor) error {
	if c.rows != "" && batch.Rows(b[c.rows]) == 0 {
		return blame.Input("the batch is empty")
	}
	for _, name := range c.sameRows {
		if got, want := batch.Rows(b[name]), batch.Rows(b[c.rows]); got != want {
			return blame.Input("the batch's %q has %d rows, and its %q has %d", name, got, c.rows, want)
		}
	}
	for _, name := range c.scalars {
		if b[name].Len() == 0 || !rewrite.Uniform(b[name]) {
			return blame.Input("the model takes one number as %q, so every row of a batch must hold the same", name)
		}
	}
	for _, name := range c.unshifted {
		if loss.CopiesInput(b[c.target], b[name]) {
			return blame.Input("the target equals %q, so the model would learn to copy it; give each position the token that follows it, as package data does", name)
		}
	}
	if c.rule != nil {
		if err := c.rule.Check(b[c.target]); err != nil {
			return blame.Input("%w", err)
		}
	}
	return nil
}
