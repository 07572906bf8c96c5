package vekf_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// vectorCase is a trajectory of an independent float64 implementation. Its losses, gradients and
// Fisher matrices are sums over the batch, and its components run from fastest to static.
type vectorCase struct {
	Name, Learner, Model string
	Config               struct {
		W0, Tau, Rates []float64
		Sigma2         json.RawMessage
		R              float64
		Rule           string
		Shared         [][2]int
	}
	Steps []vectorStep
}

type vectorStep struct {
	Dt, Loss, Kappa, Prediction, R float64
	X, Y, M                        json.RawMessage
	Gradient                       []float64 `json:"g"`
	Fisher                         []float64
	Factor                         [][]float64 `json:"G"`
	V, S                           [][]float64
	Diagonal                       []float64 `json:"S_diag"`
	Before                         []float64 `json:"w_before"`
	After                          []float64 `json:"w_after"`
}

func decode[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func TestVectors(t *testing.T) {
	data, err := os.ReadFile("testdata/vectors.json")
	check(t, err)
	ran := 0
	for _, c := range decode[struct{ Cases []vectorCase }](t, data).Cases {
		switch c.Learner {
		case "window", "discounting": // tested where the experiments define them
			continue
		case "scalar":
			t.Run(c.Name, c.runScalar)
		default:
			t.Run(c.Name, c.runOptimizer)
		}
		ran++
	}
	if ran != 12 {
		t.Errorf("ran %d cases, want 12", ran)
	}
}

func (c vectorCase) runScalar(t *testing.T) {
	filter, err := vekf.NewScalar(vekf.Process{Timescales: c.Config.Tau, Variances: decode[[]float64](t, c.Config.Sigma2)}, c.Config.R)
	check(t, err)
	for _, step := range c.Steps {
		check(t, filter.Advance(step.Dt))
		prediction, _ := filter.Predict()
		check(t, filter.Observe(decode[float64](t, step.Y)))
		mean, covariance := filter.Belief()
		near(t, "prediction", []float64{prediction}, []float64{step.Prediction}, 1e-12)
		near(t, "m", mean, decode[[]float64](t, step.M), 1e-12)
		near(t, "S", covariance, slices.Concat(step.S...), 1e-12)
	}
}

// method builds the settings for a fan-in of 2. The default cases use the defaults themselves.
func (c vectorCase) method(t *testing.T) optimizer.Method {
	timescales := c.Config.Tau[:len(c.Config.Tau)-1]
	if rates := c.Config.Rates; rates != nil {
		exponent := math.Log(rates[0]/rates[1]) / math.Log(timescales[1]/timescales[0])
		return vekf.FixedRate{Timescales: timescales, LearningRate: rates[0], Exponent: exponent, StaticRate: rates[2] / rates[0]}
	}
	v := vekf.Default().Fixed()
	if c.Model == "gaussian" {
		v.NoiseVariance = c.Steps[0].R
	}
	if c.Name != "vekf_default_regression" && c.Name != "vekf_default_softmax" {
		variances := decode[[][]float64](t, c.Config.Sigma2)
		v.Timescales = timescales
		v.DriftVariance = 2 * variances[0][0] * float64(len(timescales))
		v.StaticVariance = 2 * variances[len(timescales)][0]
	}
	if c.Learner == "full" {
		return vekf.Full{Timescales: v.Timescales, StaticVariance: v.StaticVariance, DriftVariance: v.DriftVariance,
			NoiseVariance: v.NoiseVariance, MaxBytes: 1 << 20}
	}
	v.Rule = map[string]vekf.Rule{"marginal": vekf.Marginal, "precision": vekf.Precision, "poster": vekf.Undamped}[c.Config.Rule]
	v.SharedVariances = len(c.Config.Shared) > 0
	return v
}

// The optimizers take float32 gradients and most keep float32 state, which sets the tolerance.
func (c vectorCase) runOptimizer(t *testing.T) {
	const tolerance = 2e-6
	values, gradient := scaled(c.Config.W0, 1), make([]float32, len(c.Config.W0))
	half := len(values) / 2
	o, err := c.method(t).New([]optimizer.Parameter{
		{Name: "a", FanIn: 2, Value: values[:half], Gradient: gradient[:half]},
		{Name: "b", FanIn: 2, Value: values[half:], Gradient: gradient[half:]},
	})
	check(t, err)
	for _, s := range c.Steps {
		check(t, o.(optimizer.Clock).Advance(s.Dt))
		near(t, "w_before", values, s.Before, tolerance)
		check(t, o.Update(c.asMeans(t, s, gradient)))
		near(t, "w_after", values, s.After, tolerance)
		means, variances := c.components(o.Save())
		near(t, "m", means, slices.Concat(decode[[][]float64](t, s.M)...), tolerance)
		near(t, "variances", variances, append(slices.Concat(s.V...), s.Diagonal...), tolerance)
		if c.Learner == "vekf" {
			near(t, "kappa", []float64{o.(optimizer.Reporter).Report()["kappa"]}, []float64{s.Kappa}, tolerance)
		}
	}
}

// asMeans fills the gradient and returns the step as a graph with a mean loss would give them.
func (c vectorCase) asMeans(t *testing.T, s vectorStep, gradient []float32) optimizer.Step {
	step := optimizer.Step{Terms: float64(len(decode[[][]float64](t, s.X))), SquaredError: c.Model == "gaussian"}
	toMean, noise := 1/step.Terms, 1.0
	if step.SquaredError && c.Learner != "multiscale" { // which takes the noise variance to be 1
		noise = s.R
	}
	if step.SquaredError {
		toMean *= 2 * noise
	}
	step.Loss = s.Loss * toMean
	copy(gradient, scaled(s.Gradient, toMean))
	if fisher := scaled(s.Fisher, noise); len(fisher) > 0 {
		step.Fisher = [][]float32{fisher[:len(fisher)/2], fisher[len(fisher)/2:]}
	}
	for _, row := range s.Factor {
		step.FisherFactor = append(step.FisherFactor, scaled(row, math.Sqrt(noise)))
	}
	return step
}

// components reads a saved state in the vectors' order.
func (c vectorCase) components(state optimizer.State) (means, variances []float64) {
	weights, count := len(c.Config.W0), len(c.Config.Tau)
	for i, tau := range c.Config.Tau {
		label, row := fmt.Sprint(tau), count-1-i
		if row == 0 {
			label = "static"
		}
		for j := range weights {
			name, element := []string{"a", "b"}[2*j/weights], j%(weights/2)
			if at := row*weights + j; c.Learner == "full" {
				means = append(means, state.Float64["mean"][at])
				variances = append(variances, state.Float64["covariance"][at*(count*weights+1)])
				continue
			}
			means = append(means, float64(state.Float32["mean/"+label+"/"+name][element]))
			switch {
			case len(c.Config.Shared) > 0:
				variances = append(variances, state.Float64["variance/"+name][row])
			case c.Learner == "vekf" && i == 0:
				variances = append(variances, float64(state.Float32["variance/total/"+name][element]))
			case c.Learner == "vekf":
				variances = append(variances, float64(state.Float32["variance/"+label+"/"+name][element]))
				variances[j] -= variances[len(variances)-1]
			}
		}
	}
	return means, variances
}
