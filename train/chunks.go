package train

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// each calls run on the whole batch or, if the graph's batch size is fixed, on pieces that fit it.
func (p *plan) each(batch Batch, run func(piece Batch, index int) (outcome, error)) (outcome, error) {
	examples := p.examples(batch)
	if examples == 0 {
		return outcome{}, invalidInput("the batch has no examples")
	}
	if p.Piece(examples) == examples {
		o, err := run(batch, 0)
		o.Examples = examples
		return o, err
	}
	var parts []outcome
	for start := 0; start < examples; {
		rows := p.Piece(examples - start)
		piece, err := p.slice(batch, start, start+rows)
		if err != nil {
			return outcome{}, err
		}
		o, err := run(piece, len(parts))
		if err != nil {
			return outcome{}, err
		}
		o.Result, o.Examples = o.clone(), rows
		parts, start = append(parts, o), start+rows
	}
	return join(parts), nil
}

func (p *plan) slice(batch Batch, start, end int) (Batch, error) {
	piece, examples := maps.Clone(batch), p.examples(batch)
	for _, input := range p.Inputs {
		if len(input.Shape) == 0 || input.Shape[0] != tensor.Dynamic {
			continue
		}
		value := batch[input.Name]
		if rowsOf(value) != examples {
			return nil, invalidInput("%q has %d rows, but the batch has %d examples", input.Name, rowsOf(value), examples)
		}
		var err error
		if piece[input.Name], err = value.Slice(start, end); err != nil {
			return nil, err
		}
	}
	return piece, nil
}

func join(parts []outcome) outcome {
	total := outcome{Result: Result{ClassAxis: parts[0].ClassAxis, Outputs: map[string]*tensor.Tensor{}}}
	for _, part := range parts {
		total.Examples += part.Examples
		total.RowLosses = append(total.RowLosses, part.RowLosses...)
		total.Terms += part.Terms
		total.Loss += part.Loss * part.Terms
		total.floor += part.floor * part.Terms
	}
	if total.Terms > 0 {
		total.Loss /= total.Terms
		total.floor /= total.Terms
	}
	for name := range parts[0].Outputs {
		if joined := joinRows(parts, func(o outcome) *tensor.Tensor { return o.Outputs[name] }); joined != nil {
			total.Outputs[name] = joined
		}
	}
	total.Scores = joinRows(parts, func(o outcome) *tensor.Tensor { return o.Scores })
	total.Best = joinRows(parts, func(o outcome) *tensor.Tensor { return o.Best })
	return total
}

// joinRows concatenates one tensor of each part along its batch axis. A tensor with no such axis
// describes a piece rather than its examples, and gives nil.
func joinRows(parts []outcome, pick func(outcome) *tensor.Tensor) *tensor.Tensor {
	first := pick(parts[0])
	if first == nil {
		return nil
	}
	first = withRows(first)
	for axis := range first.Shape() {
		misfits := func(part outcome) bool {
			want := slices.Clone(first.Shape())
			want[axis] = part.Examples
			return !slices.Equal(withRows(pick(part)).Shape(), want)
		}
		if slices.ContainsFunc(parts, misfits) {
			continue
		}
		var data []byte
		blocks, rows := tensor.Elements(first.Shape()[:axis]), 0
		for block := range blocks {
			for _, part := range parts {
				size := len(pick(part).Bytes()) / blocks
				data = append(data, pick(part).Bytes()[block*size:][:size]...)
			}
		}
		for _, part := range parts {
			rows += part.Examples
		}
		return resized(first, data, axis, rows)
	}
	return nil
}

// withRows gives a scalar the batch axis that a model of one row has squeezed away.
func withRows(value *tensor.Tensor) *tensor.Tensor {
	if row, err := value.Reshape(1); err == nil && len(value.Shape()) == 0 {
		return row
	}
	return value
}

// resized wraps data, which holds a tensor like model but for the size of one axis.
func resized(model *tensor.Tensor, data []byte, axis, size int) *tensor.Tensor {
	shape := slices.Clone(model.Shape())
	shape[axis] = size
	value, err := tensor.FromBytes(model.DType(), data, shape...)
	if err != nil {
		panic(err) // the callers compute data from this same shape
	}
	return value
}
