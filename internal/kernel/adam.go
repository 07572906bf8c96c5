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
	// Lead is a further share of the way from m to g, which the step takes but m does not keep. It is 0 in Adam.
	Lead    float32
	Rate    float32
	Epsilon float32
	// Shrink multiplies the weights first. It is 1 without weight decay.
	Shrink float32
	// ALiSE also updates psi, the sensitivity of v to its decay, to PsiKeep·psi + PsiGain·(g² - v).
	PsiKeep, PsiGain float32
	// TraceKeep is the part of a trace that [TracedALiSE] keeps, before it adds the step's descent.
	TraceKeep float32
}

// NewAdamStep returns a step whose gains are still to be set.
func NewAdamStep(rate, epsilon, weightDecay float64) AdamStep {
	s := AdamStep{Epsilon: float32(epsilon)}
	s.SetRate(rate, weightDecay)
	return s
}

// SetRate sets Rate and Shrink.
func (s *AdamStep) SetRate(rate, weightDecay float64) {
	s.Rate, s.Shrink = float32(rate), float32(1-float64(rate*weightDecay))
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
		gap := gradient - m[i]
		m[i] = approach(m[i], gap, s.Gain1)
		w[i] = s.move(w[i], s.descent(m[i], gap, v[i]))
	}
}

// ALiSE is [AdamW] that also updates psi. With e = g² - v, and v and psi from before the update, it
// returns the sums of psi·e, psi² and e². They scale as g⁴, so the products are taken in float64.
func ALiSE(w, g, m, v, psi []float32, s *AdamStep) Sums {
	return TracedALiSE(w, g, m, v, psi, nil, nil, s)
}

// TracedALiSE is [ALiSE] that also keeps a trace of the weights' descent, unless trace is nil. With the
// trace from before the update, it returns three more sums: of target·trace, target² and trace².
func TracedALiSE(w, g, m, v, psi, trace, target []float32, s *AdamStep) Sums {
	g, m, v, psi = g[:len(w)], m[:len(w)], v[:len(w)], psi[:len(w)]
	var lanes aliseSums
	var firstTrace, firstTarget *float32
	if len(trace) > 0 {
		trace, target = trace[:len(w)], target[:len(w)]
		firstTrace, firstTarget = &trace[0], &target[0]
	}
	n := assemblyPart(len(w), updateWidth)
	if useWideAssembly && n >= wideFrom {
		n = assemblyPart(n, 2*updateWidth)
		aliseWideAssembly(&w[0], &g[0], &m[0], &v[0], &psi[0], firstTrace, firstTarget, n, s, &lanes)
	} else if n > 0 {
		aliseAssembly(&w[0], &g[0], &m[0], &v[0], &psi[0], firstTrace, firstTarget, n, s, &lanes)
	}
	for i := n; i < len(w); i++ {
		gradient := FlushGradient(g[i])
		e := float32(gradient*gradient) - v[i]
		lane := uint(i) % aliseLanes
		lanes.decay[0][lane] += float64(psi[i]) * float64(e)
		lanes.decay[1][lane] += float64(psi[i]) * float64(psi[i])
		lanes.decay[2][lane] += float64(e) * float64(e)
		psi[i] = Flush(float32(s.PsiKeep*psi[i]) + float32(s.PsiGain*e))
		v[i] = approach(v[i], e, s.Gain2)
		gap := gradient - m[i]
		m[i] = approach(m[i], gap, s.Gain1)
		descent := s.descent(m[i], gap, v[i])
		w[i] = s.move(w[i], descent)
		if firstTrace != nil {
			y, z, lane := FlushGradient(target[i]), trace[i], uint(i)%laneCount
			lanes.rate[0][lane] += float32(y * z)
			lanes.rate[1][lane] += float32(y * y)
			lanes.rate[2][lane] += float32(z * z)
			trace[i] = FlushGradient(float32(s.TraceKeep*z) + descent)
		}
	}
	sums := Sums{total(lanes.decay[0][:]), total(lanes.decay[1][:]), total(lanes.decay[2][:])}
	if firstTrace != nil {
		sums[3], sums[4], sums[5] = lanes.rate[0].Total(), lanes.rate[1].Total(), lanes.rate[2].Total()
	}
	return sums
}

// aliseSums holds the evidence about the decay and about the rate, in lanes.
type aliseSums struct {
	decay [3][aliseLanes]float64
	rate  [3]Lanes
}

// approach moves x by a share of the gap, because float32 holds a decay near 1 poorly.
func approach(x, gap, gain float32) float32 { return Flush(x + float32(gain*gap)) }

func (s *AdamStep) descent(m, gap, v float32) float32 {
	return float32(s.Rate * ((m + float32(s.Lead*gap)) / (float32(math.Sqrt(float64(v))) + s.Epsilon)))
}

func (s *AdamStep) move(w, descent float32) float32 { return Flush(float32(s.Shrink*w) - descent) }
