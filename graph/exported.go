package graph

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// GradientNames names the parts of an exported gradient graph, where they depart from the convention.
type GradientNames struct {
	// Loss is the output that holds the mean loss. It defaults to "loss", or to the only one left.
	Loss string
	// Target is the input that takes the target. It defaults to "target", "labels" or "label".
	Target string
	// Gradients maps a weight to the output that holds its gradient. A weight NAME that is not
	// listed has the output NAME_grad.
	Gradients map[string]string
}

// gradientGraph is a graph that computes a model's loss, with the model's weights as inputs.
type gradientGraph struct {
	graph *Model
	loss  string
	// target is empty for a loss that needs none.
	target string
	// gradients is empty if the graph holds only the loss, which is then differentiated.
	gradients map[string]string
	// shared lists the inputs or initializers that take the model's weights.
	shared []string
	// whole is true if the model was cut out of this graph.
	whole bool
}

// WithGradientGraph returns a model that takes its loss and gradients from a graph that the
// framework exported, whose weights are inputs under the model's own names. Such a model ignores
// [Request.Loss], and is otherwise like any other.
func (m *Model) WithGradientGraph(joint *Model, names GradientNames) (*Model, error) {
	if len(m.adapters) > 0 || len(m.head) > 0 {
		return nil, blame.Input("an exported gradient graph does not describe a model with a new head or adapters")
	}
	exported, err := describeGradientGraph(joint, names, slices.Sorted(maps.Keys(m.slots())))
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(exported.gradients)) {
		if _, ok := m.slots()[name]; !ok {
			return nil, blame.Input("the gradient graph has the weight %q, and the model does not; "+
				"export the model without constant folding, or give the weights in a file of their own", name)
		}
	}
	joined := *m
	joined.exported = exported
	if _, err := exported.bind(m); err != nil {
		return nil, err
	}
	return &joined, nil
}

// FromGradientGraph is like [Model.WithGradientGraph] when there is no model but the gradient graph.
// The model is then its forward half, with the output "output", so an export is an ordinary
// inference model. If the loss has no single prediction, the model's output is the loss.
//
// A graph that has a loss and no gradients, such as ONNX Runtime's eval_model.onnx, is differentiated.
func FromGradientGraph(joint *Model, values map[string]*tensor.Tensor, names GradientNames) (*Model, error) {
	exported, err := describeGradientGraph(joint, names, slices.Sorted(maps.Keys(values)))
	if err != nil {
		return nil, err
	}
	needed := map[string]*tensor.Tensor{} // a framework's file also holds buffers that the graph has baked in
	for _, name := range exported.shared {
		needed[name] = values[name]
	}
	full, err := joint.WithValues(needed)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(exported.gradients)) {
		if _, ok := full.slots()[name]; !ok {
			return nil, blame.Input("the gradient graph needs a value for the weight %q", name)
		}
		if needed[name] == nil {
			exported.shared = append(exported.shared, name)
		}
	}
	end := cmp.Or(rewrite.Prediction(full.proto(), exported.loss, exported.target), exported.loss)
	forward, err := rewrite.Forward(full.proto(), end, exported.target)
	if err != nil {
		return nil, blame.Model(err)
	}
	exported.graph, exported.whole = full, true
	return Model{exported: exported}.with(forward), nil
}

// HasGradientGraph reports whether the model takes its loss from an exported gradient graph.
func (m *Model) HasGradientGraph() bool { return m.exported != nil }

// Target describes the target that the model's exported gradient graph takes, if it has one.
func (m *Model) Target() (tensor.Spec, bool) {
	if m.exported == nil {
		return tensor.Spec{}, false
	}
	return batch.Find(m.exported.graph.Inputs(), m.exported.target)
}

// describeGradientGraph finds the parts of joint, given the names of the weights that have values.
func describeGradientGraph(joint *Model, names GradientNames, available []string) (*gradientGraph, error) {
	inputs, outputs := joint.Inputs(), joint.Outputs()
	g := &gradientGraph{graph: joint, gradients: maps.Clone(names.Gradients), target: cmp.Or(names.Target, batch.TargetInput(inputs))}
	if g.gradients == nil {
		g.gradients = map[string]string{}
	}
	has := func(name string) bool {
		_, isInput := batch.Find(inputs, name)
		_, isStored := joint.slots()[name]
		return isInput || isStored
	}
	var others []string
	for _, output := range outputs {
		if strings.HasSuffix(output.Name, "_grad.accumulation.out") {
			return nil, blame.Input("this is ONNX Runtime's training_model.onnx, " +
				"whose operators only its retired training build has: use eval_model.onnx")
		}
		if weight, ok := strings.CutSuffix(output.Name, "_grad"); ok && has(weight) && g.gradients[weight] == "" {
			g.gradients[weight] = output.Name
		} else if !slices.Contains(slices.Collect(maps.Values(g.gradients)), output.Name) {
			others = append(others, output.Name)
		}
	}
	if g.loss = cmp.Or(names.Loss, "loss"); names.Loss == "" && len(others) == 1 {
		g.loss = others[0]
	}
	for _, name := range available {
		if _, isInput := batch.Find(inputs, name); isInput || g.gradients[name] != "" {
			g.shared = append(g.shared, name)
		}
	}
	return g, g.validate(has)
}

func (g *gradientGraph) validate(has func(weight string) bool) error {
	inputs, outputs := g.graph.Inputs(), g.graph.Outputs()
	if _, ok := batch.Find(outputs, g.loss); !ok {
		return blame.Input("the gradient graph has no output %q for the loss; it has %s", g.loss, glob.Sample(specNames(outputs)))
	}
	if _, ok := batch.Find(inputs, g.target); !ok && g.target != "" {
		return blame.Input("the gradient graph has no input %q for the target; it has %s", g.target, batch.List(inputs))
	}
	for _, weight := range slices.Sorted(maps.Keys(g.gradients)) {
		if _, ok := batch.Find(outputs, g.gradients[weight]); !ok || !has(weight) {
			return blame.Input("the gradient graph does not have both the weight %q and the output %q; its outputs are %s",
				weight, g.gradients[weight], glob.Sample(specNames(outputs)))
		}
	}
	if len(g.gradients) == 0 && len(g.shared) == 0 {
		return blame.Input("the gradient graph has no output named NAME_grad, and takes none of the weights as an input; "+
			"its inputs are %s, and its outputs %s",
			glob.Sample(specNames(inputs)), glob.Sample(specNames(outputs)))
	}
	return nil
}

// bind returns the graph with the model's weights in it.
func (g *gradientGraph) bind(m *Model) (*onnxpb.ModelProto, error) {
	values := map[string]*tensor.Tensor{}
	for _, name := range g.shared {
		if value, err := m.Value(name); err == nil { // the forward half lacks those that only the loss reads
			values[name] = value
		}
	}
	bound, err := g.graph.WithValues(values)
	if err != nil {
		return nil, err
	}
	return bound.proto(), nil
}

func (g *gradientGraph) verdict(w weights.Weight) (weights.Verdict, string) {
	switch {
	case g.gradients[w.Name] != "":
		return weights.Parameter, "the exported graph gives its gradient"
	case len(g.gradients) == 0 && slices.Contains(g.shared, w.Name):
		return w.Verdict, w.Reason
	default:
		return weights.Impossible, "the exported graph gives no gradient for it"
	}
}

func specNames(specs []tensor.Spec) []string {
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	return names
}
