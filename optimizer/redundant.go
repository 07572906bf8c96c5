package optimizer

// Redundant is an [Optimizer] in whose saved state some vectors nearly follow from others. A checkpoint can
// then be smaller.
type Redundant interface {
	Sums() []Sum
}

// Sum says that some of a [State]'s float32 vectors add up to about a total. The first is stored as
// what the others leave, so it may be in no other sum.
type Sum struct {
	First  string
	Others []string
	// Total names a vector, unless Parameter names the weight whose value is the total.
	Total, Parameter string
}
