package metric_test

import (
	"context"
	"encoding/json"
	"math"
	"reflect"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var (
	classes = metric.Target{Kind: graph.TargetClasses}
	binary  = metric.Target{Kind: graph.TargetBinary}
	values  = metric.Target{Kind: graph.TargetValues}
)

// noise returns numbers from -1 to 1, by a rule that is easy to repeat in Python.
func noise(count int, state uint64) []float32 {
	numbers := make([]float32, count)
	for i := range numbers {
		state = state*6364136223846793005 + 1442695040888963407
		numbers[i] = float32(state>>40)/(1<<23) - 1
	}
	return numbers
}

// noisy returns a batch whose targets are its scores plus as much noise.
func noisy(seed uint64, rows, width int) metric.Batch {
	scores, target := noise(rows*width, seed), noise(rows*width, seed+1)
	for i := range target {
		target[i] += scores[i]
	}
	return metric.Batch{
		Loss: 7, Terms: float64(rows), Examples: rows, ClassAxis: 1,
		Scores: tensor.MustNew(scores, rows, width), Target: tensor.MustNew(target, rows, width),
	}
}

func checkScores(t *testing.T, name string, got, want metric.Scores, tolerance float64) {
	t.Helper()
	for score, value := range want {
		if len(got) != len(want) || !(math.Abs(got[score]-value) <= tolerance) {
			t.Errorf("%s: got %#v, want %#v", name, got, want)
			return
		}
	}
}

// The values are those of scikit-learn's f1_score and roc_auc_score with average="macro", and of its errors.
func TestScoresAreScikitLearns(t *testing.T) {
	for name, test := range map[string]struct {
		target      metric.Target
		rows, width int
		want        metric.Scores
	}{
		"five classes": {classes, 600, 5, metric.Scores{"accuracy": 0.5383333333333333, "macro_f1": 0.5384248201478898}},
		"many classes": {classes, 20, 150, metric.Scores{"accuracy": 0.2, "macro_f1": 0.1111111111111111}},
		"two classes":  {classes, 1500, 2, metric.Scores{"accuracy": 0.752, "macro_f1": 0.7519254673848677, "auc": 0.8322901849217639}},
		"yes or no":    {binary, 1000, 1, metric.Scores{"accuracy": 0.728, "macro_f1": 0.7169014025870216, "auc": 0.8505665722379603}},
		"five labels":  {binary, 600, 5, metric.Scores{"accuracy": 0.7083333333333334, "macro_f1": 0.6322282299666455, "auc": 0.8412094976416284}},
		"values":       {values, 600, 5, metric.Scores{"mae": 0.4942946795225143, "rmse": 0.5742715051483857}},
	} {
		scorer := metric.NewScorer(test.target)
		scorer.Add(noisy(1, test.rows, test.width))
		test.want[metric.Loss] = 7
		checkScores(t, name, scorer.Scores(), test.want, 1e-12)
		for _, score := range metric.Names() {
			if _, has := test.want[score]; has != metric.Applies(score, test.target.Kind, test.width) {
				t.Errorf("%s: Applies is wrong about %s", name, score)
			}
		}
	}
}

func TestEveryFormOfTargetIsRead(t *testing.T) {
	padded := metric.Target{Kind: graph.TargetClasses, IgnoreLabel: new(int64(2))}
	// Along axis 1 the best classes are 1, 0, 1, 2. Along axis 2 they are 1, 0, 0 and 1, 0, 1.
	scores := tensor.MustNew([]float32{0, 9, 5, 1, 2, 0, 0, 1, 7, 2, 3, 4}, 2, 3, 2)
	pairs := tensor.MustNew([]float32{2, -1, 0.25, 3}, 2, 2)
	for name, test := range map[string]struct {
		target        metric.Target
		scores, truth *tensor.Tensor
		axis          int
		want          metric.Scores
	}{
		"classes in the middle": {classes, scores, tensor.MustNew([]int64{1, 0, 1, 0}, 2, 2), 1, metric.Scores{"accuracy": 0.75}},
		"classes last":          {classes, scores, tensor.MustNew([]int32{1, 0, 0, 0, 1, 0}, 2, 3), 2, metric.Scores{"accuracy": 0.5}},
		"an ignored label":      {padded, scores, tensor.MustNew([]int64{1, 2, 0, 2}, 2, 2), 1, metric.Scores{"accuracy": 0.5}},
		"a column of labels":    {classes, pairs, tensor.MustNew([]float32{0, 1}, 2, 1), 1, metric.Scores{"accuracy": 1}},
		"soft labels":           {classes, pairs, tensor.MustNew([]float32{0.6, 0.4, 0.9, 0.1}, 2, 2), 1, metric.Scores{"accuracy": 0.5}},
		"logits":                {binary, pairs, tensor.Vector[float32](1, 0, 1, 0), 0, metric.Scores{"accuracy": 0.75}},
		"float64 values":        {values, tensor.Vector(1e9 + 1), tensor.Vector(1e9 + 3), 0, metric.Scores{"mae": 2, "rmse": 2}},
		"no scores":             {classes, nil, tensor.Vector[int64](0, 1), 0, metric.Scores{}},
		"no such axis":          {classes, pairs, tensor.Vector[int64](0, 1), 2, metric.Scores{}},
		"too few values":        {values, pairs, tensor.Vector[float32](1), 0, metric.Scores{}},
	} {
		totals := metric.NewScorer(test.target).Add(metric.Batch{Loss: 7, Terms: 4, Scores: test.scores, ClassAxis: test.axis, Target: test.truth})
		test.want[metric.Loss] = 7
		checkScores(t, name, totals.Scores(), test.want, 0)
	}
}

func TestAScorerContinuesFromItsJSON(t *testing.T) {
	for _, target := range []metric.Target{classes, binary, values} {
		steady, restarted := metric.NewScorer(target), metric.NewScorer(target)
		for seed := range uint64(10) {
			steady.Add(noisy(seed, 700, 2))
			restarted.Add(noisy(seed, 700, 2))
			restarted.Scores()
			text, err := json.Marshal(restarted)
			if restarted = metric.NewScorer(target); err != nil || json.Unmarshal(text, restarted) != nil {
				t.Fatal(err)
			}
		}
		checkScores(t, string(target.Kind), restarted.Scores(), steady.Scores(), 0)
	}
}

func TestAScorerContinuesFromTheFirstReleasesTotals(t *testing.T) {
	scorer := metric.NewScorer(values)
	if err := json.Unmarshal([]byte(`{"examples":3,"loss":3,"terms":3,"error":6,"values":3}`), scorer); err != nil {
		t.Fatal(err)
	}
	before := scorer.Totals()
	scorer.Add(metric.Batch{Loss: 5, Terms: 1, Scores: tensor.Vector[float32](1), Target: tensor.Vector[float32](7)})
	checkScores(t, "all", scorer.Scores(), metric.Scores{"loss": 2, "mae": 3}, 0)
	checkScores(t, "since", scorer.Totals().Sub(before).Scores(), metric.Scores{"loss": 5, "mae": 6, "rmse": 6}, 0)
	if json.Unmarshal([]byte(`{"confusion":[[1,2],[3]]}`), scorer) == nil {
		t.Error("a ragged confusion matrix was read")
	}
}

// member is one of a group of two goroutines.
type member struct {
	rank          int
	send, receive chan []float64
}

func (m member) Rank() int { return m.rank }
func (m member) Size() int { return 2 }
func (m member) SumFloat64(_ context.Context, values []float64) error {
	m.send <- append([]float64(nil), values...)
	for i, value := range <-m.receive {
		values[i] += value
	}
	return nil
}

func TestAGroupScoresAsOneProcessWould(t *testing.T) {
	for name, shares := range map[string][2][]uint64{"unequal shares": {{1}, {3, 5}}, "a member without rows": {nil, {1}}} {
		whole, a, b := metric.NewScorer(classes), make(chan []float64, 1), make(chan []float64, 1)
		scorers := []*metric.Scorer{metric.NewScorer(classes), metric.NewScorer(classes)}
		var running sync.WaitGroup
		for rank, group := range []member{{0, a, b}, {1, b, a}} {
			for _, seed := range shares[rank] {
				whole.Add(noisy(seed, 300, 2))
				scorers[rank].Add(noisy(seed, 300, 2))
			}
			running.Go(func() {
				if err := scorers[rank].SumOver(t.Context(), group); err != nil {
					t.Error(err)
				}
			})
		}
		running.Wait()
		for _, scorer := range scorers {
			checkScores(t, name, scorer.Scores(), whole.Scores(), 0)
			if !reflect.DeepEqual(scorer.Confusion(), whole.Confusion()) {
				t.Errorf("%s: the confusion is %v, want %v", name, scorer.Confusion(), whole.Confusion())
			}
		}
	}
}

func TestAResetScorerIsAsGoodAsNewAndAllocatesNothing(t *testing.T) {
	for _, target := range []metric.Target{classes, binary, values} {
		batch, used, fresh := noisy(1, 5000, 2), metric.NewScorer(target), metric.NewScorer(target)
		if count := testing.AllocsPerRun(3, func() { used.Reset(); used.Add(batch) }); count != 0 {
			t.Errorf("%s: got %v allocations", target.Kind, count)
		}
		fresh.Add(batch)
		checkScores(t, string(target.Kind), used.Scores(), fresh.Scores(), 0)
	}
}

func BenchmarkAdd(b *testing.B) {
	for name, test := range map[string]struct {
		target metric.Target
		width  int
	}{"classes": {classes, 10}, "binary": {binary, 1}, "values": {values, 1}} {
		b.Run(name, func(b *testing.B) {
			scorer, batches := metric.NewScorer(test.target), make([]metric.Batch, 1000)
			for i := range batches {
				batches[i] = noisy(uint64(2*i), 32, test.width)
			}
			for i := 0; b.Loop(); i++ {
				scorer.Add(batches[i%len(batches)])
			}
		})
	}
}
