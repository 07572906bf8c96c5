package layers

import "github.com/onnxtrain/onnxtrain/graph/internal/ir"

// gates cuts the columns of v into parts of the hidden size.
func (d direction) gates(v *ir.Value, count int) []*ir.Value {
	return v.Split(-1, repeated(d.hidden, count)...)
}

// addProduct returns sum + a*b.
func addProduct(sum, a, b *ir.Value) *ir.Value { return ir.Op("Gemm", a, b, sum) }

// plainCell is RNN's: h' = f(input + h R). It keeps f's argument.
type plainCell struct {
	f          activation
	recurrence *ir.Value
}

func newPlainCell(d direction) cell {
	return plainCell{d.activations[0].clipped(d.call), d.own(inRecurrence)}
}

func (plainCell) states() int { return 1 }

func (plainCell) bias(input, recurrent *ir.Value) *ir.Value { return input.Add(recurrent) }

func (c plainCell) step(input *ir.Value, states []*ir.Value) (next, kept []*ir.Value) {
	argument := addProduct(input, states[0], c.recurrence.Transpose(1, 0))
	hidden, _ := c.f(argument)
	return []*ir.Value{hidden}, []*ir.Value{argument}
}

func (c plainCell) back(kept, _, dNext []*ir.Value) (dStates, terms []*ir.Value) {
	_, slope := c.f(kept[0])
	dArgument := dNext[0].Mul(slope)
	return []*ir.Value{dArgument.MatMul(c.recurrence)}, []*ir.Value{dArgument}
}

func (plainCell) parameterGradients(_, states, terms []*ir.Value) cellGradients {
	return cellGradients{recurrence: ir.Gemm(terms[0], states[0], true, false), recurrentBias: terms[0].Sum(0)}
}

// lstmCell keeps the gates' arguments before the peepholes, and recomputes the rest from them.
type lstmCell struct {
	plainCell
	direction
	gate, candidate, output activation
	// peepholes holds those of the input, output and forget gates, or nothing.
	peepholes []*ir.Value
	// coupled makes the forget gate the complement of the input gate.
	coupled bool
}

// The order of LSTM's gates.
const (
	inputGate = iota
	outputGate
	forgetGate
	candidateGate
)

func newLSTM(d direction) cell {
	c := lstmCell{
		plainCell: plainCell{recurrence: d.own(inRecurrence)},
		direction: d,
		gate:      d.activations[0].clipped(d.call),
		candidate: d.activations[1].clipped(d.call),
		output:    d.activations[2],
		coupled:   d.Int("input_forget", 0) != 0,
	}
	if peepholes := d.own(inPeepholes); peepholes != nil {
		c.peepholes = d.gates(peepholes, 3)
	}
	return c
}

func (lstmCell) states() int { return 2 }

// lstmStep holds the values within one step, and their slopes.
type lstmStep struct {
	gates, slopes                 [4]*ir.Value
	memory, squashed, squashSlope *ir.Value
}

func (c lstmCell) evaluate(arguments, memory *ir.Value) lstmStep {
	var s lstmStep
	parts := c.gates(arguments, 4)
	open := func(gate int, seen *ir.Value) {
		if c.peepholes != nil {
			parts[gate] = parts[gate].Add(seen.Mul(c.peepholes[gate]))
		}
		s.gates[gate], s.slopes[gate] = c.gate(parts[gate])
	}
	open(inputGate, memory)
	open(forgetGate, memory)
	if c.coupled {
		s.gates[forgetGate], s.slopes[forgetGate] = complement(s.gates[inputGate]), ir.Float(0)
	}
	s.gates[candidateGate], s.slopes[candidateGate] = c.candidate(parts[candidateGate])
	s.memory = s.gates[forgetGate].Mul(memory).Add(s.gates[inputGate].Mul(s.gates[candidateGate]))
	open(outputGate, s.memory)
	s.squashed, s.squashSlope = c.output(s.memory)
	return s
}

func (c lstmCell) step(input *ir.Value, states []*ir.Value) (next, kept []*ir.Value) {
	arguments := addProduct(input, states[0], c.recurrence.Transpose(1, 0))
	s := c.evaluate(arguments, states[1])
	kept = []*ir.Value{arguments}
	if c.peepholes != nil {
		kept = append(kept, s.memory)
	}
	return []*ir.Value{s.gates[outputGate].Mul(s.squashed), s.memory}, kept
}

func (c lstmCell) back(kept, states, dNext []*ir.Value) (dStates, terms []*ir.Value) {
	s := c.evaluate(kept[0], states[1])
	var d [4]*ir.Value
	peep := func(gradient *ir.Value, gate int) *ir.Value {
		if c.peepholes == nil {
			return gradient
		}
		return gradient.Add(d[gate].Mul(c.peepholes[gate]))
	}
	d[outputGate] = dNext[0].Mul(s.squashed).Mul(s.slopes[outputGate])
	dMemory := peep(dNext[1].Add(dNext[0].Mul(s.gates[outputGate]).Mul(s.squashSlope)), outputGate)

	admitted := s.gates[candidateGate]
	if c.coupled {
		admitted = admitted.Sub(states[1])
	}
	d[inputGate] = dMemory.Mul(admitted).Mul(s.slopes[inputGate])
	d[forgetGate] = dMemory.Mul(states[1]).Mul(s.slopes[forgetGate])
	d[candidateGate] = dMemory.Mul(s.gates[inputGate]).Mul(s.slopes[candidateGate])

	dArguments := ir.Concat(1, d[:]...)
	dOldMemory := peep(peep(dMemory.Mul(s.gates[forgetGate]), inputGate), forgetGate)
	return []*ir.Value{dArguments.MatMul(c.recurrence), dOldMemory}, []*ir.Value{dArguments}
}

func (c lstmCell) parameterGradients(kept, states, terms []*ir.Value) cellGradients {
	gradients := c.plainCell.parameterGradients(kept, states, terms)
	if c.peepholes != nil {
		seen := ir.Concat(1, states[1], kept[1], states[1])
		gradients.peepholes = terms[0].Slice(1, 0, 3*c.hidden).Mul(seen).Sum(0)
	}
	return gradients
}

// gruCell keeps the argument of the update and reset gates, that of the candidate, and the value
// on the other side of the reset gate from the candidate's weights.
type gruCell struct {
	direction
	gate, candidate               activation
	gateWeights, candidateWeights *ir.Value
	// resetLast applies the reset gate after the candidate's weights and candidateBias, as PyTorch does.
	resetLast     bool
	candidateBias *ir.Value
}

func newGRU(d direction) cell {
	weights := d.own(inRecurrence).Split(0, 2*d.hidden, d.hidden)
	c := gruCell{
		direction:   d,
		gate:        d.activations[0].clipped(d.call),
		candidate:   d.activations[1].clipped(d.call),
		gateWeights: weights[0], candidateWeights: weights[1],
		resetLast: d.Int("linear_before_reset", 0) != 0,
	}
	if biases := d.own(inBias); biases != nil {
		c.candidateBias = biases.Slice(0, 5*d.hidden, 6*d.hidden)
	}
	return c
}

func (gruCell) states() int { return 1 }

func (c gruCell) bias(input, recurrent *ir.Value) *ir.Value {
	if c.resetLast {
		recurrent = ir.Op("Pad", recurrent.Slice(0, 0, 2*c.hidden), ir.Ints(0, c.hidden))
	}
	return input.Add(recurrent)
}

func (c gruCell) step(input *ir.Value, states []*ir.Value) (next, kept []*ir.Value) {
	hidden, inputs := states[0], input.Split(1, 2*c.hidden, c.hidden)
	gateArguments := addProduct(inputs[0], hidden, c.gateWeights.Transpose(1, 0))
	opened, _ := c.gate(gateArguments)
	gates := c.gates(opened, 2)
	update, reset := gates[0], gates[1]

	inner := reset.Mul(hidden)
	argument := addProduct(inputs[1], inner, c.candidateWeights.Transpose(1, 0))
	if c.resetLast {
		inner = addProduct(c.candidateBias, hidden, c.candidateWeights.Transpose(1, 0))
		argument = inputs[1].Add(reset.Mul(inner))
	}
	candidate, _ := c.candidate(argument)
	return []*ir.Value{candidate.Add(update.Mul(hidden.Sub(candidate)))}, []*ir.Value{gateArguments, argument, inner}
}

// back's second term is the gradient of the product with the candidate's weights.
func (c gruCell) back(kept, states, dNext []*ir.Value) (dStates, terms []*ir.Value) {
	opened, gateSlopes := c.gate(kept[0])
	gates := c.gates(opened, 2)
	update, reset := gates[0], gates[1]
	candidate, candidateSlope := c.candidate(kept[1])

	dHidden := dNext[0].Mul(update)
	dArgument := dNext[0].Sub(dHidden).Mul(candidateSlope)
	var dProduct, dReset *ir.Value
	if c.resetLast {
		dProduct, dReset = dArgument.Mul(reset), dArgument.Mul(kept[2])
		dHidden = addProduct(dHidden, dProduct, c.candidateWeights)
	} else {
		dInner := dArgument.MatMul(c.candidateWeights)
		dProduct, dReset = dArgument, dInner.Mul(states[0])
		dHidden = dHidden.Add(dInner.Mul(reset))
	}
	dGates := ir.Concat(1, dNext[0].Mul(states[0].Sub(candidate)), dReset).Mul(gateSlopes)
	return []*ir.Value{addProduct(dHidden, dGates, c.gateWeights)}, []*ir.Value{ir.Concat(1, dGates, dArgument), dProduct}
}

func (c gruCell) parameterGradients(kept, states, terms []*ir.Value) cellGradients {
	dGates, dProduct, factor := terms[0].Slice(1, 0, 2*c.hidden), terms[1], kept[2]
	if c.resetLast {
		factor = states[0]
	}
	return cellGradients{
		recurrence:    ir.Concat(0, ir.Gemm(dGates, states[0], true, false), ir.Gemm(dProduct, factor, true, false)),
		recurrentBias: ir.Concat(0, dGates.Sum(0), dProduct.Sum(0)),
	}
}
