package data

import (
	"cmp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Target is the name under which a batch holds its labels or regression targets.
const Target = graph.Target

// Batch holds tensors by the name of the model's input, and the [Target].
type Batch = map[string]*tensor.Tensor

// Task is what data must fit: a model's inputs, its loss, and all that the model says about them.
type Task struct {
	// Inputs lists what a batch must supply, without the target.
	Inputs []tensor.Spec
	// Output is the output that the loss applies to. Its Shape is nil where that is unknown.
	Output tensor.Spec
	Kind   graph.TargetKind
	// Loss is what to train with. Its ClassAxis may be set later, once a step has settled it.
	Loss graph.Loss
	// Schema is the one that an export remembers, or nil. Under a new head or another kind of
	// target its labels are open again.
	Schema *Schema
	// Labels are those that the graph or its metadata gives the classes, or nil.
	Labels []string

	// State maps each input that takes a recurrent state to the output that continues it. The rows
	// are then the steps of one sequence.
	State map[string]string

	outputs       []string
	activation    string
	preprocessing map[string]graph.Preprocessing
}

// NewTask describes a model under a loss. The zero loss means the one that an export remembers, or
// else cross-entropy. Tracked maps the inputs that a trainer supplies itself to their outputs.
func NewTask(model *graph.Model, loss graph.Loss, tracked map[string]string) (Task, error) {
	stored, _, err := StoredLoss(model)
	if err != nil {
		return Task{}, err
	}
	if loss.Kind == "" {
		loss.Kind, loss.Output, loss.Delta = cmp.Or(stored.Kind, graph.LossCrossEntropy), cmp.Or(loss.Output, stored.Output), cmp.Or(loss.Delta, stored.Delta)
		loss.ClassAxis, loss.IgnoreLabel = cmp.Or(loss.ClassAxis, stored.ClassAxis), cmp.Or(loss.IgnoreLabel, stored.IgnoreLabel)
	}
	t := Task{Kind: loss.Kind.Target(), Loss: loss, preprocessing: map[string]graph.Preprocessing{}}
	if t.Kind == "" {
		return Task{}, fault.File("", "graph.Loss.Kind is %q; it must be one of %v", loss.Kind, graph.LossKinds())
	}
	t.State = model.State()
	for _, input := range model.Inputs() {
		if _, supplied := model.Fed(tracked)[input.Name]; !supplied {
			t.Inputs, t.preprocessing[input.Name] = append(t.Inputs, t.asStep(input)), model.Preprocessing(input.Name)
		}
	}
	for _, output := range model.Outputs() {
		t.outputs = append(t.outputs, output.Name)
	}
	if err := t.chooseOutput(model, tracked); err != nil {
		return Task{}, err
	}
	t.activation = model.Activation(t.Output.Name)
	if t.expectPadding(); t.classifies() {
		t.Labels = model.Labels(t.Output.Name)
	}
	if text, ok := model.Metadata()[SchemaKey]; ok {
		if t.Schema, err = ParseSchema(text); err != nil {
			return Task{}, err
		}
		if model.HasNewHead() || stored.Kind != "" && stored.Kind.Target() != t.Kind {
			t.Schema.Labels, t.Schema.Spellings, t.Schema.OpenLabels, t.Schema.Classes = nil, nil, true, 0
		}
	}
	return t, nil
}

// chooseOutput goes by the input that takes the target, if the model has a gradient graph.
func (t *Task) chooseOutput(model *graph.Model, tracked map[string]string) (err error) {
	if t.Output, err = model.ScoredOutput(t.Loss, tracked); !model.HasGradientGraph() {
		t.Loss.Output, t.Output = t.Output.Name, t.asStep(t.Output)
		return err
	}
	switch target, ok := model.Target(); {
	case !ok:
		t.Kind = graph.TargetNone
	case !target.DType.IsFloat():
		t.Kind = graph.TargetClasses
	default:
		t.Output.DType, t.Output.Shape, t.Output.DimNames = target.DType, target.Shape, target.DimNames
		if t.Kind != graph.TargetBinary {
			t.Kind = graph.TargetValues
		}
	}
	return nil
}

// asStep returns the form that an input or output has in one step of one sequence, under a state.
func (t Task) asStep(spec tensor.Spec) tensor.Spec {
	if t.State != nil && len(spec.Shape) > 0 {
		shape := []int{tensor.Dynamic}
		for _, size := range spec.Shape[1:] {
			shape = append(shape, max(size, 1))
		}
		spec.Shape, spec.DimNames = shape, nil
	}
	return spec
}

func (t Task) classifies() bool { return t.Kind == graph.TargetClasses || t.Kind == graph.TargetBinary }

// Classes returns how many classes the model tells apart, or 0 if that is unknown.
func (t Task) Classes() int {
	if t.Kind == graph.TargetBinary {
		return 2
	}
	if axis := t.ClassAxis(); t.Kind == graph.TargetClasses && axis > 0 {
		return max(t.Output.Shape[axis], 0)
	}
	return 0
}

// input finds a model input by its name, in any letter case.
func (t Task) input(name string) (tensor.Spec, bool) {
	i := slices.IndexFunc(t.Inputs, func(s tensor.Spec) bool { return s.Name == name })
	if i < 0 {
		i = slices.IndexFunc(t.Inputs, func(s tensor.Spec) bool { return strings.EqualFold(s.Name, name) })
	}
	if i < 0 {
		return tensor.Spec{}, false
	}
	return t.Inputs[i], true
}

// labelInput returns the input that takes the labels of a model that computes its own loss.
func (t Task) labelInput() (tensor.Spec, bool) {
	if t.Kind != graph.TargetNone || len(t.Inputs) < 2 {
		return tensor.Spec{}, false
	}
	i := slices.IndexFunc(t.Inputs, func(s tensor.Spec) bool { return IsTargetName(s.Name) })
	if i < 0 {
		i = len(t.Inputs) - 1
	}
	return t.Inputs[i], true
}

var targetNames = []string{Target, "targets", "label", "labels", "class", "y"}

// IsTargetName reports whether people commonly give this name to a target.
func IsTargetName(name string) bool { return slices.Contains(targetNames, cell.Fold(name)) }

func (t Task) check(o Options) error {
	if len(t.Inputs) == 0 {
		return fault.File("", "the model has no inputs for data to fill")
	}
	for _, spec := range t.Inputs {
		if !spec.DType.Supported() {
			return fault.File("", "the model's input %v takes neither numbers nor text", spec)
		}
	}
	if t.State != nil && (o.ID != "" || o.Series != "") {
		return fault.File("", "a model with a state follows one sequence row by row, so it takes neither data.Options.ID nor data.Options.Series")
	}
	for name := range o.Inputs {
		if _, ok := t.input(name); !ok {
			return fault.File("", "data.Options.Inputs names %s, and the model takes %s", fault.Quote(name), join(t.Inputs, " and "))
		}
	}
	return o.Validate()
}
