package scale

import "math"

// The room that limits leave beyond the bulk, in units of the bulk's range.
const (
	// tight is enough to tell a spike from every real value, and too little for it to do harm.
	tight = 0.25
	// near covers all that a stream would count at once.
	near = reach
	// far lets a model extrapolate, and keeps its numbers finite.
	far = 100
)

// Scale turns a raw value x into (x-Center)/Deviation, which is then kept within limits.
type Scale struct {
	Center, Deviation float64
	// Tight lies just beyond the bulk. So does Roomy on a side that has had spikes.
	Tight, Roomy Limits
}

// Limits is a lowest and a highest value in standard units. Both are float32 numbers.
type Limits struct{ Low, High float64 }

func (t *tracker) scale(settings Settings) Scale {
	if t.used == 0 {
		none := Limits{-math.MaxFloat32, math.MaxFloat32}
		return Scale{0, 1, none, none}
	}
	center, deviation := t.bulk.mean, t.deviation()
	if settings.Single {
		center, deviation = toSingle(center), toSingle(deviation)
	}
	unit := 1 / deviation
	low, high, span := float64((t.bulk.low-center)*unit), float64((t.bulk.high-center)*unit), t.span(&t.bulk)*unit
	if math.IsInf(span, 1) {
		span = 1
	}
	limits := func(room float64) Limits {
		return Limits{toSingle(low - float64(room*span)), toSingle(high + float64(room*span))}
	}
	room := float64(near)
	if settings.Fixed {
		room = far
	}
	s := Scale{center, deviation, limits(tight), limits(room)}
	if t.groups[0].low < t.bulk.low {
		s.Roomy.Low = s.Tight.Low
	}
	if t.groups[t.used-1].high > t.bulk.high {
		s.Roomy.High = s.Tight.High
	}
	return s
}

func toSingle(x float64) float64 { return float64(float32(x)) }

func (t *tracker) deviation() float64 {
	const smallestNormal, largestStep = 0x1p-126, 4
	variance := t.bulk.squares / t.bulk.count
	// A feature that is mostly at rest has a tiny variance, by which its moves would scale to huge
	// values. So the variance among the moves alone sets a floor.
	if span := t.bulk.high - t.bulk.low; largestStep*largestStep*t.moves < t.bulk.count {
		variance = max(variance, min(t.bulk.squares/t.moves, span*span)/(largestStep*largestStep))
	}
	if deviation := math.Sqrt(variance); deviation >= smallestNormal {
		return deviation
	}
	if t.level.formerDeviation > 0 {
		return t.level.formerDeviation
	}
	return 1 // a constant feature is only centred
}
