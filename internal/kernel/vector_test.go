package kernel

import (
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
)

const parallelLength = 4*elementsPerWorker + 5

func newArena() *arena { return &arena{random: rand.New(rand.NewPCG(1, 2))} }

func TestVectorAssemblyMatchesItsTwin(t *testing.T) {
	compareTwins(t, func(a *arena, n int) Sums {
		x, y := a.vector(n, 1e20), a.vector(n, 1e19)
		Scale(x, 0.3)
		AddScaled(y, x, -0.7)
		return Sums{SumSquares(x), SumSquares(y), Dot(a.vector(n, 1e3), a.vector(n, 1e3))}
	})
}

func TestVectorOperationsMatchPlainLoops(t *testing.T) {
	for _, n := range append(testLengths, parallelLength) {
		a := newArena()
		x, y := a.vector(n, 1), a.vector(n, 1)
		want, wantSum := slices.Clone(y), 0.0
		for i := range want {
			want[i] += float32(2 * float32(0.3*x[i]))
			wantSum += float64(want[i]) * float64(want[i])
		}
		Scale(x, 0.3)
		AddScaled(y, x, 2)
		if !slices.Equal(y, want) {
			t.Errorf("length %d: Scale and AddScaled differ from a plain loop", n)
		}
		if got := SumSquares(y); math.Abs(got-wantSum) > 1e-12*wantSum {
			t.Errorf("length %d: SumSquares = %v, want %v", n, got, wantSum)
		}
		var product float64
		for i := range x {
			product += float64(x[i]) * float64(y[i])
		}
		if got := Dot(x, y); math.Abs(got-product) > 1e-4*math.Sqrt(wantSum*SumSquares(x)) {
			t.Errorf("length %d: Dot = %v, want %v", n, got, product)
		}
	}
}

func TestSplitterIgnoresTheNumberOfThreads(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	a := newArena()
	tensors := [][]float32{a.vector(3, 1), nil, a.vector(parallelLength, 1), a.vector(BlockSize, 1)}
	splitter := NewSplitter(3, 0, parallelLength, BlockSize)
	for _, threads := range []int{1, 2, 5} {
		runtime.GOMAXPROCS(threads)
		sums := splitter.Run(func(tensor, start, end int) Sums {
			return Sums{SumSquares(tensors[tensor][start:end]), float64(end - start)}
		})
		runtime.GOMAXPROCS(1)
		for i, x := range tensors {
			if want := (Sums{SumSquares(x), float64(len(x))}); sums[i] != want {
				t.Errorf("%d threads, tensor %d: sums are %v, want %v", threads, i, sums[i], want)
			}
		}
	}
}
