package kernel

// SGDStep holds the coefficients of one update with momentum.
type SGDStep struct {
	Momentum, WeightDecay float32
	// The weights move against the gradient at GradientRate, which only Nesterov's form uses, and
	// against the new velocity at VelocityRate.
	GradientRate, VelocityRate float32
}

// SGD updates the weights w and their velocity from the gradient g, on one goroutine.
func SGD(w, g, velocity []float32, s *SGDStep) {
	g, velocity = g[:len(w)], velocity[:len(w)]
	n := assemblyPart(len(w), updateWidth)
	if n > 0 {
		sgdAssembly(&w[0], &g[0], &velocity[0], n, s)
	}
	for i := n; i < len(w); i++ {
		gradient := Flush(g[i] + float32(s.WeightDecay*w[i]))
		velocity[i] = Flush(float32(s.Momentum*velocity[i]) + gradient)
		w[i] = Flush(w[i] - (float32(s.GradientRate*gradient) + float32(s.VelocityRate*velocity[i])))
	}
}
