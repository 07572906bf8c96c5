package alise

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// testdata/vectors.json holds the state after every step of a float64 NumPy implementation.
type vectors struct {
	Estimator []estimatorCase
	Adam      []adamCase
}

type estimatorCase struct {
	Name, Model string
	ModelConfig struct {
		Beta           float64
		BetaMin        float64 `json:"beta_min"`
		BetaMax        float64 `json:"beta_max"`
		RhoMin         float64 `json:"rho_min"`
		RhoMax         float64 `json:"rho_max"`
		A, B           [][][]float64
		Theta0, Lo, Hi []float64
	} `json:"model_config"`
	Config    vectorConfig
	Y, Target [][]float64
	Expected  []expectedState
}

type adamCase struct {
	Name     string
	Config   vectorConfig
	W0       []float64
	G        [][]float64
	GSecond  [][]float64 `json:"g_second"`
	Expected []expectedState
}

type vectorConfig struct {
	Forget, Nu, LR, Beta1, Beta2, Eps float64
	MaxGain                           float64 `json:"max_gain"`
	MaxStep                           float64 `json:"max_step"`
	Beta2Min                          float64 `json:"beta2_min"`
	Beta2Max                          float64 `json:"beta2_max"`
	AdaptBeta1                        bool    `json:"adapt_beta1"`
	Mu                                Discount
	Weighting                         Weighting
	Lag                               bool
}

type expectedState struct {
	Beta                                float64
	Theta, Estimate, Lambda, Weights, M []float64
	Psi, R                              [][]float64
}

func (c vectorConfig) adaptation() Adaptation {
	return Adaptation{
		Forget: c.Forget, MaxGain: c.MaxGain, MaxStep: c.MaxStep, Lag: c.Lag,
		Weighting: c.Weighting, Discount: c.Mu, DiscountRate: c.Nu,
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func readVectors(t *testing.T) (v vectors) {
	data, err := os.ReadFile("testdata/vectors.json")
	must(t, err)
	must(t, json.Unmarshal(data, &v))
	if len(v.Estimator) != 10 || len(v.Adam) != 6 {
		t.Fatalf("read %d and %d cases, want 10 and 6", len(v.Estimator), len(v.Adam))
	}
	return v
}

type tolerance struct{ relative, absolute float64 }

var (
	float64Tolerance = tolerance{1e-9, 1e-12}
	float32Tolerance = tolerance{1e-5, 1e-7}
)

func checkClose[G, W float32 | float64](t *testing.T, what string, got []G, want []W, within tolerance) {
	t.Helper()
	near := func(g G, w W) bool {
		return math.Abs(float64(g)-float64(w)) <= within.absolute+within.relative*math.Abs(float64(w))
	}
	if !slices.EqualFunc(got, want, near) {
		t.Fatalf("%s is %v, want %v", what, got, want)
	}
}

func narrow(x []float64) (y []float32) {
	for _, value := range x {
		y = append(y, float32(value))
	}
	return y
}

func (c estimatorCase) newEstimator() (*Estimator, error) {
	m, size := c.ModelConfig, len(c.Y[0])
	if c.Model != "Affine" {
		return Average{
			Beta: m.Beta, BetaMin: m.BetaMin, BetaMax: m.BetaMax, Unconstrained: c.Model == "FreeSum",
			RhoMin: m.RhoMin, RhoMax: m.RhoMax, Adaptation: c.Config.adaptation(),
		}.New(size)
	}
	term := func(terms [][][]float64, j int) *mat.Dense {
		return mat.NewDense(size, size, slices.Concat(terms[j]...))
	}
	at := func(terms [][][]float64, theta []float64) *mat.Dense {
		sum := term(terms, 0)
		for j := range theta {
			scaled := term(terms, j+1)
			scaled.Scale(theta[j], scaled)
			sum.Add(sum, scaled)
		}
		return sum
	}
	model := func(theta []float64) (value Coefficients, derivatives []Coefficients) {
		for j := range theta {
			derivatives = append(derivatives, Coefficients{A: term(m.A, j+1), B: term(m.B, j+1)})
		}
		return Coefficients{A: at(m.A, theta), B: at(m.B, theta)}, derivatives
	}
	return Linear{Theta: m.Theta0, Min: m.Lo, Max: m.Hi, Model: model, Adaptation: c.Config.adaptation()}.New(size)
}

func (c estimatorCase) target(step int) []float64 {
	if c.Target == nil {
		return c.Y[step]
	}
	return c.Target[step]
}

// The vectors' inputs are not float32 numbers, so the tight check enters below the public method.
func checkInFloat64(t *testing.T, c estimatorCase) {
	e, err := c.newEstimator()
	must(t, err)
	for step, want := range c.Expected {
		copy(e.y, c.Y[step])
		copy(e.residual, c.target(step))
		must(t, e.update())
		variances := e.variances
		if variances == nil {
			variances = []float64{*e.learner.variance}
		}
		got := slices.Concat(e.Theta(), e.x, slices.Concat(e.psi...), e.learner.precision, variances)
		expected := slices.Concat(want.Theta, want.Estimate, slices.Concat(want.Psi...), slices.Concat(want.R...), want.Lambda)
		checkClose(t, fmt.Sprint("the state after input ", step), got, expected, float64Tolerance)
		if e.isAverage() {
			checkClose(t, "beta", []float64{e.Beta()}, []float64{want.Beta}, float64Tolerance)
		}
	}
}

func TestEstimatorVectors(t *testing.T) {
	for _, c := range readVectors(t).Estimator {
		t.Run(c.Name, func(t *testing.T) {
			checkInFloat64(t, c)
			e, err := c.newEstimator()
			must(t, err)
			for step, want := range c.Expected {
				must(t, e.ObserveWithTarget(narrow(c.Y[step]), narrow(c.target(step))))
				checkClose(t, fmt.Sprint("the estimate after input ", step), e.Estimate(), want.Estimate, float32Tolerance)
			}
		})
	}
}

func TestAdamVectors(t *testing.T) {
	for _, c := range readVectors(t).Adam {
		t.Run(c.Name, func(t *testing.T) {
			checkInFloat64(t, c.secondMoment())
			// Seven copies of the three weights reach the assembly, and learn the same with a seventh of the gain.
			for _, copies := range []int{1, 7} {
				c.check(t, copies)
			}
		})
	}
}

// secondMoment restates the case as an estimator of g².
func (c adamCase) secondMoment() estimatorCase {
	square := func(rows [][]float64) (squares [][]float64) {
		for _, g := range rows {
			squares = append(squares, []float64{g[0] * g[0], g[1] * g[1], g[2] * g[2]})
		}
		return squares
	}
	e := estimatorCase{Config: c.Config, Y: square(c.G), Target: square(c.GSecond), Expected: c.Expected}
	e.ModelConfig.Beta, e.ModelConfig.BetaMin, e.ModelConfig.BetaMax = c.Config.Beta2, c.Config.Beta2Min, c.Config.Beta2Max
	return e
}

func (c adamCase) check(t *testing.T, copies int) {
	tile := func(x []float64) []float32 { return narrow(slices.Repeat(x, copies)) }
	settings := Adam{
		LearningRate: c.Config.LR, Beta1: c.Config.Beta1, Beta2: c.Config.Beta2, Epsilon: c.Config.Eps,
		Beta2Min: &c.Config.Beta2Min, Beta2Max: &c.Config.Beta2Max,
		AdaptBeta1: c.Config.AdaptBeta1, SecondBatch: c.GSecond != nil, Adaptation: c.Config.adaptation(),
	}
	settings.MaxGain /= float64(copies)
	p := optimizer.Parameter{Name: "w", Value: tile(c.W0), Gradient: tile(c.W0)}
	o, err := settings.New([]optimizer.Parameter{p})
	must(t, err)
	for i, want := range c.Expected {
		var step optimizer.Step
		if settings.SecondBatch {
			step.SecondGradient = [][]float32{tile(c.GSecond[i])}
		}
		copy(p.Gradient, tile(c.G[i]))
		must(t, o.Update(step))
		state := o.Save()
		got := slices.Concat(p.Value, state.Float32["m/w"], state.Float32["v/w"], state.Float32["psi/v/w"], narrow(state.Float64["theta/v/w"]))
		expected := slices.Concat(tile(want.Weights), tile(want.M), tile(want.Estimate), tile(want.Psi[0]), narrow(want.Theta))
		checkClose(t, fmt.Sprint("the state after input ", i), got, expected, float32Tolerance)
	}
}
