package vekf_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// line is a linear model that learns one row at a time from a truth that the test may move.
type line struct {
	*regression
	truth  []float64
	random *rand.Rand
	// drifting is how many of the first weights drift.
	drifting int
}

func newLine(t *testing.T, method optimizer.Method, truth float64) *line {
	const size = 8
	return &line{newRegression(t, method, size), slices.Repeat([]float64{truth}, size), rand.New(rand.NewPCG(2, 3)), size}
}

// draw returns a row, the model's answer to it and the truth's.
func (l *line) draw() (x []float64, answer, truth float64) {
	for j, w := range l.values {
		x = append(x, l.random.NormFloat64())
		answer, truth = answer+x[j]*float64(w), truth+x[j]*l.truth[j]
	}
	return x, answer, truth
}

// regress returns the mean squared error over the later half of so many rows. After each, the truth takes a step of drift.
func (l *line) regress(t *testing.T, rows int, noise, drift float64) (late float64) {
	for row := range rows {
		x, answer, truth := l.draw()
		residual := answer - truth - noise*l.random.NormFloat64()
		copy(l.gradient, scaled(x, 2*residual))
		check(t, l.Update(optimizer.Step{Loss: residual * residual, Terms: 1, SquaredError: true, Elapsed: 1}))
		if row >= rows/2 {
			late += 2 * residual * residual / float64(rows)
		}
		for j := range l.drifting {
			l.truth[j] += drift * l.random.NormFloat64()
		}
	}
	return late
}

// classify learns labels that follow the truth's logit, or with a sign of -1 its opposite.
func (l *line) classify(t *testing.T, rows int, sign float64) {
	for range rows {
		x, answer, truth := l.draw()
		label := 1.0
		if l.random.Float64() > 1/(1+math.Exp(-sign*truth)) {
			label = -1
		}
		copy(l.gradient, scaled(x, -label/(1+math.Exp(label*answer))))
		check(t, l.Update(optimizer.Step{Loss: math.Log1p(math.Exp(-label * answer)), Terms: 1, Elapsed: 1}))
	}
}

// agreement is the share of rows on which the model and the truth pick the same class.
func (l *line) agreement() (share float64) {
	for range 2000 {
		if _, answer, truth := l.draw(); answer*truth > 0 {
			share += 1.0 / 2000
		}
	}
	return share
}

func (l *line) report() map[string]float64 { return l.Optimizer.(optimizer.Reporter).Report() }

func TestVariancesFollowTheData(t *testing.T) {
	for _, name := range []string{"default", "shared"} {
		steady, drifting, fixed := newLine(t, methods[name], 1), newLine(t, methods[name], 1), newLine(t, methods["fixed"], 1)
		// No model can do better than the noise's variance of 1.
		if got, without := steady.regress(t, 6000, 1, 0), fixed.regress(t, 6000, 1, 0); got > 1.05 || without < got+0.1 {
			t.Errorf("%s: on steady data the error is %.3f, and with fixed variances %.3f", name, got, without)
		}
		// The exact Kalman filter for this random walk has an error of 2.2.
		if got, without := drifting.regress(t, 6000, 1, 0.1), fixed.regress(t, 6000, 1, 0.1); got > 3 || without < got {
			t.Errorf("%s: on drifting data the error is %.3f, and with fixed variances %.3f", name, got, without)
		}
		if low, high := steady.report()["variance/64"], drifting.report()["variance/64"]; !(low > 0 && high > 10*low) {
			t.Errorf("%s: the drift variance is %.2g on steady data, and %.2g on drifting data", name, low, high)
		}
	}
}

func TestNoiseIsLearnedAtAnyScale(t *testing.T) {
	for _, scale := range []float64{1e-3, 1, 1e3} {
		l := newLine(t, vekf.Default(), scale)
		got := l.regress(t, 6000, scale/2, 0)
		noise := scale * scale / 4
		if learned := l.report()["noise"]; got > 1.5*noise || learned > 1.5*noise || learned < noise/1.5 {
			t.Errorf("with a noise of %.2g the error is %.2g, and the learned noise %.2g", noise, got, learned)
		}
	}
}

func TestABurstOfWrongLabelsPassesAndALastingChangeIsFollowed(t *testing.T) {
	l, fixed := newLine(t, vekf.Default(), 1.5), newLine(t, vekf.Default().Fixed(), 1.5)
	for _, each := range []*line{l, fixed} {
		each.classify(t, 4000, 1)
		each.classify(t, 20, -1)
	}
	if got, without := l.agreement(), fixed.agreement(); got < 0.95 || without > 0.9 {
		t.Errorf("after 20 wrong labels the model agrees on %.3f, and with fixed variances on %.3f", got, without)
	}
	l.classify(t, 500, -1)
	if got := l.agreement(); got > 0.15 {
		t.Errorf("500 rows after the labels were reversed, the model still gives the old one on %.3f", got)
	}
}

func TestAJumpInTheTargetsDoesNotThrowTheWeights(t *testing.T) {
	l := newLine(t, vekf.Default(), 1)
	l.regress(t, 60, 0.1, 0)
	l.regress(t, 1, 100, 0)
	near(t, "weights", l.values, l.truth, 1)
}

func TestTheTensorThatDriftsGetsTheVariance(t *testing.T) {
	run := func(sizes ...int) (late float64) {
		l := newLine(t, vekf.Default(), 1)
		l.regression, l.truth, l.drifting = newRegression(t, vekf.Default(), sizes...), make([]float64, 32), 2
		return l.regress(t, 6000, 0.3, 0.1)
	}
	if apart, together := run(2, 30), run(32); apart > 0.7*together {
		t.Errorf("the error is %.3f with the drifting weights in a tensor of their own, and %.3f without", apart, together)
	}
}

func TestOneGlitchDoesNotStopTheLearning(t *testing.T) {
	l := newLine(t, vekf.Default(), 1)
	l.regress(t, 2000, 1, 0.1)
	l.regress(t, 1, 1e4, 0.1)
	if got := l.regress(t, 2000, 1, 0.1); got > 4 {
		t.Errorf("the error is %.3g", got)
	}
}

// An embedding table's fan-in of 1 gives it a fixed variance that is thousands of times its weights' square.
func TestTheFirstStepKeepsALargeModelsWeights(t *testing.T) {
	moved := func(method optimizer.Method) float64 {
		const size, weight = 1 << 18, 0.05
		p := optimizer.Parameter{Name: "table", FanIn: 1, Value: slices.Repeat([]float32{weight}, size), Gradient: slices.Repeat([]float32{1e-4}, size)}
		o, err := method.New([]optimizer.Parameter{p})
		check(t, err)
		check(t, o.Update(optimizer.Step{Loss: 1, Terms: 16, Elapsed: 16}))
		return 1 - float64(p.Value[0])/weight
	}
	if got, without := moved(vekf.Default()), moved(vekf.Default().Fixed()); !(got > 0 && got < 0.02) || without < 0.2 {
		t.Errorf("a step moves a weight by %.3f of its size, and with fixed variances by %.3f", got, without)
	}
}

func TestARunWithFixedVariancesKeepsThem(t *testing.T) {
	a, b := newRegression(t, vekf.Default().Fixed(), 9, 2), newRegression(t, vekf.Default(), 9, 2)
	a.train(t, 0, 7)
	check(t, b.Load(a.Save()))
	copy(b.values, a.values)
	a.train(t, 7, 20)
	b.train(t, 7, 20)
	identical(t, a, b)
}
