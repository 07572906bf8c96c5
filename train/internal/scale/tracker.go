// Package scale finds the mean and deviation of each feature of a real signal, in constant memory.
//
// A tracker keeps a feature's values in a few groups, split at the widest gaps between them. The groups
// that lie close together, or that are too common to be accidents, form the bulk, and the scale is
// that of the bulk alone. The rest are spikes. That judgement is renewed as values arrive, so it
// makes no difference whether a spike comes first or last. A heavy tail has no wide gap, and so counts in full.
//
// Spikes of differing values must be a minority at all times, or they are taken for the signal.
//
// In a stream, a tracker also starts afresh when the signal has moved to another level for good.
package scale

import "math"

const (
	maxGroups = 5
	// reach is the widest gap that does not split the bulk, in units of the bulk's range.
	reach = 3
	// Values beyond that are real if there are at least commonCount, making up commonShare of all.
	commonCount, commonShare = 4, 0.05
	// codeReach is the gap from which one repeated value of an input is a code such as -9999, however
	// common. Counting it would leave the real readings no room.
	codeReach = 100
)

// signal says what kind of values a tracker is given.
type signal struct {
	target, stream bool
	// perRow is the number of values in one example.
	perRow float64
}

// tracker follows one feature. The zero value has seen nothing, and a copy is independent.
type tracker struct {
	// groups[:used] lie apart, in ascending order. The spare one holds a new value until two are merged.
	groups [maxGroups + 1]group
	used   int
	bulk   group
	// moves counts the values that differed from the previous one.
	moves, previous float64
	level           level
}

func trackerOf(all group, previous float64) tracker {
	return tracker{groups: [maxGroups + 1]group{all}, used: 1, bulk: all, moves: all.variety, previous: previous}
}

// add counts a finite value.
func (t *tracker) add(x float64, kind signal) {
	one := group{count: 1, mean: x, low: x, high: x, variety: 1, last: x}
	at := t.find(x)
	isNew := at == t.used || x < t.groups[at].low
	if !isNew && t.bulk.covers(x) && t.level.away.count == 0 {
		t.addOrdinary(&one, x, kind)
		return
	}
	if isNew {
		copy(t.groups[at+1:], t.groups[at:t.used])
		t.groups[at], t.used = group{}, t.used+1
	}
	t.groups[at].extend(&one, x)
	moved := x != t.previous || t.moves == 0
	if t.previous = x; moved {
		t.moves++
	}
	isSettled := kind.stream && t.bulk.count >= awayRows*kind.perRow
	if isSettled && t.bulk.gapTo(&one) > awayGap*t.span(&t.bulk) {
		// The judgement waits for the end of the excursion, which may prove to be a new level.
		t.mergeClosest()
		t.level.away.extend(&one, x)
		t.followExcursion(moved, kind)
		return
	}
	t.level.away = group{}
	t.regroup(kind)
	t.mergeClosest()
	if kind.stream && t.bulk.covers(x) {
		t.level.window.extend(&one, x)
		t.watch(kind)
	}
}

func (t *tracker) addRun(r *run, kind signal) {
	values := r.group()
	t.addOrdinary(&values, r.first, kind)
}

// addOrdinary counts values that all lie in one group of the bulk.
func (t *tracker) addOrdinary(values *group, first float64, kind signal) {
	if t.moves += values.variety; first == t.previous {
		t.moves--
	}
	t.previous = values.last
	t.groups[t.find(first)].extend(values, first)
	// Shares change slowly, so they are looked at again only when the count's first bits do.
	before := t.bulk.count
	if t.bulk.merge(values); math.Float64bits(before)>>48 != math.Float64bits(t.bulk.count)>>48 {
		t.regroup(kind)
	}
	if kind.stream {
		t.level.window.extend(values, first)
		t.watch(kind)
	}
}

// find returns the first group that does not lie below x, which may be the spare one.
func (t *tracker) find(x float64) int {
	at := 0
	for at < t.used && t.groups[at].high < x {
		at++
	}
	return at
}

// span is a group's range. A constant has that of the level before it, or else no limit.
func (t *tracker) span(g *group) float64 {
	if g.high > g.low {
		return g.high - g.low
	}
	if t.level.formerSpan > 0 {
		return t.level.formerSpan
	}
	return math.Inf(1)
}

// middle returns the median group by variety, so that a code that fills most rows is not taken for
// the signal. Among a few distinct values, their counts decide.
func (t *tracker) middle() int {
	all := tally(t.groups[:t.used])
	rest := (all.variety + 2) / 2
	for i := range t.used - 1 {
		if rest -= t.groups[i].variety + 2*t.groups[i].count/all.count; rest <= 0 {
			return i
		}
	}
	return t.used - 1
}

// grow starts from the middle group, and takes in the nearer neighbour for as long as one is
// within reach or isReal. That is given the variety so far, the width of the gap in spans, and
// the groups beyond it.
func (t *tracker) grow(isReal func(variety, gap float64, beyond []group) bool) group {
	groups, seed := t.groups[:t.used], t.middle()
	grown, below, above := groups[seed], groups[:seed], groups[seed+1:]
	joins := func(gap float64, beyond []group) bool {
		span := t.span(&grown)
		return gap <= reach*span || isReal(grown.variety, gap/span, beyond)
	}
	for {
		down, up := math.Inf(1), math.Inf(1)
		if last := len(below) - 1; last >= 0 && joins(grown.low-below[last].high, below) {
			down = grown.low - below[last].high
		}
		if len(above) > 0 && joins(above[0].low-grown.high, above) {
			up = above[0].low - grown.high
		}
		switch {
		case down < up:
			grown.merge(&below[len(below)-1])
			below = below[:len(below)-1]
		case !math.IsInf(up, 1):
			grown.merge(&above[0])
			above = above[1:]
		default:
			return grown
		}
	}
}

// regroup finds the bulk anew.
func (t *tracker) regroup(kind signal) {
	t.bulk = t.grow(func(_, gap float64, beyond []group) bool {
		isCommon := func(part, whole float64) bool { return part >= max(commonCount, commonShare*whole) }
		part, all := tally(beyond), tally(t.groups[:t.used])
		return isCommon(part.variety, all.variety) || isCommon(part.count, all.count) && (kind.target || gap <= codeReach)
	})
}

// tally sums only the counts and the varieties.
func tally(groups []group) (sum group) {
	for i := range groups {
		sum.count, sum.variety = sum.count+groups[i].count, sum.variety+groups[i].variety
	}
	return sum
}

// mergeClosest frees the spare group. Gaps count relative to their distance from the core, which is
// the middle half of the variety and all within its reach. The two gaps around it stay open, since
// spikes that are common among the first rows will not be so later.
func (t *tracker) mergeClosest() {
	if t.used <= maxGroups {
		return
	}
	all := tally(t.groups[:t.used])
	core := t.grow(func(variety, _ float64, _ []group) bool { return 2*variety <= all.variety })
	closest, least := 0, math.Inf(1)
	for i := range maxGroups {
		from, to := t.groups[i].high, t.groups[i+1].low
		distance := max(core.high-core.low, from-core.mean, core.mean-to)
		if gap := (to - from) / distance; gap < least && core.covers(from) == core.covers(to) {
			closest, least = i, gap
		}
	}
	t.groups[closest].merge(&t.groups[closest+1])
	copy(t.groups[closest+1:], t.groups[closest+2:])
	t.groups[maxGroups], t.used = group{}, maxGroups
}
