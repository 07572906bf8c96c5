package baseline

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"testing"

	"gonum.org/v1/gonum/floats"
)

func TestVectors(t *testing.T) {
	var file struct {
		Cases []struct {
			Learner string
			Config  struct {
				Lam, Gamma float64
				Window     int
			}
			Steps json.RawMessage
		}
	}
	data, err := os.ReadFile("../../../vekf/testdata/vectors.json")
	if err != nil || json.Unmarshal(data, &file) != nil {
		t.Fatal("cannot read the vectors", err)
	}
	compared := 0
	for _, c := range file.Cases {
		memory, ok := map[string]Memory{
			"window": Window(c.Config.Window, c.Config.Lam), "discounting": Discounting(c.Config.Gamma, c.Config.Lam),
		}[c.Learner]
		if !ok {
			continue
		}
		var steps []struct {
			X     []float64
			Y     float64
			After []float64 `json:"w_after"`
		}
		if err := json.Unmarshal(c.Steps, &steps); err != nil {
			t.Fatal(err)
		}
		r := NewRegression(memory, 2)
		for _, step := range steps {
			if r.Learn(step.X, step.Y); !floats.EqualApprox(r.weights, step.After, 1e-12) {
				t.Errorf("%s: got %v, want %v", c.Learner, r.weights, step.After)
			}
			compared++
		}
	}
	if compared != 12 {
		t.Errorf("compared %d steps, want 12", compared)
	}
}

// The objective is written out here from its definition, and no nudge of a weight may lower it much.
func TestSoftmaxEndsNearTheMinimum(t *testing.T) {
	const examples, exponent, ridge = 200, 0.5, 0.3
	random, s := rand.New(rand.NewPCG(1, 1)), NewSoftmax(Discounting(exponent, ridge), 2, 3)
	var inputs [][]float64
	for i := range examples {
		x := []float64{random.NormFloat64() + float64(i%3), random.NormFloat64()}
		s.Learn(x, float64(i%3))
		inputs = append(inputs, append(x, 1))
	}
	objective := func() (total float64) {
		for _, weights := range s.weights {
			total += ridge / 2 * floats.Dot(weights, weights)
		}
		for i, x := range inputs {
			logits := []float64{floats.Dot(s.weights[0], x), floats.Dot(s.weights[1], x), floats.Dot(s.weights[2], x)}
			total += math.Pow(float64(examples-i), -exponent) * (floats.LogSumExp(logits) - logits[i%3])
		}
		return total
	}
	fitted := objective()
	for class, weights := range s.weights {
		for j := range weights {
			for _, nudge := range []float64{-0.05, 0.05} {
				weights[j] += nudge
				if nudged := objective(); nudged < fitted {
					t.Errorf("weight %d of class %d: a nudge of %v lowers %v to %v", j, class, nudge, fitted, nudged)
				}
				weights[j] -= nudge
			}
		}
	}
}
