package metric

import (
	"math"
	"slices"
)

// ranking holds the logits of the negatives and of the positives, for the AUC.
type ranking [2]quantiles

func (r *ranking) reset() {
	for i := range r {
		r[i] = quantiles{Points: r[i].Points[:0], Fresh: r[i].Fresh[:0]}
	}
}

func (r *ranking) merge(other *ranking, work *workspace) {
	for i := range r {
		if len(other[i].Points) > 0 {
			r[i].absorb(other[i].Points, work)
		}
		for _, value := range other[i].Fresh {
			r[i].add(value, work)
		}
	}
}

// auc is the chance that a positive outranks a negative, with ties as a half. It is NaN unless both occurred.
func (r *ranking) auc() float64 {
	negatives, positives := r[0].all(), r[1].all()
	var wins, below float64
	next := 0
	for _, positive := range positives {
		for ; next < len(negatives) && negatives[next].value() < positive.value(); next++ {
			below += negatives[next].weight()
		}
		beaten := below
		if next < len(negatives) && negatives[next].value() == positive.value() {
			beaten += negatives[next].weight() / 2
		}
		wins += float64(positive.weight() * beaten)
	}
	return wins / (totalWeight(positives) * totalWeight(negatives))
}

// meanAUC averages over the labels that have an AUC. It is NaN if none has.
func meanAUC(rankings []ranking) float64 {
	var sum, count float64
	for i := range rankings {
		if auc := rankings[i].auc(); !math.IsNaN(auc) {
			sum, count = sum+auc, count+1
		}
	}
	return sum / count
}

const (
	// resolution bounds the share of all values that one point may stand for, unless they are equal.
	resolution = 512
	maxFresh   = 1024
)

// quantiles summarises any number of values by at most 2·resolution weighted points. The points
// follow the values' ranks, where a histogram's fixed bins would lump saturated or close logits together.
type quantiles struct {
	// Points is in ascending order.
	Points []point `json:"points,omitempty"`
	// Fresh holds the values that are not yet in Points.
	Fresh []float32 `json:"fresh,omitempty"`
}

// point is the mean of some neighbouring values, and their number.
type point [2]float64

func (p point) value() float64  { return p[0] }
func (p point) weight() float64 { return p[1] }

func totalWeight(points []point) (total float64) {
	for _, p := range points {
		total += p.weight()
	}
	return total
}

// workspace is the memory that a scorer's quantiles share.
type workspace struct {
	keys, spare   []uint32
	fresh, merged []point
}

func (q *quantiles) add(value float32, work *workspace) {
	if !(math.Abs(float64(value)) <= math.MaxFloat32) {
		if math.IsNaN(float64(value)) {
			return
		}
		value = float32(math.Copysign(math.MaxFloat32, float64(value)))
	}
	if q.Fresh = append(q.Fresh, value); len(q.Fresh) >= maxFresh {
		q.absorb(work.sorted(q.Fresh), work)
		q.Fresh = q.Fresh[:0]
	}
}

// absorb adds points in ascending order, and joins light neighbours.
func (q *quantiles) absorb(points []point, work *workspace) {
	work.merged = mergePoints(work.merged[:0], q.Points, points)
	limit := totalWeight(work.merged) / resolution
	q.Points = q.Points[:0]
	for rest := work.merged; len(rest) > 0; {
		first := rest[0]
		offsets, weight := 0.0, first.weight()
		for rest = rest[1:]; len(rest) > 0 && weight+rest[0].weight() <= limit; rest = rest[1:] {
			offsets += float64((rest[0].value() - first.value()) * rest[0].weight())
			weight += rest[0].weight()
		}
		q.Points = append(q.Points, point{first.value() + offsets/weight, weight})
	}
}

// all returns the points and the fresh values together, and leaves q as it is.
func (q *quantiles) all() []point {
	return mergePoints(nil, q.Points, new(workspace).sorted(q.Fresh))
}

// mergePoints appends two ascending lists as one, in which no value repeats.
func mergePoints(merged, a, b []point) []point {
	for len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].value() < a[0].value() {
			a, b = b, a
		}
		if last := len(merged) - 1; last >= 0 && merged[last].value() == a[0].value() {
			merged[last][1] += a[0].weight()
		} else {
			merged = append(merged, a[0])
		}
		a = a[1:]
	}
	return merged
}

// sorted returns values as ascending points, which are good until the next call. It is a radix sort,
// because comparing would cost more than all the rest of the scoring.
func (w *workspace) sorted(values []float32) []point {
	const sign = 1 << 31
	w.keys, w.spare = w.keys[:0], slices.Grow(w.spare[:0], len(values))[:len(values)]
	for _, value := range values {
		bits := math.Float32bits(value)
		w.keys = append(w.keys, bits^(uint32(int32(bits)>>31)|sign)) // the keys sort as the values do
	}
	for shift := 0; shift < 32; shift += 8 {
		var starts [257]int32
		for _, key := range w.keys {
			starts[key>>shift&255+1]++
		}
		for digit := range 256 {
			starts[digit+1] += starts[digit]
		}
		for _, key := range w.keys {
			w.spare[starts[key>>shift&255]] = key
			starts[key>>shift&255]++
		}
		w.keys, w.spare = w.spare, w.keys
	}
	w.fresh = w.fresh[:0]
	for _, key := range w.keys {
		w.fresh = append(w.fresh, point{float64(math.Float32frombits(key ^ (uint32(int32(^key)>>31) | sign))), 1})
	}
	return w.fresh
}
