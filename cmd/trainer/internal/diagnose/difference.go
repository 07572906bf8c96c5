package diagnose

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Tolerance is how far a finite difference may lie from the gradient, as a share of the gradient's norm.
const Tolerance = 0.01

// steps lists the sizes of a difference, relative to the weights. A small one drowns in float32's
// rounding and a large one crosses kinks, so the smallest that rounding allows is tried first.
var steps = []float64{1e-6, 3e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, largeStep, 0.3, 1}

// largeStep is the largest step at which a gradient of zero must still show no change.
const largeStep = 0.1

// Outcome is what finite differences say of a gradient. A worse one is greater.
type Outcome int

const (
	// Agrees means that a difference matched the gradient within [Tolerance].
	Agrees Outcome = iota
	// TooSmall means that both are zero as far as float32 can tell.
	TooSmall
	// Unclear means that the differences do not agree among themselves.
	Unclear
	// Wrong means that differences of two sizes agree with each other, and not with the gradient.
	Wrong
)

func (o Outcome) String() string {
	return []string{"ok", "too small to measure", "unclear", "WRONG"}[o]
}

// MarshalText gives the outcome in words.
func (o Outcome) MarshalText() ([]byte, error) {
	return []byte([]string{"ok", "too_small", "unclear", "wrong"}[o]), nil
}

// direction is a change to some of the weights.
type direction map[string][]float32

// prober measures an objective around one point.
type prober struct {
	*objective
	random            *rand.Rand
	point, gradients  map[string]*tensor.Tensor
	centre, roundings float64
	runTime           time.Duration
}

// newProber moves the weights a little first. Fresh ones sit exactly on kinks and ties, where a
// gradient is a matter of convention, and a layer of zeros hides all that comes before it.
func newProber(ctx context.Context, o *objective, start map[string]*tensor.Tensor, names []string, random *rand.Rand) (*prober, error) {
	p := &prober{objective: o, random: random, point: map[string]*tensor.Tensor{}}
	for _, name := range names {
		p.point[name] = start[name].Clone()
		values, size := p.point[name].Float32s(), magnitude(p.point[name])
		for i := range values {
			values[i] += float32(0.01 * size * random.NormFloat64())
		}
	}
	if err := o.trainer.SetWeights(p.point); err != nil {
		return nil, err
	}
	var err error
	if p.gradients, err = o.gradient(ctx); err != nil {
		return nil, err
	}
	began := time.Now()
	if p.centre, err = o.value(ctx); err != nil {
		return nil, err
	}
	p.runTime = time.Since(began)
	return p, p.measureRounding(ctx, names)
}

// magnitude is a weight's root mean square, or a usual one if it is all zeros.
func magnitude(weight *tensor.Tensor) float64 {
	if size := norm(weight.Float32s()) / math.Sqrt(float64(weight.Len())); size > 0 {
		return size
	}
	return 1
}

func norm(values []float32) float64 {
	sum := 0.0
	for _, v := range values {
		sum += float64(v) * float64(v)
	}
	return math.Sqrt(sum)
}

// measureRounding takes second differences over steps so small that only rounding is left in them.
func (p *prober) measureRounding(ctx context.Context, names []string) error {
	const trials, tinyStep, epsilon = 2, 3e-7, 1.2e-7
	p.roundings = epsilon * p.size
	for range trials {
		ahead, behind, err := p.around(ctx, p.scattered(names), tinyStep)
		if err != nil {
			return err
		}
		p.roundings = max(p.roundings, math.Abs(ahead+behind-2*p.centre))
	}
	return nil
}

// scattered moves every element by the weight's magnitude, up or down at random. It finds elements
// that the gradient has left out.
func (p *prober) scattered(names []string) direction {
	d := direction{}
	for _, name := range names {
		size := float32(magnitude(p.point[name]))
		d[name] = make([]float32, p.point[name].Len())
		for i := range d[name] {
			d[name][i] = size * float32(2*p.random.IntN(2)-1)
		}
	}
	return d
}

// uphill follows each weight's gradient, as far as scattered would move one element. It finds a
// wrong factor.
func (p *prober) uphill(names []string) direction {
	d := direction{}
	for _, name := range names {
		d[name] = slices.Clone(p.gradients[name].Float32s())
		if length := norm(d[name]); length > 0 {
			factor := magnitude(p.point[name]) / length
			for i, v := range d[name] {
				d[name][i] = float32(factor * float64(v))
			}
		}
	}
	return d
}

// around returns the objective one step ahead and one behind.
func (p *prober) around(ctx context.Context, d direction, step float64) (ahead, behind float64, err error) {
	moved, home := map[string]*tensor.Tensor{}, map[string]*tensor.Tensor{}
	for name := range d {
		moved[name], home[name] = p.point[name].Clone(), p.point[name]
	}
	var values [2]float64
	for side, sign := range []float64{1, -1} {
		for name, change := range d {
			target := moved[name].Float32s()
			for i, v := range p.point[name].Float32s() {
				target[i] = float32(float64(v) + sign*step*float64(change[i]))
			}
		}
		if err := p.trainer.SetWeights(moved); err != nil {
			return 0, 0, err
		}
		if values[side], err = p.value(ctx); err != nil {
			return 0, 0, err
		}
	}
	return values[0], values[1], p.trainer.SetWeights(home)
}

// compare checks some weights together, and returns the worst outcome and error of two directions.
func (p *prober) compare(ctx context.Context, names []string) (Outcome, float64, error) {
	worst, largest := Agrees, 0.0
	for _, d := range []direction{p.scattered(names), p.uphill(names)} {
		outcome, miss, err := p.along(ctx, d)
		if err != nil {
			return 0, 0, err
		}
		worst, largest = max(worst, outcome), max(largest, miss)
	}
	return worst, largest, nil
}

// slope returns what the gradient says of a direction, and the slope that is usual for one of its size.
func (p *prober) slope(d direction) (slope, usual float64) {
	for name, change := range d {
		gradient := p.gradients[name].Float32s()
		for i, g := range gradient {
			slope += float64(g) * float64(change[i])
		}
		usual = math.Hypot(usual, norm(gradient)*magnitude(p.point[name]))
	}
	return slope, max(usual, math.Abs(slope))
}

// along returns the outcome in one direction, and the error as a share of the slope's usual size.
func (p *prober) along(ctx context.Context, d direction) (Outcome, float64, error) {
	want, usual := p.slope(d)
	resolved := func(step float64) bool { return p.roundings/step <= Tolerance*usual }
	outcome, least, previous := Unclear, 1.0, math.NaN()
	for _, step := range steps {
		if !resolved(step) && (step < largeStep/4 || step > largeStep) {
			continue
		}
		ahead, behind, err := p.around(ctx, d, step)
		if err != nil {
			return 0, 0, err
		}
		got, rounding := (ahead-behind)/(2*step), 4*p.roundings/step
		miss, bend := math.Abs(got-want), math.Abs(ahead+behind-2*p.centre)/step
		switch {
		case resolved(step) && miss <= Tolerance*usual:
			return Agrees, miss / usual, nil
		case step == largeStep && !resolved(step) && miss <= rounding:
			outcome = TooSmall
		case step <= largeStep && miss > max(2*Tolerance*usual, rounding, 8*math.Abs(got-previous), 2*bend):
			return Wrong, miss / max(usual, math.Abs(got)), nil // the line is straight here, and has another slope
		}
		if previous = got; miss/usual < least {
			least = miss / usual
		}
	}
	return outcome, least, nil
}
