package scale

import "math"

const (
	// awayRows in a row, all over awayGap times the bulk's range away from it, are a new level.
	awayRows, awayGap = 16, 0.5
	// A signal that leaves two levels in turn within lastingRows is switching between them, and its
	// scale must cover both.
	lastingRows = 1000
	// Every windowRows, the latest values are compared with the bulk.
	windowRows = 128
	// squeezed is the factor by which the bulk's deviation must exceed theirs to drown them out.
	squeezed = 5
	// usualGrowth is how fast, for each window, a wider deviation comes to be the usual one.
	usualGrowth = 1.125
)

// level is what a tracker needs to notice that a stream has changed for good.
type level struct {
	// away holds the latest values, if all of them are away from the bulk.
	away group
	// window holds the bulk's latest values. It grows for as long as they are squeezed, and is next
	// looked at when it has due values.
	window group
	due    float64
	// offset is the bulk's mean in deviations, from the last window that resembled it. A change of unit keeps it.
	offset float64
	// usual lags behind the bulk's deviation when that grows.
	usual float64
	// formerSpan and formerDeviation describe the last level that was left.
	formerSpan, formerDeviation float64
	// brief counts the levels in a row that were left early.
	brief float64
}

// followExcursion moves to a new level once it has held. One that is close by and much quieter, as
// when a machine idles, only joins the bulk. An input that is stuck on one far value stays a spike.
func (t *tracker) followExcursion(moved bool, kind signal) {
	l := &t.level
	if l.away.count < awayRows*kind.perRow {
		return
	}
	if t.bulk.gapTo(&l.away) <= reach*t.span(&t.bulk) && squeezed*l.away.deviation() < t.deviation() {
		l.away = group{}
		t.regroup(kind)
		return
	}
	if !moved && !kind.target {
		return
	}
	if l.brief++; t.bulk.count >= lastingRows*kind.perRow || l.formerSpan == 0 {
		l.brief = 0
	}
	if l.brief >= 2 {
		t.bulk.merge(&l.away)
		l.away = t.bulk
	}
	t.restart(l.away)
}

// watch looks for the changes that open no gap: a ramp to another level, or a change to a smaller unit.
func (t *tracker) watch(kind signal) {
	l := &t.level
	if l.window.count < max(l.due, windowRows*kind.perRow) {
		return
	}
	own, whole := l.window.deviation(), t.bulk.deviation()
	usual := l.usual
	if l.formerSpan > 0 && t.bulk.count < lastingRows*kind.perRow {
		usual = min(usual, l.formerDeviation) // this level may yet prove to be a burst of garbage, or a ramp
	}
	// A signal that is quieter than usual may only be idling, so it must stay so for most of its life.
	isAsUsual := usual > 0 && squeezed*usual < whole && usual < 3*own
	hasLasted := 2*squeezed*own < whole && l.window.count >= max(lastingRows*kind.perRow, t.bulk.count/2)
	// The wait is shorter if the signal's mean has shrunk along with its deviation.
	isRescaled := 2*squeezed*own < whole && l.window.count >= lastingRows/2*kind.perRow &&
		math.Abs(l.window.mean/own-l.offset) < max(math.Abs(l.offset), 1)/3
	switch {
	case 4*l.window.variety < l.window.count || squeezed*own > whole:
		if 4*math.Abs(l.window.mean-t.bulk.mean) < whole {
			l.offset = t.bulk.mean / whole
		}
		l.window = group{}
	case isAsUsual || hasLasted || isRescaled:
		t.restart(l.window)
		return
	}
	l.due = l.window.count + float64(windowRows*kind.perRow)
	if l.usual == 0 {
		l.usual = math.Inf(1)
	}
	l.usual = min(whole, usualGrowth*l.usual)
}

// restart forgets all but the given values.
func (t *tracker) restart(kept group) {
	next := level{usual: kept.deviation(), formerSpan: t.span(&t.bulk), formerDeviation: t.deviation(), brief: t.level.brief}
	*t = trackerOf(kept, t.previous)
	t.level = next
}
