package spin

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// With a stale Jacobian the last states shrink until they are lost. The guard, which is not in the
// paper, pulls the norm of each state's new part towards that of a healthy state.
const (
	guardStrength = 0.01
	healthyNorm   = 0.02
)

// gradients holds a tensor for each weight.
type gradients = map[string]*tensor.Tensor

// solver takes SpIN's steps. Its gradient is not that of any loss, so it is put together from backward
// passes with chosen cotangents.
type solver struct {
	trainer *train.Trainer
	states  int
	radius  float64
	// sigma tracks the upper triangle of the states' covariance.
	sigma *alise.Estimator
	// jacobian[i] holds, in the weights of each network k >= i, the average of u_i·du_k/dw. It is
	// averaged with sigma's gains.
	jacobian []gradients
}

func (s *solver) field(ctx context.Context) field {
	return func(points []point) (*mat.Dense, error) {
		outputs, err := s.trainer.Predict(ctx, features(points))
		if err != nil {
			return nil, err
		}
		raw, values := outputs["states"].Float32s(), mat.NewDense(len(points), s.states, nil)
		for i, p := range points {
			mask, row := envelope(p, s.radius), values.RawRowView(i)
			for k := range row {
				row[k] = mask * float64(raw[i*s.states+k])
			}
		}
		return values, nil
	}
}

func (s *solver) step(ctx context.Context, batch sample) error {
	m, err := measure(s.field(ctx), batch)
	if err != nil {
		return err
	}
	sigma, err := s.averageSigma(&m.sigma)
	if err != nil {
		return err
	}
	pull := s.pullback(ctx, batch)
	if err := s.averageJacobian(pull, m.u); err != nil {
		return err
	}
	piWeights, sigmaWeights, err := gradientWeights(sigma, &m.pi)
	if err != nil {
		return err
	}
	var cotangent mat.Dense
	cotangent.Mul(m.hu, piWeights)
	gradient, err := pull(cotangent.At)
	if err != nil {
		return err
	}
	s.subtractJacobian(gradient, sigmaWeights)
	if err := s.trainer.SetGradients(gradient); err != nil {
		return err
	}
	_, err = s.trainer.Apply(ctx)
	return err
}

// pullback returns the gradient of the batch's weighted sum of cotangent·u.
type pullback func(cotangent func(point, state int) float64) (gradients, error)

func (s *solver) pullback(ctx context.Context, batch sample) pullback {
	inputs, values := features(batch.points), make([]float32, len(batch.points)*s.states)
	scales := make([]float64, len(batch.points))
	for i, p := range batch.points {
		scales[i] = batch.weights[i] * envelope(p, s.radius)
	}
	return func(cotangent func(point, state int) float64) (gradients, error) {
		for i, scale := range scales {
			for k := range s.states {
				values[i*s.states+k] = float32(scale * cotangent(i, k))
			}
		}
		defer s.trainer.Discard()
		_, err := s.trainer.Backward(ctx, inputs, tensor.MustNew(values, len(scales), s.states))
		return s.trainer.Gradients(), err
	}
}

// averageSigma returns the estimate's upper triangle after this batch.
func (s *solver) averageSigma(observed *mat.Dense) (*mat.Dense, error) {
	var triangle []float32
	for i := range s.states {
		for _, value := range observed.RawRowView(i)[i:] {
			triangle = append(triangle, float32(value))
		}
	}
	if err := s.sigma.Observe(triangle); err != nil {
		return nil, err
	}
	sigma, estimate := mat.NewDense(s.states, s.states, nil), s.sigma.Estimate()
	for i := range s.states {
		for k := i; k < s.states; k++ {
			sigma.Set(i, k, float64(estimate[0]))
			estimate = estimate[1:]
		}
	}
	return sigma, nil
}

// averageJacobian needs one backward pass for each state, because the networks share no weights.
func (s *solver) averageJacobian(pull pullback, u *mat.Dense) error {
	keep, take := s.sigma.Gains()
	for i := range s.states {
		observed, err := pull(func(point, k int) float64 {
			if k < i {
				return 0
			}
			return take * u.At(point, i)
		})
		if err != nil {
			return err
		}
		for name, old := range s.jacobian[i] {
			kernel.AddScaled(observed[name].Float32s(), old.Float32s(), float32(keep))
		}
		s.jacobian[i] = observed
	}
	return nil
}

func (s *solver) subtractJacobian(gradient gradients, weights *mat.Dense) {
	for name, all := range gradient {
		size := all.Len() / s.states
		for k := range s.states {
			own := all.Float32s()[k*size:]
			for i := range k + 1 {
				kernel.AddScaled(own, s.jacobian[i][name].Float32s()[k*size:][:size], float32(-weights.At(i, k)))
			}
		}
	}
}

// gradientWeights returns the two matrices of SpIN's masked gradient, J_pi(piWeights) -
// J_sigma(sigmaWeights). The mask keeps a state from being disturbed by those after it.
func gradientWeights(sigma, pi *mat.Dense) (piWeights, sigmaWeights *mat.Dense, err error) {
	white, err := whitening(sigma)
	if err != nil {
		return nil, nil, err
	}
	var lambda mat.Dense
	lambda.Product(white.T(), pi, white)
	// The diagonal of white holds the inverses of the norms of the states' new parts.
	lambda.Apply(func(i, k int, value float64) float64 {
		if i > k {
			return 0
		}
		if i == k {
			value += guardStrength * math.Log(healthyNorm*white.At(k, k))
		}
		return value * white.At(k, k)
	}, &lambda)
	piWeights, sigmaWeights = new(mat.Dense), new(mat.Dense)
	piWeights.Apply(func(_, k int, value float64) float64 { return value * white.At(k, k) }, white)
	sigmaWeights.Mul(white, &lambda)
	return piWeights, sigmaWeights, nil
}
