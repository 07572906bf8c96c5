package train_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// member is a Reducer between goroutines. Channel [i][j] carries values from member i to member j.
type member struct {
	rank     int
	channels [][]chan []float32
}

func newGroup(size int) []train.Reducer {
	channels, group := make([][]chan []float32, size), make([]train.Reducer, size)
	for rank := range size {
		for range size {
			channels[rank] = append(channels[rank], make(chan []float32, 2))
		}
		group[rank] = member{rank, channels}
	}
	return group
}

func (m member) Sum(_ context.Context, values []float32) error {
	for _, channel := range m.channels[m.rank] {
		channel <- slices.Clone(values)
	}
	clear(values)
	for _, from := range m.channels {
		for i, value := range <-from[m.rank] {
			values[i] += value
		}
	}
	return nil
}

// stepTogether gives the first trainer the rows before cut, and the second the rest.
func stepTogether(ctx context.Context, pair []*train.Trainer, batch train.Batch, cut int) (results [2]train.Result, errs [2]error) {
	var group sync.WaitGroup
	for rank, part := range []train.Batch{rows(batch, 0, cut), rows(batch, cut, 5)} {
		group.Go(func() {
			if part["target"].Len() > 0 {
				must(pair[rank].Accumulate(ctx, part))
			}
			results[rank], errs[rank] = pair[rank].Apply(ctx)
		})
	}
	group.Wait()
	return results, errs
}

func newPair(t *testing.T, name string, config train.Config) (pair []*train.Trainer) {
	for _, config.Reducer = range newGroup(2) {
		pair = append(pair, newTrainer(t, corpusModel(name), config))
	}
	return pair
}

func TestAGroupLearnsWhatOneTrainerDoes(t *testing.T) {
	for name, method := range map[string]optimizer.Method{"sgd": optimizer.DefaultSGD(), "alise": alise.DefaultAdam(), "auto": alise.Auto(), "vekf": vekf.Default()} {
		t.Run(name, func(t *testing.T) {
			config := train.Config{Loss: graph.MSE(), Optimizer: method}
			alone, pair := newTrainer(t, corpusModel(linearCase), config), newPair(t, linearCase, config)
			for step, cut := range []int{3, 1, 5, 0, 2} {
				batch := noisy(corpusBatch(linearCase), step)
				want := must(alone.Step(t.Context(), batch))
				results, errs := stepTogether(t.Context(), pair, batch, cut)
				check(t, errors.Join(errs[:]...))
				wantNear(t, "loss", results[1].Loss, want.Loss)
			}
			wantAllClose(t, pair[0].Weights(), alone.Weights(), 1e-5)
			wantSameState(t, pair[1], state(t, pair[0]))
			if pair[1].Progress() != alone.Progress() {
				t.Errorf("progress is %+v, want %+v", pair[1].Progress(), alone.Progress())
			}
		})
	}
}

func TestAGroupSharesItsStatisticsAndItsRefusals(t *testing.T) {
	pair, batch := newPair(t, batchNormCase, crossEntropy), corpusBatch(batchNormCase)
	for _, cut := range []int{3, 5} {
		_, errs := stepTogether(t.Context(), pair, batch, cut)
		check(t, errors.Join(errs[:]...))
	}
	before := state(t, pair[0])
	batch["input"].Float32s()[0] = float32(math.NaN())
	_, errs := stepTogether(t.Context(), pair, batch, 3)
	for rank, err := range errs {
		if !errors.Is(err, optimizer.ErrNotFinite) {
			t.Errorf("rank %d: got %v", rank, err)
		}
		wantSameState(t, pair[rank], before)
	}
}
