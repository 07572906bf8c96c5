package kernel

import "sync"

// vectorWidth is the elements in one turn of this file's assembly, and the lanes of its sum.
const vectorWidth = 16

// SumSquares returns the sum of x[i]², in float64. It is finite exactly when every x[i] is.
func SumSquares(x []float32) float64 {
	if len(x) <= BlockSize {
		return sumSquaresBlock(x)
	}
	return runLarge(operands{op: opSumSquares, x: x})
}

// Scale multiplies x by a.
func Scale(x []float32, a float32) {
	if len(x) <= BlockSize {
		scaleBlock(x, a)
		return
	}
	runLarge(operands{op: opScale, x: x, a: a})
}

// AddScaled adds a·x to dst, which must be at least as long.
func AddScaled(dst, x []float32, a float32) {
	dst = dst[:len(x):len(dst)]
	if len(x) <= BlockSize {
		addScaledBlock(dst, x, a)
		return
	}
	runLarge(operands{op: opAddScaled, dst: dst, x: x, a: a})
}

// Dot returns the sum of x[i]·y[i], in float32 and on one goroutine. y must be at least as long as x.
func Dot(x, y []float32) float64 {
	y = y[:len(x):len(y)]
	var sum float64
	whole := len(x) &^ (vectorWidth - 1)
	if n := assemblyPart(whole, vectorWidth); n > 0 {
		var lanes Lanes
		dotAssembly(&x[0], &y[0], n, &lanes)
		sum = lanes.Total()
	} else if whole > 0 {
		sum = dotLanes(x[:whole], y)
	}
	for i := whole; i < len(x); i++ {
		sum += float64(x[i] * y[i])
	}
	return sum
}

// dotLanes is the twin of dotAssembly, which keeps two sets of lanes and adds them at the end.
func dotLanes(x, y []float32) float64 {
	var lanes [2]Lanes
	for i, value := range x {
		lanes[i/laneCount%2][i%laneCount] += float32(value * y[i])
	}
	for i, lane := range lanes[1] {
		lanes[0][i] += lane
	}
	return lanes[0].Total()
}

func sumSquaresBlock(x []float32) float64 {
	var lanes [vectorWidth]float64
	n := assemblyPart(len(x), vectorWidth)
	if n > 0 {
		sumSquaresAssembly(&x[0], n, &lanes)
	}
	// The square of a float32 is exact in float64, so a fused multiply-add gives the same bits.
	for i, value := range x[n:] {
		lanes[i%vectorWidth] += float64(value) * float64(value)
	}
	return total(lanes[:])
}

func scaleBlock(x []float32, a float32) {
	n := assemblyPart(len(x), vectorWidth)
	if n > 0 {
		scaleAssembly(&x[0], n, a)
	}
	for i := n; i < len(x); i++ {
		x[i] *= a
	}
}

func addScaledBlock(dst, x []float32, a float32) {
	n := assemblyPart(len(x), vectorWidth)
	if n > 0 {
		addScaledAssembly(&dst[0], &x[0], n, a)
	}
	for i := n; i < len(x); i++ {
		dst[i] += float32(a * x[i])
	}
}

func total(lanes []float64) (sum float64) {
	for _, lane := range lanes {
		sum += lane
	}
	return sum
}

type vectorOp int

const (
	opSumSquares vectorOp = iota
	opScale
	opAddScaled
)

type operands struct {
	op     vectorOp
	dst, x []float32
	a      float32
}

func (o *operands) run(_, start, end int) (sums Sums) {
	switch x := o.x[start:end]; o.op {
	case opSumSquares:
		sums[0] = sumSquaresBlock(x)
	case opScale:
		scaleBlock(x, o.a)
	case opAddScaled:
		addScaledBlock(o.dst[start:end], x, o.a)
	}
	return sums
}

// largeJob is pooled so that an operation on many blocks allocates nothing.
type largeJob struct {
	operands
	splitter *Splitter
	pass     Pass
}

var largeJobs = sync.Pool{New: func() any {
	job := &largeJob{splitter: NewSplitter()}
	job.pass = job.run
	return job
}}

func runLarge(o operands) float64 {
	job := largeJobs.Get().(*largeJob)
	job.operands = o
	job.splitter.Cut(len(o.x))
	sum := job.splitter.Run(job.pass)[0][0]
	job.operands = operands{}
	largeJobs.Put(job)
	return sum
}
