package scale

import "math"

// run collects a feature's ordinary values, which are most, at a fraction of a tracker's cost. They
// cannot move its limits, and are too few to move its scale by much. The zero run takes nothing.
type run struct {
	// The run takes up to room values, from low to high.
	room, low, high float64

	count, first, last, least, most float64
	// changes counts the values that differed from the one before them.
	changes float64
	// sum and squares are of the distances from first, which keep their digits where the values are large.
	sum, squares float64
}

// startRun returns a run for the values of the tracker's fullest group, if that is in the bulk.
func (t *tracker) startRun(kind signal) run {
	const longestRows, largestShare = 64, 1.0 / 128
	home := &t.groups[0]
	for i := 1; i < t.used; i++ {
		if t.groups[i].count > home.count {
			home = &t.groups[i]
		}
	}
	if t.level.away.count > 0 || !t.bulk.covers(home.low) {
		return run{}
	}
	return run{room: math.Floor(min(longestRows*kind.perRow, largestShare*t.bulk.count)), low: home.low, high: home.high}
}

func (r *run) takes(x float64) bool { return r.count < r.room && r.low <= x && x <= r.high }

func (r *run) add(x float64) {
	if r.count == 0 {
		r.first, r.last, r.least, r.most = x, x, x, x
	}
	if r.count++; x != r.last {
		r.changes, r.last, r.least, r.most = r.changes+1, x, min(r.least, x), max(r.most, x)
	}
	x -= r.first
	r.sum, r.squares = r.sum+x, r.squares+float64(x*x)
}

func (r *run) group() group {
	shift := r.sum / r.count
	return group{r.count, r.first + shift, max(r.squares-float64(r.sum*shift), 0), r.least, r.most, r.changes + 1, r.last}
}

func (r *run) numbers() []*float64 {
	return []*float64{&r.room, &r.low, &r.high, &r.count, &r.first, &r.last, &r.least, &r.most, &r.changes, &r.sum, &r.squares}
}
