package autodiff

import (
	"context"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/normalize"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// SeedInput names the input that drives dropout.
const SeedInput = "onnxtrain/seed"

// Runtime runs serialised models.
type Runtime interface {
	Describe(ctx context.Context, model []byte) ([]tensor.Spec, error)
	Run(ctx context.Context, model []byte, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error)
}

// Mode sets the operators that act differently in training.
type Mode struct {
	// Training is false for a pass that only predicts or evaluates.
	Training bool
	// NoDropout makes Dropout the identity in training too.
	NoDropout bool
	BatchNorm BatchNormMode
	// MayRunOneRow says that a run may hold a single example, or copies of one, although the inputs'
	// shapes do not show it.
	MayRunOneRow bool
	// CustomOps lets rules use the operators that onnxrt adds to the runtime.
	CustomOps bool
	// Embeds says that even the large weights of convolutions stay in the graph, where the runtime packs them.
	Embeds bool
	// AtEverySize has them used even where standard ones are faster, so that small tests reach them.
	AtEverySize bool
}

// BatchNormMode says which statistics BatchNormalization uses in training.
type BatchNormMode int

// The modes of BatchNormalization.
const (
	BatchNormAsExported BatchNormMode = iota
	BatchNormFrozen
	BatchNormTraining
)

// Engine prepares and differentiates one graph, which it changes in place. It may add inputs (the
// seed and the statistics) and checks, and make dynamic dimensions of the inputs static.
type Engine struct {
	// Seed is the input that drives dropout, or nil if nothing is random.
	Seed *ir.Value
	// Statistics lists the running statistics, in an order that depends only on the model.
	Statistics []Statistic
	// Blockers lists every node met so far that cannot be handled. If there is one, the graph and
	// the gradients must not be used.
	Blockers []Blocker

	runtime Runtime
	table   Table
	graph   *ir.Graph
	mode    Mode

	streams       int
	mintedSymbols int
	rewritten     map[*ir.Node]bool
	measured      map[*ir.Value]bool
	blocked       map[*ir.Node]bool
	pins          []pin
	pinnedAxes    []inputAxis
	// observed holds the small integer values that the last probes saw.
	observed map[*ir.Value][]int
	// failure is the first error of the runtime within a rule.
	failure error
}

// Prepare sets a normalised graph to a mode, and gives facts to the values that its outputs need.
// Every input must have an example.
func Prepare(ctx context.Context, runtime Runtime, table Table, g *ir.Graph, mode Mode) (*Engine, error) {
	e := &Engine{
		runtime: runtime, table: table, graph: g, mode: mode,
		rewritten: map[*ir.Node]bool{}, blocked: map[*ir.Node]bool{},
		measured: map[*ir.Value]bool{}, observed: map[*ir.Value][]int{},
	}
	if err := e.Probe(ctx); err != nil {
		return nil, err
	}
	if normalize.Refine(g) {
		if err := e.Probe(ctx); err != nil {
			return nil, err
		}
	}
	for e.rewrite(ctx, g.Nodes()) && slices.ContainsFunc(g.Nodes(), e.awaitsRewrite) {
		if err := e.Probe(ctx); err != nil {
			return nil, err
		}
	}
	return e, e.settlePins(ctx)
}

// Mode returns the mode that the graph was set to.
func (e *Engine) Mode() Mode { return e.mode }

func (e *Engine) awaitsRewrite(node *ir.Node) bool {
	return node.Opset != 0 && !e.rewritten[node] && e.table[node.Operator()].Rewrite != nil
}

// rewrite reports whether it applied a rule.
func (e *Engine) rewrite(ctx context.Context, nodes []*ir.Node) bool {
	applied := false
	for _, node := range nodes {
		if !e.awaitsRewrite(node) {
			continue
		}
		e.rewritten[node], applied = true, true
		call := e.newCall(ctx, node, nil)
		call.Replace(e.table[node.Operator()].Rewrite(call)...)
	}
	return applied
}

// Replace computes the node's outputs in another way. A nil value leaves that output as it is.
// A gradient rule may call it to share work between the two passes.
func (c *Call) Replace(outputs ...*ir.Value) {
	nameAfter(c.Node, "", outputs)
	for i, replacement := range outputs {
		if output := outputOf(c.Node, i); output != nil && replacement != nil {
			output.Become(replacement)
		}
	}
}

// nameAfter names new nodes after the node that they serve, so errors point to the user's layer.
func nameAfter(origin *ir.Node, suffix string, values []*ir.Value) {
	old := func(v *ir.Value) bool { return v.Name != "" || v.Producer.Name != "" || v.Producer.Opset != 0 }
	for _, node := range ir.SortedAfter(old, values...) {
		node.Name = origin.Label() + suffix
	}
}

func (e *Engine) block(node *ir.Node, reason string) {
	blocker := Blocker{Node: node.Label(), Operator: node.Operator(), Reason: reason}
	if !e.blocked[node] && !slices.Contains(e.Blockers, blocker) {
		e.Blockers = append(e.Blockers, blocker)
	}
	e.blocked[node] = true
}

func (e *Engine) nextStream() (*ir.Value, int) {
	if e.Seed == nil {
		e.Seed = ir.Ints(0)
		e.Seed.Name = SeedInput
		e.graph.Promote(e.Seed)
	}
	e.streams++
	return e.Seed, e.streams - 1
}
