package metric

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
)

// Group is the processes of a data-parallel run.
type Group interface {
	Rank() int
	Size() int
	// SumFloat64 replaces values by their element-wise sum over the group.
	SumFloat64(ctx context.Context, values []float64) error
}

// SumOver gives every member of a group a scorer of what all of them have seen. All call it together.
//
// Quantiles cannot be added element by element, and a member without rows does not know the classes.
// So the first of two sums agrees on a size, and in the second each member fills a slot of its own.
func (s *Scorer) SumOver(ctx context.Context, group Group) error {
	const wordSize = 4 // a float64 holds any uint32 exactly
	// The totals travel as numbers, since JSON has no NaN.
	totals, rest := s.state.Totals, s.state
	rest.Totals = Totals{}
	own, err := json.Marshal(rest)
	if err != nil {
		return err
	}
	first := make([]float64, group.Size())
	first[group.Rank()] = float64(len(own))
	for _, sum := range totals.Sums() {
		first = append(first, *sum)
	}
	if err := group.SumFloat64(ctx, first); err != nil {
		return err
	}
	sizes := first[:group.Size()]
	for i, sum := range totals.Sums() {
		*sum = first[len(sizes)+i]
	}
	words := int(slices.Max(sizes))/wordSize + 1
	flat, slot := make([]float64, words*len(sizes)), extended(own, words*wordSize)
	for i := range words {
		flat[group.Rank()*words+i] = float64(binary.LittleEndian.Uint32(slot[i*wordSize:]))
	}
	if err := group.SumFloat64(ctx, flat); err != nil {
		return err
	}
	sum, member := NewScorer(s.target), NewScorer(s.target)
	for rank, size := range sizes {
		slot = slot[:0]
		for _, word := range flat[rank*words:][:words] {
			slot = binary.LittleEndian.AppendUint32(slot, uint32(word))
		}
		if err := member.UnmarshalJSON(slot[:int(size)]); err != nil {
			return fmt.Errorf("from rank %d: %w", rank, err)
		}
		sum.Merge(member)
	}
	s.state, s.state.Totals = sum.state, totals
	return nil
}
