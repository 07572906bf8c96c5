// Package preprocess reads from a graph what it does to its inputs before its first layer.
//
// It follows each input's columns forward, through the nodes that only move, scale or fill them,
// and notes their state wherever a node consumes them.
package preprocess

import (
	"math"
	"slices"
)

// Treatment is what a graph does to one column. Its fields are those of graph.Preprocessing.
type Treatment struct {
	Raw, Scales   bool
	Gain, Offset  float64
	FillsGaps     bool
	Index         bool
	Lookup        int
	Categories    []string
	RefusesOthers bool

	// uses counts the nodes that consume the column.
	uses int
}

var untouched = Treatment{Gain: 1}

// add notes one more use of the column.
func (t *Treatment) add(use Treatment) {
	t.FillsGaps = use.FillsGaps && (t.FillsGaps || t.uses == 0)
	if use.Scales && !t.Scales {
		t.Scales, t.Gain, t.Offset = true, use.Gain, use.Offset
	}
	if use.Lookup > 0 && (t.Lookup == 0 || use.Lookup < t.Lookup) {
		t.Lookup = use.Lookup
	}
	if t.Categories == nil {
		t.Categories = use.Categories
	}
	t.Index, t.RefusesOthers = t.Index || use.Index, t.RefusesOthers || use.RefusesOthers
	t.Raw = t.Raw || use.Raw || use.Scales || use.FillsGaps || use.Index || use.Categories != nil
	t.uses++
}

// Overall sums up the columns of one input.
func Overall(columns []Treatment) Treatment {
	if len(columns) == 0 {
		return untouched
	}
	all := columns[0]
	for _, c := range columns[1:] {
		all.Raw, all.Scales, all.Index = all.Raw || c.Raw, all.Scales || c.Scales, all.Index || c.Index
		all.Gain, all.Offset = all.Gain+c.Gain, all.Offset+c.Offset
		all.FillsGaps, all.RefusesOthers = all.FillsGaps && c.FillsGaps, all.RefusesOthers && c.RefusesOthers
		if all.Lookup == 0 || c.Lookup == 0 {
			all.Lookup = 0
		} else {
			all.Lookup = max(all.Lookup, c.Lookup)
		}
		if !slices.Equal(all.Categories, c.Categories) {
			all.Categories, all.RefusesOthers = nil, false
		}
	}
	all.Gain, all.Offset = all.Gain/float64(len(columns)), all.Offset/float64(len(columns))
	return all
}

// lane is one column of an input on its way through the graph, where it is gain*x + offset.
type lane struct {
	column       *Treatment
	gain, offset float64
	// scaled marks a scaling whose constants are not in gain and offset.
	scaled bool
	filled bool
	// bent marks a change, such as a clip, whose constants are in the input's own units.
	bent bool
	// whole marks a float that has been cast to an integer, and float a lane that is of a float type now.
	whole, float bool
}

// identityMargin lets a fresh BatchNorm, with its epsilon, count as leaving its input alone.
const identityMargin = 1e-3

// consume notes a use of the lane, with what is particular to the node that makes it.
func (l lane) consume(use Treatment) {
	use.Raw, use.FillsGaps, use.Index = use.Raw || l.bent, l.filled, use.Index || l.whole
	if !use.Index {
		use.Gain, use.Offset = l.gain, l.offset
		use.Scales = l.scaled || math.Abs(l.gain-1) > identityMargin || math.Abs(l.offset) > identityMargin
	}
	l.column.add(use)
}

// bundle is the lanes within one value.
type bundle struct {
	lanes []lane
	// ordered says that the lanes are exactly the values of one row, in order.
	ordered bool
	// rank is the value's, or 0 if it is not known.
	rank int
}

func (b bundle) with(change func(i int, l *lane)) bundle {
	b.lanes = slices.Clone(b.lanes)
	for i := range b.lanes {
		change(i, &b.lanes[i])
	}
	return b
}

// affine multiplies the lanes by gains and adds offsets. Either may be nil.
func (b bundle) affine(gains, offsets []float64) bundle {
	gain, offset := b.spread(gains, 1), b.spread(offsets, 0)
	// Means can hide a scaling, as with offsets that cancel.
	varies := !b.ordered && (differs(gains, 1) || differs(offsets, 0))
	return b.with(func(i int, l *lane) {
		l.gain, l.offset, l.scaled = l.gain*gain[i], l.offset*gain[i]+offset[i], l.scaled || varies
	})
}

func differs(values []float64, neutral float64) bool {
	return slices.ContainsFunc(values, func(v float64) bool { return math.Abs(v-neutral) > identityMargin })
}

// spread gives each lane its own of the values, or their mean where it cannot be told which that is.
func (b bundle) spread(values []float64, neutral float64) []float64 {
	if b.ordered && len(values) == len(b.lanes) {
		return values
	}
	mean := 0.0
	for _, v := range values {
		mean += v / float64(len(values))
	}
	if len(values) == 0 {
		mean = neutral
	}
	return slices.Repeat([]float64{mean}, len(b.lanes))
}

// pick keeps some of a table's columns. Negative indices count from the end.
func (b bundle) pick(indices []int) bundle {
	picked := bundle{ordered: true, rank: b.rank}
	for _, index := range indices {
		if index < -len(b.lanes) || index >= len(b.lanes) {
			return b.shuffled()
		}
		picked.lanes = append(picked.lanes, b.lanes[(index+len(b.lanes))%len(b.lanes)])
	}
	return picked
}

func (b bundle) shuffled() bundle { return bundle{lanes: b.lanes} }

// hasColumnsOn reports whether the lanes lie along this axis of a table.
func (b bundle) hasColumnsOn(axis int) bool {
	return b.ordered && b.rank == 2 && (axis == 1 || axis == -1)
}
