package fit

import "slices"

// usualGapRows is how many gaps between timestamps settle the clock's unit.
const usualGapRows = 101

// inUnits returns a gap between timestamps in units of the optimizer's clock. Without a
// [Stream.TimeUnit], that is the median of the first gaps, which a few silences cannot move.
func (s *stream) inUnits(gap float64) float64 {
	if unit := s.run.config.Stream.TimeUnit; unit > 0 {
		return gap / unit
	}
	if gap <= 0 {
		return gap
	}
	if len(s.Gaps) < usualGapRows {
		at, _ := slices.BinarySearch(s.Gaps, gap)
		s.Gaps = slices.Insert(s.Gaps, at, gap)
	}
	return gap / s.Gaps[(len(s.Gaps)-1)/2]
}
