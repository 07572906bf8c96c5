package kernel

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

// randomKalman returns a tensor with values of every size, those that get flushed included.
func randomKalman(seed uint64, size, components int) *Kalman {
	random := rand.New(rand.NewPCG(seed, 1))
	draw := func(n int, signed bool) []float32 {
		x := make([]float32, n+1)[1:] // off any vector's alignment
		for i := range x {
			x[i] = float32(random.NormFloat64() * []float64{1, 1, 1, 0, 1e-3, 2e-17, 3e-33, 1e6}[random.IntN(8)])
			if !signed {
				x[i] = max(x[i], -x[i])
			}
		}
		return x
	}
	stride := RowStride(size)
	k := &Kalman{
		Subweights: Subweights{
			Value: draw(size, true), Gradient: draw(size, true), Mean: draw(components*stride, true), Stride: stride,
		},
		Variance:   draw(components*stride, false),
		KalmanStep: KalmanStep{GradientScale: 3, FisherScale: 0.7, Kappa: 0.4, Damping: 0.6},
	}
	for range components {
		k.Components = append(k.Components, Component{random.Float32(), random.Float32(), random.Float32(), random.Float32()})
	}
	for j := range size {
		var whole float32
		for i := range components {
			whole += k.Variance[i*stride+j]
		}
		k.Variance[k.lastRow()+j] = whole
	}
	if seed%2 == 1 {
		k.Fisher = draw(size, false)
	}
	return k
}

// slopesOf runs a pass and returns its slopes as text.
func slopesOf(pass func(int, int, []Lanes), k *Kalman, start, end int) string {
	slopes := make([]Lanes, len(k.Components))
	pass(start, end, slopes)
	return fmt.Sprint(slopes)
}

func kalmanBits(k *Kalman) (bits []uint32) {
	for _, x := range slices.Concat(k.Value, k.Gradient, k.Mean, k.Variance) {
		bits = append(bits, math.Float32bits(x))
	}
	return bits
}

// The range leaves weights out at both ends, so a stray write shows as a difference.
func TestKalmanAssemblyMatchesGo(t *testing.T) {
	if !useAssembly {
		t.Skip("this build or processor has no assembly")
	}
	defer func() { useAssembly = true }()
	operations := map[string]func(k *Kalman, start, end int) string{
		"measure":  func(k *Kalman, start, end int) string { return fmt.Sprint(k.Measure(start, end)) },
		"descend":  func(k *Kalman, start, end int) string { return slopesOf(k.Descend, k, start, end) },
		"marginal": func(k *Kalman, start, end int) string { return slopesOf(k.Update, k, start, end) },
		"precision": func(k *Kalman, start, end int) string {
			k.Rule = KalmanPrecision
			return slopesOf(k.Update, k, start, end)
		},
	}
	for name, operation := range operations {
		for _, size := range []int{5, 12, 13, 20, 67, 1100} {
			for seed := range uint64(6) {
				components := []int{1, 2, 6}[seed/2]
				fast, twin := randomKalman(seed, size, components), randomKalman(seed, size, components)
				useAssembly = true
				got := operation(fast, 1, size-3)
				useAssembly = false
				want := operation(twin, 1, size-3)
				if got != want || !slices.Equal(kalmanBits(fast), kalmanBits(twin)) {
					t.Errorf("%s differs at size %d, seed %d: %s, want %s", name, size, seed, got, want)
				}
			}
		}
	}
}

func TestKalmanVariancesStayInRange(t *testing.T) {
	for seed := range uint64(20) {
		k := randomKalman(seed, 61, 1+int(seed%3))
		for i := range k.Components {
			k.Components[i].Relax, k.Components[i].Gain = 0, 1
		}
		before := slices.Clone(k.Variance)
		slopesOf(k.Update, k, 0, 61)
		for at, variance := range k.Variance {
			// The last row is a sum, which may round up once for each term.
			if !(variance >= 0 && variance <= before[at]*(1+3e-7)) {
				t.Fatalf("seed %d: a variance went from %v to %v", seed, before[at], variance)
			}
		}
	}
}
