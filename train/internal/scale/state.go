package scale

import (
	"math"
	"slices"
)

// StateSize is how many numbers a feature's state has.
const StateSize = 8 + (3+maxGroups)*7 + 11

// numbers points at a feature's state, in the order in which checkpoints hold it.
func numbers(t *tracker, r *run) []*float64 {
	l := &t.level
	list := append(make([]*float64, 0, StateSize), &t.moves, &t.previous, &l.due, &l.offset, &l.usual, &l.formerSpan, &l.formerDeviation, &l.brief)
	list = l.window.appendNumbers(l.away.appendNumbers(t.bulk.appendNumbers(list)))
	for i := range maxGroups {
		list = t.groups[i].appendNumbers(list)
	}
	return append(list, r.numbers()...)
}

// State returns what is committed, in two forms. From state, [FromState] continues bit for bit.
// Moments holds the means, and then the squared distances from them that [Set.Count] values would sum to.
func (s *Set) State() (state, moments []float64) {
	trackers, runs := slices.Clone(s.trackers), s.runs
	if s.staging {
		runs = s.savedRuns
	}
	for _, saved := range s.savedTrackers {
		trackers[saved.feature] = saved.tracker
	}
	moments = make([]float64, 2*len(trackers))
	for i := range trackers {
		for _, number := range numbers(&trackers[i], &runs[i]) {
			state = append(state, *number)
		}
		if bulk := trackers[i].bulk; bulk.count > 0 {
			moments[i], moments[len(trackers)+i] = bulk.mean, bulk.squares*(s.count/bulk.count)
		}
	}
	return state, moments
}

// FromState takes [StateSize] numbers for each feature.
func FromState(settings Settings, count float64, state []float64) *Set {
	trackers, runs := make([]tracker, len(state)/StateSize), make([]run, len(state)/StateSize)
	for i := range trackers {
		t := &trackers[i]
		for j, number := range numbers(t, &runs[i]) {
			*number = state[i*StateSize+j]
		}
		t.used = slices.IndexFunc(t.groups[:], func(g group) bool { return g.count == 0 })
	}
	return newSet(settings, count, trackers, runs)
}

// FromMoments returns a set with the means and deviations of values of which no more is known. A
// fixed scale takes the widest range that they can have had. A stream takes a likely one, which it
// widens as it goes.
func FromMoments(settings Settings, count float64, moments []float64) *Set {
	const likelyDeviations = 10
	width := len(moments) / 2
	if count == 0 {
		return NewSet(width, settings)
	}
	trackers := make([]tracker, width)
	for i := range trackers {
		mean, squares := moments[i], moments[width+i]
		all, extent := group{count: count, mean: mean, squares: squares, variety: count, last: mean}, math.Sqrt(squares)
		if !settings.Fixed {
			extent = min(extent, likelyDeviations*all.deviation())
		}
		if all.low, all.high = mean-extent, mean+extent; squares == 0 {
			all.variety = 1
		}
		trackers[i] = trackerOf(all, mean)
	}
	return newSet(settings, count, trackers, make([]run, width))
}
