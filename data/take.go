package data

import (
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
)

// Padded reports whether each batch holds text that is padded to its longest row.
func (s *Set) Padded() bool {
	q := s.sequences
	return q != nil && q.text != nil && q.width == 0 && !q.isBag()
}

// Augments reports whether [Order.Augment] changes the rows.
func (s *Set) Augments() bool {
	return slices.ContainsFunc(s.rows.Fields, func(f *store.Field) bool { return f.Augment != nil })
}

// Take returns the inputs that some rows of one of the set's batches would have in a batch of their own.
func (s *Set) Take(batch Batch, rows ...int) (taken Batch, err error) {
	if slices.ContainsFunc(s.rows.Fields, func(f *store.Field) bool { return f.Axis != 0 }) {
		return nil, errors.New("an input does not have its rows along axis 0")
	}
	taken = Batch{}
	for name, value := range batch {
		if s.constants[name] != nil {
			taken[name] = value
		} else if name != Target && name != RowWeights {
			if taken[name], err = value.Take(0, rows); err != nil {
				return nil, err
			}
		}
	}
	if s.Padded() {
		return taken, s.sequences.trim(taken)
	}
	return taken, nil
}

// trim cuts off the padding that every row has.
func (s *sequences) trim(batch Batch) (err error) {
	mask := batch[s.mask.Name]
	if mask == nil {
		return errors.New("the model takes no mask, so its padding cannot be told from its text")
	}
	tokens := []int{0}
	for at := range mask.Len() {
		if token := at % mask.Shape()[1]; token == len(tokens) && mask.At(at) != 0 {
			tokens = append(tokens, token)
		}
	}
	for _, name := range []string{s.ids.Name, s.mask.Name, s.types.Name, s.positions.Name} {
		if name != "" && err == nil {
			batch[name], err = batch[name].Take(1, tokens)
		}
	}
	return err
}
