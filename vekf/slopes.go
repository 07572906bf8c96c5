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
	// firstBlocks holds the number of each tensor's first block, and then the count of blocks.
	firstBlocks []int
	components  int
}

func newSlopeTable(l *learner) *slopeTable {
	s := &slopeTable{components: len(l.ladder)}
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
	s.firstBlocks = append(s.firstBlocks, blocks)
	s.lanes = slices.Grow(s.lanes[:0], blocks*s.components)[:blocks*s.components]
}

// cleared returns the sums of the block that begins at start, set to 0.
func (s *slopeTable) cleared(tensor, start int) []kernel.Lanes {
	lanes := s.lanes[(s.firstBlocks[tensor]+start/kernel.BlockSize)*s.components:][:s.components]
	clear(lanes)
	return lanes
}

// addTo adds factor times the sums of each tensor's blocks to that tensor's row. It leaves out the static component.
func (s *slopeTable) addTo(rows []float64, factor float64) {
	for t, first := range s.firstBlocks[:len(s.firstBlocks)-1] {
		row := rows[t*s.components:][:s.components]
		for block := first; block < s.firstBlocks[t+1]; block++ {
			lanes := s.lanes[block*len(row):][:len(row)]
			for i := 1; i < len(row); i++ {
				if sum := row[i] + factor*lanes[i].Total(); contract.Finite(sum) {
					row[i] = sum
				}
			}
		}
	}
}
