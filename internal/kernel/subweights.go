package kernel

// subweightWidth is the weights in one turn of the multiscale learners' assembly.
const subweightWidth = 8

// Subweights is a tensor whose every weight is the sum of components that decay at different rates.
type Subweights struct {
	Value, Gradient []float32
	// Mean holds a row for each component, Stride apart.
	Mean       []float32
	Stride     int
	Components []Component
}

// Component holds the coefficients of one row for one update. The NEON code relies on their order.
type Component struct {
	// Leak is the part of the mean that decays after the update.
	Leak float32
	// Gain multiplies the gradient in [Subweights.Descend], and the variance in [Kalman.Update].
	Gain float32
	// Relax is the part of the way to Prior that a variance then moves.
	Relax, Prior float32
}

// RowStride returns a stride for rows of the given length. Long rows start five cache lines apart
// within a page. Otherwise the rows of a tensor whose size is a power of two would all fall into one
// set of the cache, and evict each other.
func RowStride(length int) int {
	const page, offset = 1024, 80
	if length < page {
		return (length + subweightWidth - 1) &^ (subweightWidth - 1)
	}
	return (length+page-1)&^(page-1) + offset
}

// Descend moves each mean against the gradient at its component's rate, lets it decay, and
// rebuilds the weights from start up to end. To each component's entry of slopes it adds the product
// of the gradient with the means from before the step.
func (s *Subweights) Descend(start, end int, slopes []Lanes) {
	slopes = slopes[:len(s.Components)]
	n := assemblyPart(end-start, subweightWidth)
	if n > 0 {
		s.checkBounds(end)
		descendAssembly(s, start, start+n, &slopes[0])
	}
	for j := start + n; j < end; j++ {
		gradient := s.Gradient[j]
		var value float32
		for i, c := range s.Components {
			mean := &s.Mean[i*s.Stride+j]
			slopes[i][uint(j-start)%laneCount] += float32(gradient * *mean)
			*mean = c.decay(*mean - float32(c.Gain*gradient))
			value += *mean
		}
		s.Value[j] = value
	}
}

// checkBounds panics where the assembly would run past a slice.
func (s *Subweights) checkBounds(end int) {
	_, _, _ = s.Value[end-1], s.Gradient[end-1], s.Mean[s.lastRow()+end-1]
	_ = s.Components[0]
}

func (s *Subweights) lastRow() int { return (len(s.Components) - 1) * s.Stride }

func (c Component) decay(mean float32) float32 {
	return Flush(mean - float32(c.Leak*mean))
}
