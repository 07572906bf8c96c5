package kernel

import (
	"fmt"
	"slices"
	"testing"
)

var (
	testAdamStep = AdamStep{Gain1: 0.11, Gain2: 0.003, Lead: 0.3, Rate: 0.01, Epsilon: 1e-8, Shrink: 0.999, PsiKeep: 0.97, PsiGain: 0.004, TraceKeep: 0.9}
	testSGDStep  = SGDStep{Momentum: 0.9, WeightDecay: 0.01, GradientRate: 0.1, VelocityRate: 0.09}
)

// The small scales straddle the two limits below which values are flushed.
func TestUpdateAssemblyMatchesItsTwin(t *testing.T) {
	for _, scale := range []float64{1, 1e17, tinyGradient, tinyState} {
		t.Run(fmt.Sprint("SGD/", scale), func(t *testing.T) {
			compareTwins(t, func(a *arena, n int) Sums {
				SGD(a.vector(n, scale), a.vector(n, scale), a.vector(n, scale), &testSGDStep)
				return Sums{}
			})
		})
		t.Run(fmt.Sprint("AdamW/", scale), func(t *testing.T) {
			compareTwins(t, func(a *arena, n int) Sums {
				AdamW(a.vector(n, scale), a.vector(n, scale), a.vector(n, scale), a.positive(n, scale*scale), &testAdamStep)
				return Sums{}
			})
		})
		t.Run(fmt.Sprint("TracedALiSE/", scale), func(t *testing.T) {
			compareTwins(t, func(a *arena, n int) Sums {
				w, g, m, trace, target := a.vector(n, scale), a.vector(n, scale), a.vector(n, scale), a.vector(n, scale), a.vector(n, scale)
				return TracedALiSE(w, g, m, a.positive(n, scale*scale), a.vector(n, scale*scale), trace, target, &testAdamStep)
			})
		})
		t.Run(fmt.Sprint("ALiSE/", scale), func(t *testing.T) {
			compareTwins(t, func(a *arena, n int) Sums {
				w, g, m := a.vector(n, scale), a.vector(n, scale), a.vector(n, scale)
				return ALiSE(w, g, m, a.positive(n, scale*scale), a.vector(n, scale*scale), &testAdamStep)
			})
		})
	}
}

func TestDeadUnitsReachZero(t *testing.T) {
	const n = updateWidth + 3
	a := newArena()
	g := make([]float32, n)
	w, m, v, psi := a.vector(n, 1), a.vector(n, 1), a.positive(n, 1), a.vector(n, 1)
	sgdWeights, velocity := a.vector(n, 1), a.vector(n, 1)
	step := testAdamStep
	step.Shrink = 0.99
	for range 30000 {
		ALiSE(w, g, m, v, psi, &step)
		SGD(sgdWeights, g, velocity, &SGDStep{Momentum: 0.9, VelocityRate: 0.1})
	}
	for name, x := range map[string][]float32{"w": w, "m": m, "v": v, "psi": psi, "velocity": velocity} {
		if !slices.Equal(x, g) {
			t.Errorf("%s = %v, want zeros", name, x)
		}
	}
}
