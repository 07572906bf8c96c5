package store

import (
	"math"
	"slices"
)

// view returns the same selection, to be changed without changing r.
func (r *Rows) view() *Rows {
	view := *r
	view.members, view.files = slices.Clone(r.members), nil
	return &view
}

// Where returns the selected rows that pass a test.
func (r *Rows) Where(keep func(row int) bool) *Rows {
	view := r.view()
	for row := range r.Stored {
		if !keep(row) {
			view.Drop(row)
		}
	}
	return view
}

// parts returns the selected rows that are not held, and those that are.
func (r *Rows) parts(held bitset) (kept, rest *Rows) {
	kept, rest = r.view(), r.view()
	for i := range held {
		kept.members[i], rest.members[i] = r.members[i]&^held[i], r.members[i]&held[i]
	}
	return kept, rest
}

// SplitByPosition holds out an exact share of two or more rows, drawn by their places.
func (r *Rows) SplitByPosition(share float64, seed uint64) (train, validation *Rows) {
	const apartFromEpochs = -1
	left, held, random := r.Len(), newBitset(r.Stored), newRandom(seed, apartFromEpochs, 0)
	wanted := min(max(int(math.Round(share*float64(left))), 1), left-1)
	for row := range r.Stored {
		if !r.Has(row) {
			continue
		}
		if random.IntN(left) < wanted {
			held.add(row)
			wanted--
		}
		left--
	}
	return r.parts(held)
}

// Split holds out each row by a draw that follows from its first fields, the inputs, so that copies
// stay together. A row that repeats by nature has a draw for each occurrence, and one always trains.
func (r *Rows) Split(inputs int, share float64, seed uint64) (train, validation *Rows, err error) {
	natural, err := r.natural(inputs)
	if err != nil {
		return nil, nil, err
	}
	for range 2 {
		held, trained, occurrences := newBitset(r.Stored), map[uint64]bool{}, map[uint64]uint64{}
		lowest, highest := 1.0, 0.0
		err = r.each(inputs, func(row int, key, target uint64) {
			ticket := key
			_, repeats := natural[key]
			if repeats {
				example := mix(key, target)
				ticket = mix(example, occurrences[example])
				if occurrences[example] > 0 || len(occurrences) < maxCounted {
					occurrences[example]++
				}
			}
			draw := float64(mix(ticket, seed)>>11) / (1 << 53)
			lowest, highest = min(lowest, draw), max(highest, draw)
			if draw < share {
				held.add(row)
			} else if repeats {
				trained[key] = true
			}
		})
		for key, g := range natural {
			if !trained[key] {
				held.remove(g.first)
			}
		}
		if train, validation = r.parts(held); err != nil || train.Len() > 0 && validation.Len() > 0 {
			break
		}
		// Few rows may all fall on one side. The nearest of them then crosses over.
		share = min(max(share, math.Nextafter(lowest, 1)), highest)
	}
	return train, validation, err
}

// Without returns the rows whose inputs are not in train, or repeat there by nature. Both have the
// given number of inputs.
func (r *Rows) Without(inputs int, train *Rows) (*Rows, error) {
	learned := map[uint64]bool{}
	if err := r.each(inputs, func(_ int, key, _ uint64) { learned[key] = false }); err != nil {
		return nil, err
	}
	shared := false
	err := train.each(inputs, func(_ int, key, _ uint64) {
		if _, ok := learned[key]; ok {
			learned[key], shared = true, true
		}
	})
	view := r.view()
	if err != nil || !shared {
		return view, err
	}
	natural, err := train.natural(inputs)
	if err != nil {
		return nil, err
	}
	return view, r.each(inputs, func(row int, key, _ uint64) {
		if _, repeats := natural[key]; learned[key] && !repeats {
			view.Drop(row)
		}
	})
}
