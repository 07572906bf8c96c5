package graph

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// stateKey is the metadata that holds a model's recurrent state, as JSON.
const stateKey = "onnxtrain.state"

// MaxSteps is the most rows that one batch of a model with a state may have.
const MaxSteps = 1024

// WithState returns the model as one step of a recurrence. Pairs maps each input that takes a state
// to the output that continues it. The graph stays as it is, and exports remember the pairs.
//
// A trainer then takes a batch's rows for consecutive steps of one sequence, and the gradient flows
// back through them. The batch holds the state before its first row, or else starts from zeros, and
// the outputs hold the state after its last.
func (m *Model) WithState(pairs map[string]string) (*Model, error) {
	inputs, outputs := m.Inputs(), m.Outputs()
	for _, name := range slices.Sorted(maps.Keys(pairs)) {
		input, isInput := batch.Find(inputs, name)
		output, isOutput := batch.Find(outputs, pairs[name])
		switch {
		case !isInput || !isOutput:
			return nil, blame.Input("a state pairs an input with an output, and %q and %q are not such a pair; the model takes %s, and gives %s",
				name, pairs[name], batch.List(inputs), batch.List(outputs))
		case !input.DType.IsFloat() || input.Shape == nil:
			return nil, blame.Input("the state %v must be floats of a declared shape", input)
		case input.DType != output.DType || output.Shape != nil && !slices.EqualFunc(input.Shape, output.Shape, mayBeEqual):
			return nil, blame.Input("the output %v cannot continue the state %v", output, input)
		}
	}
	if len(pairs) == len(inputs) || m.exported != nil {
		return nil, blame.Input("a model with a state needs another input for its rows, and cannot have a gradient graph")
	}
	text, _ := json.Marshal(pairs) // Strings always have an encoding.
	return m.WithMetadata(stateKey, string(text)), nil
}

func mayBeEqual(a, b int) bool { return a == b || a == tensor.Dynamic || b == tensor.Dynamic }

// State returns the pairs of [Model.WithState], or nil.
func (m *Model) State() (pairs map[string]string) {
	if json.Unmarshal([]byte(m.Metadata()[stateKey]), &pairs) != nil || len(pairs) == 0 {
		return nil
	}
	return pairs
}

// FirstState returns zeros for each input that takes a state. An open dimension is 1, for one sequence.
func (m *Model) FirstState() (state map[string]*tensor.Tensor, err error) {
	state, pairs := map[string]*tensor.Tensor{}, m.State()
	for _, input := range m.Inputs() {
		if pairs[input.Name] == "" {
			continue
		}
		shape := slices.Clone(input.Shape)
		for axis, size := range shape {
			shape[axis] = max(size, 1)
		}
		if state[input.Name], err = tensor.Zeros(input.DType, shape...); err != nil {
			return nil, blame.Model(err)
		}
	}
	return state, nil
}

// unrolled returns a graph that takes one step for each of an example's rows.
func (m *Model) unrolled(request Request) (*onnxpb.ModelProto, error) {
	pairs, shapes, steps := m.State(), map[string][]int{}, 0
	if _, err := m.WithState(pairs); err != nil { // The metadata may be a stranger's.
		return nil, err
	}
	for _, input := range m.Inputs() {
		value := request.Example[input.Name]
		if value == nil || len(value.Shape()) == 0 {
			return nil, blame.Input("the batch has no rows of %v", input)
		}
		if shapes[input.Name] = value.Shape(); pairs[input.Name] != "" {
			continue
		}
		if rows := value.Shape()[0]; rows < 1 || rows > MaxSteps || steps > 0 && rows != steps {
			return nil, blame.Input("the batch's %q has %d rows; with a state, every input must have the same number, from 1 to %d", input.Name, rows, MaxSteps)
		}
		steps = value.Shape()[0]
	}
	proto, err := rewrite.Unroll(m.working(), pairs, steps, shapes)
	if err != nil {
		return nil, blame.Model(err)
	}
	return proto, nil
}

// Fed returns the inputs that no row supplies, with their outputs: those of a state, and the tracked ones.
func (m *Model) Fed(tracked map[string]string) map[string]string {
	pairs := m.State()
	if pairs == nil {
		return tracked
	}
	maps.Copy(pairs, tracked)
	return pairs
}
