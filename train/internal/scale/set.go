package scale

import (
	"math"
	"slices"
)

// Settings says what a [Set] follows.
type Settings struct {
	// Target marks values that the model must be able to give. An input need only be told apart.
	Target bool
	// Single makes every center and deviation a float32, so that a float32 graph can scale alike.
	Single bool
	// Fixed marks scales that will not follow a stream, and so leave more room for extrapolation.
	Fixed bool
}

// Set follows all features of one tensor. What is added counts only from the next [Set.Commit].
//
// Only Commit changes what [Set.Scales] and [Set.Count] return, so they may be read beside [Add].
type Set struct {
	settings Settings
	count    float64
	scales   []Scale

	// The next fields include what is staged.
	trackers     []tracker
	runs         []run
	stagedCount  float64
	stagedScales []Scale

	// The fields below undo what is staged. Few trackers change in a step, so each is saved on first need.
	staging       bool
	savedRuns     []run
	savedTrackers []savedTracker
	isSaved       []bool
}

type savedTracker struct {
	feature int
	tracker tracker
}

// NewSet returns a set of so many features, which has seen nothing.
func NewSet(width int, settings Settings) *Set {
	return newSet(settings, 0, make([]tracker, width), make([]run, width))
}

func newSet(settings Settings, count float64, trackers []tracker, runs []run) *Set {
	s := &Set{settings: settings, count: count, stagedCount: count, trackers: trackers, runs: runs, isSaved: make([]bool, len(runs))}
	for i := range trackers {
		s.scales = append(s.scales, trackers[i].scale(settings))
	}
	s.stagedScales = slices.Clone(s.scales)
	return s
}

// Count returns how many values each feature has had.
func (s *Set) Count() float64 { return s.count }

// Scales returns the committed scales.
func (s *Set) Scales() []Scale { return s.scales }

// Committed returns a set that has only the committed scales and count. It reuses spare, which may be nil.
func (s *Set) Committed(spare *Set) *Set {
	if spare == nil {
		spare = &Set{}
	}
	spare.count, spare.scales = s.count, append(spare.scales[:0], s.scales...)
	return spare
}

// StagedScales returns the scales with what is staged.
func (s *Set) StagedScales() []Scale { return s.stagedScales }

// Batch describes the values given to [Add].
type Batch struct {
	Rows int
	// Stride is how many values in a row belong to one feature.
	Stride int
	// Stream says that they follow the earlier ones in time, and so may come to replace them.
	Stream bool
}

// largeBatch is a number of values for each feature.
const largeBatch = 64

// Add stages values. It stops, and returns false, at one that is not finite as a float32.
func Add[T float32 | float64](s *Set, values []T, batch Batch) bool {
	if !s.staging {
		s.staging, s.savedRuns = true, append(s.savedRuns[:0], s.runs...)
	}
	each := float64(len(values) / len(s.runs))
	kind := signal{target: s.settings.Target, stream: batch.Stream, perRow: each / float64(batch.Rows)}
	for at := 0; at < len(values); {
		for feature := range s.runs {
			r := &s.runs[feature]
			for end := at + batch.Stride; at < end; at++ {
				switch x := float64(values[at]); {
				case r.takes(x):
					r.add(x)
				case math.Abs(x) <= math.MaxFloat32:
					t := s.settle(feature, kind)
					t.add(x, kind)
					*r = t.startRun(kind)
				default:
					return false
				}
			}
		}
	}
	// A large batch repays the cost of counting it in full, and one that calibrates may be the last.
	if each >= largeBatch || !batch.Stream {
		for feature := range s.runs {
			s.runs[feature] = s.settle(feature, kind).startRun(kind)
		}
	}
	for i := range s.savedTrackers {
		feature := s.savedTrackers[i].feature
		s.stagedScales[feature] = s.trackers[feature].scale(s.settings)
	}
	s.stagedCount += each
	return true
}

// settle hands a feature's run to its tracker, and returns the tracker for more changes.
func (s *Set) settle(feature int, kind signal) *tracker {
	t := &s.trackers[feature]
	if !s.isSaved[feature] {
		s.isSaved[feature], s.savedTrackers = true, append(s.savedTrackers, savedTracker{feature, *t})
	}
	if r := &s.runs[feature]; r.count > 0 {
		t.addRun(r, kind)
	}
	return t
}

// Commit makes what is staged count.
func (s *Set) Commit() {
	for i := range s.savedTrackers {
		feature := s.savedTrackers[i].feature
		s.scales[feature], s.isSaved[feature] = s.stagedScales[feature], false
	}
	s.count, s.staging, s.savedTrackers = s.stagedCount, false, s.savedTrackers[:0]
}

// Discard forgets what is staged.
func (s *Set) Discard() {
	if !s.staging {
		return
	}
	for _, saved := range s.savedTrackers {
		s.trackers[saved.feature], s.stagedScales[saved.feature], s.isSaved[saved.feature] = saved.tracker, s.scales[saved.feature], false
	}
	s.runs, s.savedRuns = s.savedRuns, s.runs
	s.stagedCount, s.staging, s.savedTrackers = s.count, false, s.savedTrackers[:0]
}
