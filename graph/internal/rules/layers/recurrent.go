package layers

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The inputs of RNN, GRU and LSTM. The initial states start at inInitial.
const (
	inSequence = iota
	inWeight
	inRecurrence
	inBias
	inLengths
	inInitial
	inPeepholes = inInitial + 2
)

// cell is one direction of a recurrent layer. Its values are matrices with a row for each
// example, and its first state is the output.
type cell interface {
	// states returns the number of states.
	states() int
	// bias returns what is added to the projected input, given the layer's two biases.
	bias(input, recurrent *ir.Value) *ir.Value
	// step takes the projected input, and returns the next states and what back needs.
	step(input *ir.Value, states []*ir.Value) (next, kept []*ir.Value)
	// back returns the gradients of the states, and terms of which the first is that of the input.
	back(kept, states, dNext []*ir.Value) (dStates, terms []*ir.Value)
	// parameterGradients takes those values with the rows of all steps stacked.
	parameterGradients(kept, states, terms []*ir.Value) cellGradients
}

type cellGradients struct {
	recurrence, recurrentBias, peepholes *ir.Value
}

// direction is one pass of a recurrent node over the sequence.
type direction struct {
	*call
	index, hidden int
	reverse       bool
	activations   []activation
}

// own returns this direction's part of an input, or nil if the input is left out.
func (d direction) own(input int) *ir.Value {
	if d.In(input) == nil {
		return nil
	}
	return d.In(input).Gather(0, ir.Int(d.index))
}

// recurrentGradient replaces the layer by a Scan that keeps its gates, and differentiates that by
// a second Scan. So the graph is the same for every sequence length, and the products with the
// inputs and for the weights' gradients are single matrix products outside the loops.
func recurrentGradient(newCell func(direction) cell, defaultActivations ...string) autodiff.Rule {
	return func(c *call) []*ir.Value {
		directions, err := readDirections(c, defaultActivations)
		if err != nil {
			return c.Refuse("%v", err)
		}
		var outputs, gradients [][]*ir.Value
		for _, d := range directions {
			pass := d.forward(newCell(d))
			outputs, gradients = append(outputs, pass.outputs), append(gradients, pass.backward())
		}
		c.Replace(append(stackDirections(outputs, 1)[:1], stackDirections(outputs, 0)[1:]...)...)

		stacked := stackDirections(gradients, 0)
		stacked[inSequence] = gradients[0][inSequence]
		if len(directions) == 2 {
			stacked[inSequence] = stacked[inSequence].Add(gradients[1][inSequence])
		}
		return stacked
	}
}

func readDirections(c *call, defaultActivations []string) ([]direction, error) {
	reverse := map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}}[c.Text("direction", "forward")]
	names, each := c.Texts("activations"), len(defaultActivations)
	if len(names) < each*len(reverse) {
		names = slices.Repeat(defaultActivations, len(reverse))
	}
	activations, err := readActivations(c, names)
	if err != nil {
		return nil, err
	}
	directions := make([]direction, len(reverse))
	for i := range directions {
		directions[i] = direction{c, i, c.Pin(c.In(inRecurrence), 2), reverse[i], activations[i*each:]}
	}
	return directions, nil
}

// stackDirections joins the directions' corresponding values along a new axis.
func stackDirections(directions [][]*ir.Value, axis int) []*ir.Value {
	stacked := make([]*ir.Value, len(directions[0]))
	for i := range stacked {
		if directions[0][i] == nil {
			continue
		}
		var parts []*ir.Value
		for _, values := range directions {
			parts = append(parts, values[i].Unsqueeze(axis))
		}
		stacked[i] = ir.Concat(axis, parts...)
	}
	return stacked
}

// recurrentPass is a direction's forward pass.
type recurrentPass struct {
	direction
	cell cell
	// outputs holds the sequence, then the last states.
	outputs []*ir.Value
	// states and kept hold what each step started from, and what it kept.
	states, kept []*ir.Value
	// active is 1 for each step and example that is within its sequence, and started for each
	// example that has any step. They are nil if there are no sequence lengths.
	active, started *ir.Value
}

func (d direction) forward(c cell) recurrentPass {
	pass := recurrentPass{direction: d, cell: c}
	input := d.X.MatMul(d.own(inWeight).Transpose(1, 0))
	if biases := d.own(inBias); biases != nil {
		halves := ir.NewNode("Split", biases).With("num_outputs", 2).Outs(2)
		input = input.Add(c.bias(halves[0], halves[1]))
	}
	sequences := []*ir.Value{input}
	if d.In(inLengths) != nil {
		lengths := d.In(inLengths).Cast(tensor.Int64).Unsqueeze(1)
		pass.active = ir.Iota(d.X.Dim(0)).Unsqueeze(1, 2).Less(lengths).Float()
		pass.started = lengths.Greater(ir.Int(0)).Float()
		sequences = append(sequences, pass.active)
	}
	count := c.states()
	initial := make([]*ir.Value, count)
	for i := range initial {
		if initial[i] = d.own(inInitial + i); initial[i] == nil {
			initial[i] = d.zeroState()
		}
	}

	last, history := scan(initial, sequences, d.reverse, func(states, items []*ir.Value) (next, emitted []*ir.Value) {
		next, kept := c.step(items[0], states)
		emitted = slices.Concat(next[:1], states, kept)
		if pass.active != nil {
			for i := range next {
				next[i] = next[i].Mul(items[1]).Add(states[i].Mul(complement(items[1])))
			}
		}
		return next, emitted
	})
	pass.states, pass.kept = history[1:1+count], history[1+count:]
	pass.outputs = append(masked(history[:1], pass.active), masked(last, pass.started)...)
	return pass
}

func (d direction) zeroState() *ir.Value { return ir.Full(shape(d.X.Dim(1), d.hidden), 0) }

// backward returns the direction's gradients, in the order of the node's inputs.
func (p recurrentPass) backward() []*ir.Value {
	count := p.cell.states()
	dLast := make([]*ir.Value, count)
	for i := range dLast {
		if dLast[i] = p.zeroState(); p.HasGrad(1 + i) {
			dLast[i] = p.Grad(1+i).Gather(0, ir.Int(p.index))
		}
	}
	sequences := slices.Concat(p.kept, p.states)
	if p.HasGrad(0) {
		sequences = append(sequences, masked([]*ir.Value{p.DY.Gather(1, ir.Int(p.index))}, p.active)...)
	}
	if p.active != nil {
		sequences = append(sequences, p.active)
	}
	dInitial, terms := scan(masked(dLast, p.started), sequences, !p.reverse, p.stepBack)

	terms = stackSteps(terms)
	own := p.cell.parameterGradients(stackSteps(p.kept), stackSteps(p.states), terms)
	gradients := make([]*ir.Value, inPeepholes+1)
	gradients[inSequence] = terms[0].MatMul(p.own(inWeight)).Reshape(p.X.Dims())
	gradients[inWeight] = ir.Gemm(terms[0], p.X.Flatten(2), true, false)
	gradients[inRecurrence] = own.recurrence
	gradients[inBias] = ir.Concat(0, terms[0].Sum(0), own.recurrentBias)
	gradients[inPeepholes] = own.peepholes
	copy(gradients[inInitial:], dInitial)
	return gradients
}

// stepBack is the body of the backward Scan. Past an example's length, its gradients pass through.
func (p recurrentPass) stepBack(dNext, items []*ir.Value) (dStates, terms []*ir.Value) {
	kept, states, rest := items[:len(p.kept)], items[len(p.kept):][:len(p.states)], items[len(p.kept)+len(p.states):]
	if p.HasGrad(0) {
		dNext = append([]*ir.Value{dNext[0].Add(rest[0])}, dNext[1:]...)
	}
	if p.active == nil {
		return p.cell.back(kept, states, dNext)
	}
	active := rest[len(rest)-1]
	dStates, terms = p.cell.back(kept, states, masked(dNext, active))
	for i, passed := range masked(dNext, complement(active)) {
		dStates[i] = dStates[i].Add(passed)
	}
	return dStates, terms
}

// masked multiplies values by a mask, unless that is nil.
func masked(values []*ir.Value, mask *ir.Value) []*ir.Value {
	values = slices.Clone(values)
	if mask != nil {
		for i, v := range values {
			values[i] = v.Mul(mask)
		}
	}
	return values
}

// stackSteps turns tensors [steps, examples, width] into matrices.
func stackSteps(values []*ir.Value) []*ir.Value {
	matrices := make([]*ir.Value, len(values))
	for i, v := range values {
		matrices[i] = v.Flatten(2)
	}
	return matrices
}

type scanStep func(states, items []*ir.Value) (next, emitted []*ir.Value)

// scan loops over the first axis of sequences. States and items are matrices. It returns the last
// states and what each step emitted, in the order of the sequences whichever way it ran.
func scan(initial, sequences []*ir.Value, reverse bool, step scanStep) (last, history []*ir.Value) {
	matrix := func() *ir.Value { return ir.Input("step", tensor.Float32, []int{tensor.Dynamic, tensor.Dynamic}) }
	arguments := make([]*ir.Value, len(initial)+len(sequences))
	for i := range arguments {
		arguments[i] = matrix()
	}
	next, emitted := step(arguments[:len(initial)], arguments[len(initial):])
	results := slices.Concat(next, emitted)
	for _, result := range results {
		result.Like(matrix())
	}
	loop := ir.NewNode("Scan", slices.Concat(initial, sequences)...).
		With("body", ir.NewBody(arguments, results)).With("num_scan_inputs", len(sequences))
	if reverse {
		loop.With("scan_input_directions", repeated(1, len(sequences))).With("scan_output_directions", repeated(1, len(emitted)))
	}
	outputs := loop.Outs(len(results))
	return outputs[:len(initial)], outputs[len(initial):]
}
