package fit

import (
	"context"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// pendingRows holds the labelled rows that wait for a batch to fill. Checkpoints keep them, because
// a pipe or a caller cannot give them again.
type pendingRows struct {
	Lines []int             `json:"lines,omitempty"`
	Data  map[string][]byte `json:"data,omitempty"`
	// Forms describes each tensor of one row.
	Forms map[string]storedTensor `json:"forms,omitempty"`
	// Scored says that the rows' answers have been scored already.
	Scored bool `json:"scored,omitempty"`
	// Served then describes those answers. Its Age and Loss are sums over the rows.
	Served train.Served `json:"served,omitzero"`
}

// gather adds a labelled row to the batch, and learns from that once it is full. Served is nil
// unless the row was answered and scored earlier.
func (s *stream) gather(ctx context.Context, line int, row train.Batch, served *train.Served) error {
	p, scored := &s.Pending, served != nil
	if !p.fits(row) || p.Scored != scored {
		if err := s.learnPending(ctx, row); err != nil {
			return err
		}
	}
	if p.Data == nil {
		p.Data = map[string][]byte{}
	}
	p.describe(row)
	p.Lines, p.Scored = append(p.Lines, line), scored
	if scored {
		p.Served = train.Served{Age: p.Served.Age + served.Age, Loss: p.Served.Loss + served.Loss, Values: append(p.Served.Values, served.Values...)}
	}
	for name, value := range row {
		p.Data[name] = append(p.Data[name], value.Bytes()...)
	}
	if len(p.Lines) < s.run.config.BatchSize {
		return nil
	}
	return s.learnPending(ctx, row)
}

// learnPending learns from the rows that wait for a batch. If that is refused it takes them one by
// one, so that only the bad ones are lost. Form is a row like them, for a checkpoint that has no forms.
func (s *stream) learnPending(ctx context.Context, form train.Batch) error {
	p := &s.Pending
	if len(p.Forms) == 0 && len(form) >= len(p.Data) {
		p.describe(form)
	}
	if len(p.Lines) == 0 || len(p.Forms) == 0 {
		return nil
	}
	defer p.reset()
	learnRows := func(start, end int) error {
		batch, err := p.batch(start, end)
		if err == nil {
			_, err = s.learn(ctx, batch, p.served(start, end))
		}
		return err
	}
	if err := learnRows(0, len(p.Lines)); !mayBeRowsFault(err) {
		return err
	}
	for i, line := range p.Lines {
		if err := s.passOver(line, learnRows(i, i+1)); err != nil {
			return err
		}
	}
	return nil
}

// fits reports whether a row can join the batch. A sequence of another length cannot.
func (p *pendingRows) fits(row train.Batch) bool {
	for name, form := range p.Forms {
		if value := row[name]; value == nil || value.DType() != form.Type || !slices.Equal(form.Shape, value.Shape()) {
			return false
		}
	}
	return true
}

func (p *pendingRows) describe(row train.Batch) {
	if p.Forms == nil {
		p.Forms = map[string]storedTensor{}
	}
	clear(p.Forms)
	for name, value := range row {
		p.Forms[name] = storedTensor{Type: value.DType(), Shape: value.Shape()}
	}
}

func (p *pendingRows) batch(start, end int) (train.Batch, error) {
	batch := train.Batch{}
	for name, form := range p.Forms {
		all, err := tensor.FromBytes(form.Type, p.Data[name], slices.Concat([]int{len(p.Lines)}, form.Shape[1:])...)
		if err != nil {
			return nil, fmt.Errorf("%w: the rows that wait for a batch: %w", train.ErrCheckpointMismatch, err)
		}
		if batch[name], err = all.Slice(start, end); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

// served describes the answers to some of the rows, or is nil if they have not been scored.
func (p *pendingRows) served(start, end int) *train.Served {
	if !p.Scored {
		return nil
	}
	rows := len(p.Lines)
	width := len(p.Served.Values) / rows
	return &train.Served{Age: p.Served.Age / int64(rows), Loss: p.Served.Loss / float64(rows), Values: p.Served.Values[start*width : end*width]}
}

func (p *pendingRows) reset() {
	p.Lines, p.Scored, p.Served = p.Lines[:0], false, train.Served{}
	for name, data := range p.Data {
		p.Data[name] = data[:0]
	}
}
