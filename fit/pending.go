package fit

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// pendingRows holds the labelled rows that wait for a batch to fill. Checkpoints keep them, because
// a pipe or a caller cannot give them again.
type pendingRows struct {
	Lines []int             `json:"lines,omitempty"`
	Data  map[string][]byte `json:"data,omitempty"`
	// Shapes holds the shape of each tensor in one row.
	Shapes map[string][]int `json:"shapes,omitempty"`
}

// fits reports whether a row can join the batch. A sequence of another length cannot.
func (p *pendingRows) fits(row train.Batch) bool {
	for name, shape := range p.Shapes {
		if len(p.Lines) > 0 && !slices.Equal(shape, row[name].Shape()) {
			return false
		}
	}
	return true
}

func (p *pendingRows) add(row data.Row) {
	if p.Data == nil {
		p.Data = map[string][]byte{}
	}
	if p.Shapes == nil {
		p.Shapes = map[string][]int{}
	}
	p.Lines = append(p.Lines, row.Line)
	for name, value := range row.Batch {
		p.Data[name], p.Shapes[name] = append(p.Data[name], value.Bytes()...), value.Shape()
	}
}

// batch returns some of the rows. Form is a row that gives their names and types.
func (p *pendingRows) batch(form train.Batch, start, end int) (train.Batch, error) {
	batch := train.Batch{}
	for name, row := range form {
		shape, known := p.Shapes[name]
		if !known {
			shape = row.Shape()
		}
		all, err := tensor.FromBytes(row.DType(), p.Data[name], slices.Concat([]int{len(p.Lines)}, shape[1:])...)
		if err != nil {
			return nil, fmt.Errorf("%w: the rows that wait for a batch: %w", train.ErrCheckpointMismatch, err)
		}
		if batch[name], err = all.Slice(start, end); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

func (p *pendingRows) reset() {
	p.Lines = p.Lines[:0]
	for name, data := range p.Data {
		p.Data[name] = data[:0]
	}
}
