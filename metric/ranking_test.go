package metric_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func exactAUC(negatives, positives []float32) float64 {
	slices.Sort(negatives)
	wins := 0.0
	for _, logit := range positives {
		below, _ := slices.BinarySearch(negatives, logit)
		notAbove, _ := slices.BinarySearch(negatives, math.Nextafter32(logit, float32(math.Inf(1))))
		wins += float64(below+notAbove) / 2
	}
	return wins / float64(len(negatives)) / float64(len(positives))
}

func TestAUCOfManyAwkwardLogits(t *testing.T) {
	const rows = 100_000
	for name, test := range map[string]struct {
		positives float64
		logit     func(signal float64, row int) float64
	}{
		"plain":          {0.5, func(x float64, _ int) float64 { return x }},
		"rare positives": {0.002, func(x float64, _ int) float64 { return x }},
		"saturated":      {0.5, func(x float64, _ int) float64 { return 40 + 1e4*math.Exp(5*x) }},
		"nearly equal":   {0.5, func(x float64, _ int) float64 { return 5 + 1e-6*x }},
		"half tied":      {0.3, func(x float64, _ int) float64 { return max(x, 0) }},
		"drifting":       {0.5, func(x float64, row int) float64 { return x + float64(row)/1e4 }},
		"narrowing":      {0.5, func(x float64, row int) float64 { return x * math.Exp(-float64(row)/5e3) }},
		"close, with a few far off": {0.5, func(x float64, row int) float64 {
			if row%50 == 0 {
				return x * 1e6
			}
			return -3 + 1e-5*x
		}},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		whole, merged, part := metric.NewScorer(binary), metric.NewScorer(binary), metric.NewScorer(binary)
		var logits [2][]float32
		for row := 1; row <= rows; row++ {
			label := 0
			if random.Float64() < test.positives {
				label = 1
			}
			logit := float32(test.logit(random.NormFloat64()+float64(label), row))
			logits[label] = append(logits[label], logit)
			batch := metric.Batch{Terms: 1, Scores: tensor.Vector(logit), Target: tensor.Vector(float32(label))}
			whole.Add(batch)
			if part.Add(batch); row%5000 == 0 {
				merged.Merge(part)
				part.Reset()
			}
		}
		want := exactAUC(logits[0], logits[1])
		for _, scorer := range []*metric.Scorer{whole, merged} {
			got := scorer.Scores()[metric.AUC]
			t.Logf("%s: off by %.1e", name, got-want)
			if text, _ := json.Marshal(scorer); !(math.Abs(got-want) < 5e-4) || len(text) > 80_000 {
				t.Errorf("%s: got %v from %d bytes of state, want %v", name, got, len(text), want)
			}
		}
	}
}
