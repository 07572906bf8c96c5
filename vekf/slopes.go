package vekf

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// slopeTable gathers each component's product of the gradient with its means. Every block of weights has
// sums of its own, so that the total does not depend on which goroutine finishes first.
type slopeTable struct {
	lanes []kernel.Lanes
	// firstBlocks holds the number of each tensor's first block.
	firstBlocks []int
	sums        []float64
}

func newSlopeTable(l *learner) *slopeTable {
	s := &slopeTable{sums: make([]float64, len(l.ladder))}
	s.cut(contract.Sizes(l.parameters))
	return s
}

// cut makes room for tensors of the given sizes.
func (s *slopeTable) cut(sizes []int) {
	blocks := 0
	s.firstBlocks = s.firstBlocks[:0]
	for _, size := range sizes {
		s.firstBlocks = append(s.firstBlocks, blocks)
		blocks += (size + kernel.BlockSize - 1) / kernel.BlockSize
	}
	s.lanes = slices.Grow(s.lanes[:0], blocks*len(s.sums))[:blocks*len(s.sums)]
}

// cleared returns the sums of the block that begins at start, set to 0.
func (s *slopeTable) cleared(tensor, start int) []kernel.Lanes {
	lanes := s.lanes[(s.firstBlocks[tensor]+start/kernel.BlockSize)*len(s.sums):][:len(s.sums)]
	clear(lanes)
	return lanes
}

// totals returns each component's sum over all blocks. It is good until the next call.
func (s *slopeTable) totals() []float64 {
	clear(s.sums)
	for block := s.lanes; len(block) > 0; block = block[len(s.sums):] {
		for i := range s.sums {
			s.sums[i] += block[i].Total()
		}
	}
	return s.sums
}
