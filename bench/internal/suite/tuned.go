package suite

import (
	"context"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Tuned returns AdamW's best mean score in hindsight, and its rate. The search walks along the rates
// 1, 2 and 5 times a power of ten, until both neighbours are worse. By epochs AdamW has PyTorch's weight
// decay, a warm-up and a cosine. On a stream it is plain Adam at a constant rate.
func (t Task) Tuned(ctx context.Context, runtime *onnxrt.Runtime, beta1 float64) (best Score, rate float64, err error) {
	try := func(rung int) (Score, error) {
		adam := optimizer.DefaultAdamW()
		adam.LearningRate, adam.Beta1 = rateAt(rung), beta1
		if t.Stream {
			adam.WeightDecay = 0
		}
		name := fmt.Sprintf("adamw-%g-%.0e", beta1, adam.LearningRate)
		if t.delay > 0 {
			name = "late-" + name
		}
		return t.Mean(name, func(seed int) (Score, error) {
			return t.Run(ctx, runtime, Contender{Method: adam, Anneal: !t.Stream}, seed)
		})
	}
	rung := int(math.Round(3 * math.Log10(t.Rate)))
	if best, err = try(rung); err != nil {
		return Score{}, 0, err
	}
	for _, direction := range []int{1, -1} {
		for {
			score, err := try(rung + direction)
			if err != nil {
				return Score{}, 0, err
			}
			if score.Loss >= best.Loss {
				break
			}
			best, rung = score, rung+direction
		}
	}
	return best, rateAt(rung), nil
}

// TunedLate is [Task.Tuned] for a stream whose labels come late. It fills only the late scores.
func (t Task) TunedLate(ctx context.Context, runtime *onnxrt.Runtime) (Score, error) {
	t.delay = late
	best, _, err := t.Tuned(ctx, runtime, 0.9)
	return Score{LateLoss: best.Loss, LateAccuracy: best.Accuracy}, err
}

func rateAt(rung int) float64 {
	decade := int(math.Floor(float64(rung) / 3))
	return []float64{1, 2, 5}[rung-3*decade] * math.Pow10(decade)
}
