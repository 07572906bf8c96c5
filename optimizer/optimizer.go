package optimizer

import "github.com/onnxtrain/onnxtrain/internal/kernel/contract"

var (
	// ErrNotFinite reports a loss or gradient that is NaN, infinite, or too large to square in
	// float32. The step was refused and no state changed.
	ErrNotFinite = contract.ErrNotFinite
	// ErrStateMismatch reports a saved State of another method, other options or other parameters.
	ErrStateMismatch = contract.ErrStateMismatch
)

// Parameter is one weight tensor. The optimizer keeps the slices: it reads Gradient and changes
// Value in place.
type Parameter struct {
	// Name is unique among an optimizer's parameters. It labels the saved state.
	Name  string
	Shape []int
	// FanIn is the number of inputs per output unit of the layer. Only the Kalman filters use it.
	FanIn float64
	Value []float32
	// Gradient is the gradient of [Step.Loss], which is a mean.
	Gradient []float32
	// Rows, if not nil, marks an embedding table for a [Skipper]. It returns the indices into axis 0,
	// each once, outside which the present Gradient is zero.
	Rows func() []int64
}

// Method is an optimizer's settings, from which its running state is built.
type Method interface {
	// New checks the settings and returns an optimizer that starts from the parameters' values.
	New(parameters []Parameter) (Optimizer, error)
}

// Optimizer updates weights from their gradients. It need not be safe for concurrent use.
//
// This interface will never gain a method. What a step knows travels in [Step], and further
// abilities are interfaces of their own: [Clock], [Demander], [Grower], [Reporter] and [Skipper].
type Optimizer interface {
	// Update takes one step. If it returns an error, nothing has changed.
	Update(step Step) error
	// Save returns the running state, without the parameters' values. It may share memory with
	// the optimizer, so it is good only until the next call.
	Save() State
	// Load copies a saved state in. If it returns an error, nothing has changed. The caller
	// restores the parameters' values afterwards.
	Load(state State) error
}

// State is everything an optimizer needs to continue bit for bit.
type State struct {
	// Method names the algorithm, so that one optimizer never loads another's state.
	Method  string
	Float32 map[string][]float32
	Float64 map[string][]float64
}

// Clock is an [Optimizer] whose weights change as time passes.
type Clock interface {
	// Advance lets time pass and rewrites the parameters' values. Two advances equal one of the
	// summed length. A negative or non-finite time is an error and changes nothing.
	Advance(elapsed float64) error
}

// Demander is an [Optimizer] that needs more from each step than a loss and a gradient.
type Demander interface {
	Demands() Demands
}

// Demands names the optional fields of [Step] that the caller must fill.
type Demands struct {
	SecondGradient bool
	// Fisher asks for Step.Fisher, and says how to estimate it.
	Fisher       FisherEstimate
	FisherFactor bool
}

// FisherEstimate is a way to get the diagonal of the Fisher information.
type FisherEstimate int

const (
	// FisherNone leaves Step.Fisher empty.
	FisherNone FisherEstimate = iota
	// FisherSampled is unbiased and costs one more backward pass.
	FisherSampled
	// FisherExact costs one backward pass for each output of each example.
	FisherExact
)

// Reporter is an [Optimizer] that can show what it has learned about the problem.
type Reporter interface {
	// Report returns named figures, such as "beta2/fc1.weight". It may read all of the state.
	Report() map[string]float64
}

// Uncertain is an [Optimizer] that knows how sure it is of the weights.
type Uncertain interface {
	// Variance returns that of the weights' product with the gradient that the parameters hold, as a
	// multiple of a squared error's noise variance. It changes nothing.
	Variance() float64
}

// Estimator tracks a statistic, such as a layer's mean activation, from noisy observations. It need
// not be safe for concurrent use.
type Estimator interface {
	// Observe absorbs one observation. If it returns an error, nothing has changed.
	Observe(y []float32) error
	// Estimate returns the current estimate. The caller must not change it, and it is good only
	// until the next Observe or Load.
	Estimate() []float32
	// Save and Load work as they do for an [Optimizer]. The state includes the estimate.
	Save() State
	Load(state State) error
}
