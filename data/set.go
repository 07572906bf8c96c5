package data

import (
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Set is data that has been checked and encoded, and can be read in any order.
type Set struct {
	name   string
	schema *Schema
	notes  []Note
	rows   *store.Rows
	// constants are inputs without a batch axis, which every batch holds whole.
	constants Batch
	sequences *sequences
	purpose   purpose
	// content is nil in a set that was split from another.
	content *Content
	// left counts the rows that were skipped.
	left    int
	skipped []int
	sorted  bool
	// spans has one for each stored row of a series, and is otherwise nil.
	spans []span
	// stepwise says that the rows are the steps of one sequence.
	stepwise bool
	// meanWeight is what batches divide the rows' weights by, or 0.
	meanWeight float64
}

// Len returns the number of rows.
func (s *Set) Len() int { return s.rows.Len() }

// Schema returns how the rows were encoded.
func (s *Set) Schema() *Schema { return s.schema }

// Notes returns what the user should know about how the data was read.
func (s *Set) Notes() []Note { return s.notes }

// SortedByLabel reports whether the rows come class by class, so that they need shuffling.
func (s *Set) SortedByLabel() bool { return s.sorted }

// Skipped returns the positions, among all the source's rows and from 0, of those left out for a
// missing value or for want of a whole window.
func (s *Set) Skipped() []int { return s.skipped }

// Fingerprint changes when the encoded rows do. It describes the set before any split.
func (s *Set) Fingerprint() string { return fmt.Sprintf("%08x", s.rows.Checksum()) }

// Files names each row's picture. It is nil for other data, and after a split.
func (s *Set) Files() []string {
	if s.content == nil {
		return nil
	}
	return s.content.Files
}

// Close removes temporary files. It ends the use of any sets that were split from this one.
func (s *Set) Close() error {
	if s.content == nil {
		return nil
	}
	return errors.Join(s.rows.Close(), s.content.close())
}

// Split holds out about the given share of the rows. A row's inputs and the seed decide its side, so
// it stays there when the data is edited or reordered, and its copies go with it. Only rows that repeat
// by nature, as with a few categories, lie on both sides. Both parts share this set's storage.
//
// Of a series, or under [Task.State], it holds out the latest stretch instead.
func (s *Set) Split(share float64, seed uint64) (train, validation *Set, err error) {
	if err := s.checkShare(share); err != nil {
		return nil, nil, err
	}
	if s.spans != nil {
		return s.splitByTime(share)
	}
	kept, held, err := s.rows.Split(s.inputs(), share, seed)
	if err != nil {
		return nil, nil, err
	}
	if kept.Len() == 0 || held.Len() == 0 { // all rows are alike
		return s.SplitByPosition(share, seed)
	}
	return s.part(kept), s.part(held), nil
}

// SplitByPosition holds out exactly the given share, drawn by the rows' places. Any edit of the data
// deals them anew, so prefer [Set.Split].
func (s *Set) SplitByPosition(share float64, seed uint64) (train, validation *Set, err error) {
	if err := s.checkShare(share); err != nil {
		return nil, nil, err
	}
	kept, held := s.rows.SplitByPosition(share, seed)
	return s.part(kept), s.part(held), nil
}

// Without leaves out the rows whose inputs train has too, unless they repeat there by nature. The
// two sets must have one schema. The result shares this set's storage, and may be empty.
func (s *Set) Without(train *Set) (*Set, error) {
	if s.inputs() != train.inputs() {
		return nil, fault.File(s.name, "its inputs are not those of %s", fault.Printable(train.name))
	}
	if s.stepwise { // Equal rows follow different ones.
		return s.part(s.rows), nil
	}
	rows, err := s.rows.Without(s.inputs(), train.rows)
	if err != nil {
		return nil, err
	}
	return s.part(rows), nil
}

func (s *Set) checkShare(share float64) error {
	if !(share > 0 && share < 1) || s.Len() < 2 {
		return fault.File(s.name, "a share of %v cannot be held out of %d rows; it must be between 0 and 1, and leave a row on each side", share, s.Len())
	}
	return nil
}

// inputs counts the fields that come before the weight and the target.
func (s *Set) inputs() int {
	if at := slices.IndexFunc(s.rows.Fields, func(f *store.Field) bool { return f.Name == RowWeights }); at >= 0 {
		return at
	}
	if fields := s.rows.Fields; len(fields) > 1 && fields[len(fields)-1].Name == Target {
		return len(fields) - 1
	}
	return len(s.rows.Fields)
}

func (s *Set) part(rows *store.Rows) *Set {
	part := *s
	part.rows, part.content, part.skipped = rows, nil, nil
	return &part
}

// Example returns the first rows, in memory of their own.
func (s *Set) Example(rows int) (Batch, error) {
	epoch := s.Epoch(Order{BatchSize: rows})
	defer epoch.Close()
	return epoch.Next()
}

// Rows gives each row alone and in order, without a batch axis or padding. It gives nil for each
// row in [Set.Skipped]. A row's memory is reused for the next.
func (s *Set) Rows() iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		position, stored, skipped := 0, 0, s.skipped
		gaps := func() bool {
			for ; len(skipped) > 0 && skipped[0] == position; skipped, position = skipped[1:], position+1 {
				if !yield(nil, nil) {
					return false
				}
			}
			return true
		}
		for batch, err := range s.Batches(Order{BatchSize: 1, unpadded: true}) {
			for err == nil && !s.rows.Has(stored) {
				stored++
			}
			if err == nil {
				batch, err = s.unbatch(batch, stored)
			}
			if !gaps() || !yield(batch, err) || err != nil {
				return
			}
			position, stored = position+1, stored+1
		}
		gaps()
	}
}

func (s *Set) unbatch(batch Batch, stored int) (row Batch, err error) {
	row = maps.Clone(batch)
	if s.sequences.text != nil {
		return withoutBatchAxis(row)
	}
	for _, f := range s.rows.Fields {
		if row[f.Name], err = row[f.Name].Reshape(f.Shape...); err == nil && f.Lengths != nil {
			row[f.Name], err = row[f.Name].Slice(0, int(f.Lengths[stored]))
		}
		if err != nil {
			return nil, err
		}
	}
	return row, nil
}
