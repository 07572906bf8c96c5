package kernel

import "math"

const (
	// updateWidth is the elements in one turn of the SGD, AdamW and ALiSE assembly.
	updateWidth = 8
	aliseLanes  = 4
	// wideFrom is the length from which AVX-512 repays leaving more elements to the Go loop.
	wideFrom = 256
)

// AdamStep holds the coefficients of one update. Both moments are stored free of start-up bias, so
// the bias correction is in their gains.
type AdamStep struct {
	// Gain1 and Gain2 are the shares of the way that m moves to g, and v to g².
	Gain1, Gain2 float32
	Rate         float32
	Epsilon      float32
	// Shrink multiplies the weights first. It is 1 without weight decay.
	Shrink float32
	// ALiSE also updates psi, the sensitivity of v to its decay, to PsiKeep·psi + PsiGain·(g² - v).
	PsiKeep, PsiGain float32
}

// NewAdamStep returns a step whose gains are still to be set.
func NewAdamStep(rate, epsilon, weightDecay float64) AdamStep {
	return AdamStep{Rate: float32(rate), Epsilon: float32(epsilon), Shrink: float32(1 - float64(rate*weightDecay))}
}

// NextGain adds one observation to a moving average's discounted count, and returns the gain that
// keeps the average free of start-up bias. At a constant decay it is (1 - decay) / (1 - decay^t).
func NextGain(count *float64, decay float64) float64 {
	*count = float64(decay**count) + 1
	return 1 / *count
}

// AdamW updates the weights w and the moments m and v from the gradient g, on one goroutine.
func AdamW(w, g, m, v []float32, s *AdamStep) {
	g, m, v = g[:len(w)], m[:len(w)], v[:len(w)]
	n := assemblyPart(len(w), updateWidth)
	if n > 0 {
		adamWAssembly(&w[0], &g[0], &m[0], &v[0], n, s)
	}
	for i := n; i < len(w); i++ {
		gradient := FlushGradient(g[i])
		v[i] = approach(v[i], float32(gradient*gradient)-v[i], s.Gain2)
		m[i] = approach(m[i], gradient-m[i], s.Gain1)
		w[i] = Flush(s.move(w[i], m[i], v[i]))
	}
}

// ALiSE is [AdamW] that also updates psi. With e = g² - v, and v and psi from before the update, it
// returns the sums of psi·e, psi² and e². They scale as g⁴, so the products are taken in float64.
func ALiSE(w, g, m, v, psi []float32, s *AdamStep) Sums {
	g, m, v, psi = g[:len(w)], m[:len(w)], v[:len(w)], psi[:len(w)]
	var lanes [3][aliseLanes]float64
	n := assemblyPart(len(w), updateWidth)
	if useWideAssembly && n >= wideFrom {
		n = assemblyPart(n, 2*updateWidth)
		aliseWideAssembly(&w[0], &g[0], &m[0], &v[0], &psi[0], n, s, &lanes)
	} else if n > 0 {
		aliseAssembly(&w[0], &g[0], &m[0], &v[0], &psi[0], n, s, &lanes)
	}
	for i := n; i < len(w); i++ {
		gradient := FlushGradient(g[i])
		e := float32(gradient*gradient) - v[i]
		lane := uint(i) % aliseLanes
		lanes[0][lane] += float64(psi[i]) * float64(e)
		lanes[1][lane] += float64(psi[i]) * float64(psi[i])
		lanes[2][lane] += float64(e) * float64(e)
		psi[i] = Flush(float32(s.PsiKeep*psi[i]) + float32(s.PsiGain*e))
		v[i] = approach(v[i], e, s.Gain2)
		m[i] = approach(m[i], gradient-m[i], s.Gain1)
		w[i] = Flush(s.move(w[i], m[i], v[i]))
	}
	return Sums{total(lanes[0][:]), total(lanes[1][:]), total(lanes[2][:])}
}

// approach moves x by a share of the gap, because float32 holds a decay near 1 poorly.
func approach(x, gap, gain float32) float32 { return Flush(x + float32(gain*gap)) }

func (s *AdamStep) move(w, m, v float32) float32 {
	direction := m / (float32(math.Sqrt(float64(v))) + s.Epsilon)
	return float32(s.Shrink*w) - float32(s.Rate*direction)
}
