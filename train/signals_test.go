package train_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// reading is one row of a pump: its flow, and the power that follows from it.
type reading struct{ flow, power float64 }

// A mishap changes the reading of a row. Noise is from 0 to 1.
type mishap func(row int, r *reading, noise float64)

func during(from, to int, change func(r *reading, noise float64)) mishap {
	return func(row int, r *reading, noise float64) {
		if from <= row && row < to {
			change(r, noise)
		}
	}
}

func every(period int, change func(r *reading, noise float64)) mishap {
	return func(row int, r *reading, noise float64) {
		if row%period == period/2 {
			change(r, noise)
		}
	}
}

func flowCode(r *reading, _ float64)        { r.flow = 65535e3 }
func powerCode(r *reading, _ float64)       { r.power = -9999e3 }
func flowGarbage(r *reading, noise float64) { r.flow = 1e6 + 1e9*noise }
func idle(r *reading, _ float64)            { *r = reading{} }
func hum(r *reading, noise float64)         { *r = reading{1e-4 * noise, 1e-3 * math.Mod(1e3*noise, 1)} }

// pumpRows returns rows whose power spreads evenly from 2,500 to 5,000, so a model that ignores the flow is off by 625.
func pumpRows(count int, happen mishap) train.Batch {
	random := rand.New(rand.NewPCG(3, 4))
	var x, y []float32
	for row := range count {
		flow := 500 + 500*random.Float64()
		r := reading{flow, 5 * flow}
		happen(row, &r, random.Float64())
		x, y = append(x, float32(r.flow), float32(random.NormFloat64())), append(y, float32(r.power))
	}
	return train.Batch{"x": tensor.MustNew(x, count, 2), "target": tensor.MustNew(y, count, 1)}
}

// wantGoodPredictions asks for a tenth of that error. The median looks past rows that are themselves spoiled.
func wantGoodPredictions(t *testing.T, predictions []float32, target *tensor.Tensor) {
	t.Helper()
	var misses []float64
	for i, predicted := range predictions {
		misses = append(misses, math.Abs(float64(predicted)-target.At(i)))
	}
	slices.Sort(misses)
	if median := misses[len(misses)/2]; !(median < 62.5) || math.IsNaN(misses[0]) {
		t.Errorf("the median error is %v", median)
	}
}

var spikes = map[string]mishap{
	"nothing":                    during(0, 0, nil),
	"a spike":                    during(700, 701, flowCode),
	"a spike in the first row":   during(0, 1, flowCode),
	"a spike in the target":      during(700, 701, powerCode),
	"a first target that spikes": during(0, 1, powerCode),
	"spikes in the warm-up":      during(2, 5, func(r *reading, noise float64) { flowGarbage(r, noise); powerCode(r, noise) }),
	"a code in one row of 15":    every(15, flowCode),
	"garbage in one row of 40":   every(40, flowGarbage),
	"a stuck sensor":             during(600, 700, flowCode),
	"an idle start":              during(0, 500, idle),
	"a humming start":            during(0, 500, hum),
	"an idle stretch":            during(500, 1100, idle),
	"a humming stretch":          during(500, 1100, hum),
	"a spike in an idle start": func(row int, r *reading, _ float64) {
		during(0, 99, idle)(row, r, 0)
		during(50, 51, flowCode)(row, r, 0)
	},
}

func TestAStreamSurvivesRealSignals(t *testing.T) {
	const count, judged = 1700, 300
	mishaps := map[string]mishap{
		"a new level of input":  during(1100, count, func(r *reading, _ float64) { r.flow += 1e6 }),
		"a new level of target": during(1100, count, func(r *reading, _ float64) { r.power += 1e6 }),
		"an early new level":    during(50, count, func(r *reading, _ float64) { r.flow, r.power = r.flow+1e6, r.power-1e6 }),
		"a larger unit":         during(1100, count, func(r *reading, _ float64) { r.flow *= 1e4 }),
		"a smaller unit":        during(600, count, func(r *reading, _ float64) { r.flow /= 1e4 }),
		"a level close by":      during(1100, count, func(r *reading, _ float64) { r.flow += 1800 }),
		"a burst of garbage":    during(1000, 1050, flowGarbage),
		"a stuck target":        during(1000, 1050, powerCode),
		"a ramp":                func(row int, r *reading, _ float64) { r.flow += 5e3 * float64(min(max(row-600, 0), 100)) },
		"switching on and off": func(row int, r *reading, noise float64) {
			if row/50%2 == 0 {
				hum(r, noise)
			}
		},
	}
	for _, table := range []map[string]mishap{spikes, mishaps} {
		for name, happen := range table {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				trainer := newTrainer(t, mlp(tensor.Float32, 2), train.Config{
					Loss: graph.MSE(), Optimizer: vekf.Default(),
					Standardize: train.Standardize{Inputs: []string{"x"}, Target: true, Warmup: 30},
				})
				all := pumpRows(count, happen)
				var predictions []float32
				for row := range count {
					result := must(trainer.Step(t.Context(), rows(all, row, row+1)))
					if predictions = append(predictions, result.Scores.Float32s()[0]); result.Warmup != (row < 30) {
						t.Fatalf("Warmup is %v at row %d", result.Warmup, row)
					}
				}
				wantGoodPredictions(t, predictions[count-judged:], rows(all, count-judged, count)["target"])
			})
		}
	}
}

func TestEpochsSurviveRealSignals(t *testing.T) {
	const count, size = 2000, 50
	for name, happen := range spikes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			trainer := newTrainer(t, mlp(tensor.Float32, 2), train.Config{
				Loss: graph.MSE(), Optimizer: optimizer.SGD{LearningRate: 0.1}, Schedule: optimizer.Cosine(800, 0),
				Standardize: train.Standardize{Inputs: []string{"x"}, Target: true, Fixed: true},
			})
			all, random := pumpRows(count, happen), rand.New(rand.NewPCG(1, 1))
			check(t, trainer.Calibrate(all))
			for range 800 {
				drawn := random.Perm(count)[:size]
				must(trainer.Step(t.Context(), train.Batch{"x": must(all["x"].Take(0, drawn)), "target": must(all["target"].Take(0, drawn))}))
			}
			clean := pumpRows(300, spikes["nothing"])
			wantGoodPredictions(t, must(trainer.Evaluate(t.Context(), clean)).Scores.Float32s(), clean["target"])
		})
	}
}
