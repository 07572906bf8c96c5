package scale

import "math"

// group summarises some values. The zero group holds none.
type group struct {
	count, mean float64
	// squares sums the squared distances from the mean.
	squares   float64
	low, high float64
	// variety counts the values that differed from last, the one added before them. A sensor's
	// error code has a variety of 1 however often it occurs.
	variety, last float64
}

// extend takes in later values, which start with first.
func (g *group) extend(later *group, first float64) {
	if g.count == 0 {
		*g = *later
		return
	}
	if g.merge(later); first == g.last {
		g.variety--
	}
	g.last = later.last
}

// merge takes in a group. Neither may be empty.
func (g *group) merge(other *group) {
	distance, share := other.mean-g.mean, other.count/(g.count+other.count)
	g.squares += other.squares + float64(distance*distance*g.count*share)
	g.mean += float64(distance * share)
	g.count += other.count
	g.variety += other.variety
	if other.low < g.low {
		g.low = other.low
	}
	if other.high > g.high {
		g.high = other.high
	}
}

func (g *group) deviation() float64 { return math.Sqrt(g.squares / g.count) }

// gapTo is 0 or less if the two overlap.
func (g *group) gapTo(other *group) float64 { return max(g.low-other.high, other.low-g.high) }

func (g *group) covers(x float64) bool { return g.low <= x && x <= g.high }

func (g *group) appendNumbers(list []*float64) []*float64 {
	return append(list, &g.count, &g.mean, &g.squares, &g.low, &g.high, &g.variety, &g.last)
}
