package compile

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/loss"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// probeTokens is few enough to be quick, and rarely the size of anything else.
const probeTokens = 7

// tokenInputs names what a language model's batch holds for each token, the target included. It is empty
// for any other model, and unless every open size but the rows is that of the tokens.
func (t *task) tokenInputs() (names []string) {
	if t.Loss.Kind != loss.NextToken {
		return nil
	}
	for _, input := range t.inputs {
		if len(input.Shape) >= 2 && slices.Contains(input.Shape[2:], tensor.Dynamic) {
			return nil
		} else if len(input.Shape) >= 2 && input.Shape[1] == tensor.Dynamic {
			names = append(names, input.Name)
		}
	}
	if len(names) > 0 && t.conformed[Target] != nil {
		names = append(names, Target)
	}
	misfits := func(name string) bool {
		shape := t.conformed[name].Shape()
		return len(shape) < 2 || shape[1] != t.conformed[names[0]].Shape()[1]
	}
	if slices.ContainsFunc(names, misfits) {
		return nil
	}
	return names
}

// withTokens returns a batch with only these of its tokens, or nil if the model is not one that allows it.
func (t *task) withTokens(b batch.Batch, tokens []int) batch.Batch {
	names := t.tokenInputs()
	if len(names) == 0 || t.Pass == FromCotangent {
		return nil
	}
	b = maps.Clone(b)
	for _, name := range names {
		b[name] = batch.Take(b[name], 1, tokens)
	}
	return b
}

// lookUpInPlace has a lookup in a transposed constant read that as it is stored. A language model's
// embeddings are often its head's weight, which each run would otherwise transpose whole.
func lookUpInPlace(g *ir.Graph) {
	for _, node := range g.Nodes() {
		if node.Operator() != "Gather" || node.Int("axis", 0) != 0 || node.In(0) == nil || node.In(1) == nil || node.In(1).Shape == nil {
			continue
		}
		transpose := node.In(0).From("Transpose")
		if transpose == nil || transpose.Has("perm") && !slices.Equal(transpose.Ints("perm"), []int{1, 0}) {
			continue
		}
		if table := transpose.In(0).Constant(); table != nil && len(table.Shape()) == 2 && len(table.Bytes()) >= largeConstant {
			columns := transpose.In(0).Gather(1, node.In(1))
			columns.Producer.Name = node.Label()
			node.Out(0).Become(columns.Transpose(append(ir.Span(1, node.In(1).Rank()+1), 0)...))
		}
	}
}

// leastBudget is the memory that a language model's activations may take, however small its weights are.
const leastBudget = 128 << 20

// tokenBudget is the size of batch up to which a language model keeps its activations for the backward pass.
type tokenBudget struct {
	// tokens is 0 if there is no such limit.
	tokens, chunk int
	recomputes    bool
}

func (b tokenBudget) exceededBy(target *tensor.Tensor) bool {
	if b.tokens == 0 {
		return false
	}
	rows := batch.Rows(target)
	if b.chunk > 0 && rows > 0 {
		return target.Len()/rows*b.chunk > b.tokens
	}
	return target.Len() > b.tokens
}

// boundActivations recomputes a language model's activations if they would take more memory than its weights.
// The choice follows from the batch alone, so that a run computes the same bits on a machine with more memory.
func (d *draft) boundActivations(t *task, f *forward) {
	if t.Loss.Kind != loss.NextToken || t.Pass != Gradient {
		return
	}
	var gradients []*ir.Value
	others := slices.Clone(f.g.Checks)
	for _, result := range d.results {
		if slices.Contains(d.gradients, result) {
			gradients = append(gradients, result.Value)
		} else {
			others = append(others, result.Value)
		}
	}
	fed := slices.DeleteFunc(slices.Clone(f.g.Inputs), func(v *ir.Value) bool { return slices.Contains(f.trained, v) })
	a := findActivations(gradients, others, fed, f.trained)
	perToken := a.total / max(f.example[Target].Len(), 1)
	if perToken == 0 {
		return
	}
	weights := 0
	for _, w := range t.model.Weights {
		weights += len(w.Tensor.GetRawData())
	}
	budget := &d.checks.budget
	*budget = tokenBudget{tokens: max(max(weights, leastBudget)/perToken, 1), chunk: d.Chunk}
	if budget.recomputes = budget.exceededBy(t.Example[Target]); budget.recomputes {
		a.recompute(d.seeds)
	} else if d.Optimized {
		a.recomputeCheap()
	}
}
