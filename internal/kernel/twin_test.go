package kernel

import (
	"math"
	"math/rand/v2"
	"testing"
)

const (
	guardValue  = -12345.5
	guardLength = 32
)

// testLengths end inside, on and just past a vector and a block.
var testLengths = []int{0, 1, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 100, 1001, BlockSize, BlockSize + 21}

// arena hands out misaligned slices of random values between guards.
type arena struct {
	random  *rand.Rand
	offset  int
	buffers [][]float32
}

// vector returns n normal values of the given scale.
func (a *arena) vector(n int, scale float64) []float32 {
	start := guardLength + (a.offset+len(a.buffers))%8
	buffer := make([]float32, start+n+guardLength)
	for i := range buffer {
		buffer[i] = guardValue
	}
	a.buffers = append(a.buffers, buffer)
	x := buffer[start : start+n : start+n]
	for i := range x {
		x[i] = float32(scale * a.random.NormFloat64())
	}
	return x
}

// positive is like vector, without negative values.
func (a *arena) positive(n int, scale float64) []float32 {
	x := a.vector(n, scale)
	for i := range x {
		x[i] = max(x[i], -x[i])
	}
	return x
}

// compareTwins runs loop with and without assembly, at many lengths and alignments. The sums, the
// arena's vectors and the guards around them must end with the same bits.
func compareTwins(t *testing.T, loop func(a *arena, n int) Sums) {
	t.Helper()
	if !useAssembly {
		t.Skip("this build or processor has no assembly to compare")
	}
	defer func() { useAssembly = true }()
	run := func(assembly bool, n, offset int) (*arena, Sums) {
		useAssembly = assembly
		a := &arena{random: rand.New(rand.NewPCG(uint64(n), uint64(offset))), offset: offset}
		return a, loop(a, n)
	}
	for _, n := range testLengths {
		for _, offset := range []int{0, 1, 5} {
			got, gotSums := run(true, n, offset)
			want, wantSums := run(false, n, offset)
			if gotSums != wantSums {
				t.Fatalf("length %d: the assembly's sums are %v, the twin's %v", n, gotSums, wantSums)
			}
			for j, buffer := range got.buffers {
				for i, value := range buffer {
					if twin := want.buffers[j][i]; math.Float32bits(value) != math.Float32bits(twin) {
						t.Fatalf("length %d, buffer %d[%d]: the assembly left %v, the twin %v", n, j, i, value, twin)
					}
				}
			}
		}
	}
}
