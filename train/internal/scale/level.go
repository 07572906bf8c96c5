package scale

import "math"

const (
	// awayRows in a row beyond the bulk's reach are a new level, and no longer spikes.
	awayRows = 16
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
	// away holds the latest values, if all of them are beyond the bulk's reach.
	away group
	// window holds the bulk's latest values. It grows for as long as they are squeezed, and is next
	// looked at when it has due values.
	window group
	due    float64
	// usual lags behind the bulk's deviation when that grows.
	usual float64
	// formerSpan and formerDeviation describe the last level that was left.
	formerSpan, formerDeviation float64
	// brief counts the levels in a row that were left early.
	brief float64
}

// followExcursion moves to a level beyond the bulk's reach once it has held. An input that is stuck
// on one value stays a spike.
func (t *tracker) followExcursion(moved bool, kind signal) {
	l := &t.level
	if l.away.count < awayRows*kind.perRow || !moved && !kind.target {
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
	switch {
	case 4*l.window.variety < l.window.count || squeezed*own > whole:
		l.window = group{}
	case isAsUsual || hasLasted:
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
