package reddi

import (
	"errors"
	"math"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// amsGrad is Reddi, Kale and Kumar's repair of Adam, which divides by the largest second moment so
// far. It is a baseline only, and so cannot be saved.
type amsGrad struct{ LearningRate, Beta2 float64 }

// New implements optimizer.Method.
func (a amsGrad) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	o := &amsGradState{amsGrad: a, parameters: parameters, unseen1: 1, unseen2: 1}
	for _, p := range parameters {
		o.moments = append(o.moments, make([]amsMoments, len(p.Value)))
	}
	return o, nil
}

type amsGradState struct {
	amsGrad
	parameters []optimizer.Parameter
	moments    [][]amsMoments
	// unseen1 and unseen2 are the betas raised to the number of steps.
	unseen1, unseen2 float64
}

type amsMoments struct{ m, v, largest float64 }

// Update follows torch.optim.Adam with amsgrad set.
func (o *amsGradState) Update(step optimizer.Step) error {
	const beta1, epsilon = 0.9, 1e-8
	o.unseen1, o.unseen2 = flush(o.unseen1*beta1), flush(o.unseen2*o.Beta2)
	rate, correction := o.LearningRate*step.RateFactor()/(1-o.unseen1), 1/(1-o.unseen2)
	for j, p := range o.parameters {
		for i, gradient := range p.Gradient {
			s, g := &o.moments[j][i], float64(gradient)
			s.m = flush(beta1*s.m + (1-beta1)*g)
			s.v = flush(o.Beta2*s.v + (1-o.Beta2)*g*g)
			if s.v > s.largest {
				s.largest = s.v
			}
			p.Value[i] -= float32(rate * s.m / (math.Sqrt(s.largest*correction) + epsilon))
		}
	}
	return nil
}

func (o *amsGradState) Save() optimizer.State { return optimizer.State{Method: "amsgrad"} }

func (o *amsGradState) Load(optimizer.State) error {
	return errors.New("the AMSGrad baseline saves no state")
}

// flush stops a decay before it reaches subnormal numbers, which are slow.
func flush(x float64) float64 {
	if math.Abs(x) < 1e-100 {
		return 0
	}
	return x
}
