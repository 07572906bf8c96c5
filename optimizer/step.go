package optimizer

// Step is what one update knows besides the gradient. The zero value suits SGD, AdamW and
// ALiSE-Adam. The Kalman filters also need Loss and Terms.
type Step struct {
	// Loss is the mean loss, less any floor that no model can beat, such as a soft label's entropy.
	Loss float64
	// Terms is how many terms Loss is the mean of: examples, tokens or output elements.
	Terms float64
	// SquaredError marks Loss as a mean of squared residuals. Otherwise it is read as a negative
	// log-likelihood.
	SquaredError bool
	// Elapsed is the time that passes after this update and before the next prediction, usually
	// the number of examples in the batch. See [Clock].
	Elapsed float64
	// LabelAge is how many batches of this size have been learned since this one was answered. The loss of the
	// answers as they were served then has about 1+ServedExcess times the present gradient. For one squared
	// error that factor is the served residual over the present one. A filter that adapts tunes itself to that loss.
	LabelAge, ServedExcess float64

	// Schedule scales the learning rate by its value at Number. Nil keeps the rate constant.
	Schedule Schedule
	// Number counts the updates before this one.
	Number int64
	// EpochLength is how many updates pass before the examples come round again, and 0 on a stream.
	// EpochStep counts the updates of this epoch before this one.
	EpochLength, EpochStep int64

	// GradientNorm is the Euclidean norm of the whole gradient, if the caller has it. At 0 the
	// optimizer reads the gradient once more, to see that it is finite.
	GradientNorm float64

	// The remaining fields answer a [Demander].

	// SecondGradient holds each parameter's gradient on another batch, at the same weights.
	SecondGradient [][]float32
	// Fisher holds each parameter's Fisher diagonal, summed over the batch. Under SquaredError it
	// is for a noise variance of 1.
	Fisher [][]float32
	// FisherFactor holds the rows of a matrix G, where GᵀG is the batch's Fisher matrix in the same
	// units as Fisher. A row spans all parameters, in order.
	FisherFactor [][]float32
}

// Schedule gives the factor on the learning rate after the given number of updates.
type Schedule func(step int64) float64

// RateFactor returns the schedule's factor for this step.
func (s Step) RateFactor() float64 {
	if s.Schedule == nil {
		return 1
	}
	return s.Schedule(s.Number)
}
