package kernel

// KalmanRule is a way to update the variances.
type KalmanRule int

// These are the rules of the same names in package vekf.
const (
	KalmanMarginal KalmanRule = iota
	KalmanPrecision
	// KalmanUndamped serves only for comparison, and has no assembly.
	KalmanUndamped
)

// Kalman is one tensor of the variational EKF. A step takes two passes, because the damping depends
// on every tensor.
type Kalman struct {
	Subweights
	// Variance is laid out like Mean, except that its last row holds the sum of all the variances.
	// The first pass needs only that sum, so it reads one row and not all of them. The last
	// component's own variance is what the others leave. That costs it a little precision, so it
	// should be the fastest component, which forgets an error soonest.
	Variance []float32
	// Fisher is the Fisher diagonal. If it is nil, the square of the scaled gradient stands in.
	Fisher []float32
	KalmanStep
}

// KalmanStep holds the coefficients that all tensors share in one update. The NEON code relies on
// their order.
type KalmanStep struct {
	Rule KalmanRule
	// GradientScale turns the gradient into a sum over the batch.
	GradientScale float32
	FisherScale   float32
	Kappa         float32
	// Damping multiplies the means' step.
	Damping float32
}

// Measure is the first pass. It returns the sums of V·g² and of g², where V is a weight's whole
// variance and g its gradient before scaling.
func (k *Kalman) Measure(start, end int) (weighted, squares float64) {
	gradients := k.Gradient[start:end]
	variances := k.Variance[k.lastRow():][start:end]
	var lanes [2][subweightWidth]float64
	n := assemblyPart(end-start, subweightWidth)
	if n > 0 {
		measureAssembly(&gradients[0], &variances[0], n, &lanes)
	}
	for j := n; j < len(gradients); j++ {
		square := float64(gradients[j]) * float64(gradients[j])
		lanes[0][j%subweightWidth] += float64(square * float64(variances[j]))
		lanes[1][j%subweightWidth] += square
	}
	return total(lanes[0][:]), total(lanes[1][:])
}

// Update is the second pass. It observes the gradient, lets time pass and rebuilds the weights,
// touching each number once. To each component's entry of slopes it adds the product of the damped
// gradient with the means from before the update.
func (k *Kalman) Update(start, end int, slopes []Lanes) {
	slopes = slopes[:len(k.Components)]
	n := assemblyPart(end-start, subweightWidth)
	if k.Rule == KalmanUndamped {
		n = 0
	}
	if n > 0 {
		k.checkBounds(end)
		_ = k.Variance[k.lastRow()+end-1]
		if k.Fisher != nil {
			_ = k.Fisher[end-1]
		}
		kalmanAssembly(k, start, start+n, &slopes[0])
	}
	for j := start + n; j < end; j++ {
		k.updateWeight(j, slopes, uint(j-start)%laneCount)
	}
}

func (k *Kalman) updateWeight(j int, slopes []Lanes, lane uint) {
	gradient := FlushGradient(k.Gradient[j] * k.GradientScale)
	fisher := gradient * gradient
	if k.Fisher != nil {
		fisher = k.Fisher[j]
	}
	fisher *= k.FisherScale
	step := gradient * k.Damping

	// No variance keeps less than the floor in exact arithmetic, so rounding may not take more.
	whole := &k.Variance[k.lastRow()+j]
	floor := 1 / (1 + max(k.Kappa, float32(*whole*fisher)))
	shrink := fisher * floor

	var value, before, after float32
	for i, c := range k.Components {
		at := i*k.Stride + j
		variance := k.Variance[at]
		if i == len(k.Components)-1 {
			variance -= before
		}
		before += variance

		gain := variance
		if k.Rule == KalmanMarginal {
			variance = float32(variance * max(1-float32(variance*shrink), floor))
		} else {
			variance /= 1 + float32(variance*fisher)
		}
		if k.Rule == KalmanUndamped {
			gain = variance
		}
		slopes[i][lane] += float32(step * k.Mean[at])
		k.Mean[at] = c.decay(k.Mean[at] - float32(gain*step))
		variance = float32(c.Gain * variance)
		k.Variance[at] = variance + float32(c.Relax*(c.Prior-variance))
		value += k.Mean[at]
		after += k.Variance[at]
	}
	k.Value[j], *whole = value, after
}
