package train_test

import (
	"bytes"
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// counter sets every weight to the step's number, yielding as it goes so that a torn read is likely.
type counter struct{ spy }

func (c *counter) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	c.parameters = parameters
	return c, nil
}

func (c *counter) Update(step optimizer.Step) error {
	for _, parameter := range c.parameters {
		for i := range parameter.Value {
			parameter.Value[i] = float32(step.Number)
			runtime.Gosched()
		}
	}
	return nil
}

func TestPredictionsSeeWholeUpdatesUntilClose(t *testing.T) {
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Optimizer: &counter{}})
	batch := corpusBatch(linearCase)
	must(trainer.Step(t.Context(), batch))

	var group sync.WaitGroup
	untilClosed := func(call func() error) {
		group.Go(func() {
			var err error
			for err == nil {
				err = call()
			}
			if !errors.Is(err, train.ErrClosed) {
				t.Error(err)
			}
		})
	}
	for size := 1; size <= 8; size++ {
		ones := train.Batch{"input": tensor.MustNew(slices.Repeat([]float32{1}, size*5), size, 5)}
		untilClosed(func() error {
			outputs, err := trainer.Predict(t.Context(), ones)
			if err != nil {
				return err
			}
			// Five weights and a bias, all equal.
			if int(outputs["output"].At(0))%6 != 0 {
				return errors.New("a prediction saw half an update")
			}
			return nil
		})
	}
	untilClosed(func() error { _, err := trainer.Step(t.Context(), batch); return err })
	untilClosed(func() error { _, err := trainer.Model(); return err })
	path := t.TempDir() + "/state.ckpt"
	for range 20 {
		for range 10 {
			must(trainer.Step(t.Context(), batch))
		}
		check(t, trainer.Save(path))
	}
	check(t, trainer.Close())
	group.Wait()
}

// stalling is a counter whose updates each wait to be let through.
type stalling struct {
	counter
	entered, proceed chan struct{}
}

func (s *stalling) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	s.parameters = parameters
	return s, nil
}

func (s *stalling) Update(step optimizer.Step) error {
	err := s.counter.Update(step)
	s.entered <- struct{}{}
	<-s.proceed
	return err
}

func TestPredictionsGoOnDuringAnUpdateAndSeeItAfterwards(t *testing.T) {
	method := &stalling{entered: make(chan struct{}), proceed: make(chan struct{})}
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Optimizer: method})
	ones := train.Batch{"input": tensor.MustNew([]float32{1, 1, 1, 1, 1}, 1, 5)}
	predict := func() float64 { return must(trainer.Predict(t.Context(), ones))["output"].At(0) }
	predict()
	for step, published := 0.0, false; step < 4; step++ {
		var stepping sync.WaitGroup
		stepping.Go(func() { must(trainer.Step(t.Context(), corpusBatch(linearCase))) })
		<-method.entered
		if !published { // The first prediction to meet an update waits for it.
			stepping.Go(func() { predict() })
			for ; !published; runtime.Gosched() {
				published = trainer.HasMetAPrediction()
			}
		} else if got := predict(); got != 6*(step-1) {
			t.Errorf("during step %v the prediction is %v, want the last step's", step, got)
		}
		method.proceed <- struct{}{}
		if stepping.Wait(); predict() != 6*step {
			t.Errorf("after step %v the prediction is %v", step, predict())
		}
	}
}

func TestAPublishedCopyHoldsTheScalesAndStatistics(t *testing.T) {
	batch := corpusBatch(batchNormCase)
	config := train.Config{Loss: graph.CrossEntropy(), Standardize: train.Standardize{Inputs: []string{"input"}}}
	plain, publishing := newTrainer(t, corpusModel(batchNormCase), config), newTrainer(t, corpusModel(batchNormCase), config)
	publishing.MeetAPrediction()
	untrained := state(t, plain)
	compare := func() {
		t.Helper()
		want := must(plain.Predict(t.Context(), batch))
		wantAllClose(t, must(publishing.Predict(t.Context(), batch)), want, 0)
		frozen := must(publishing.Frozen())
		wantAllClose(t, must(frozen.Predict(t.Context(), batch)), want, 1e-5)
		if must(frozen.Model()).Hash() != must(plain.Model()).Hash() {
			t.Error("a frozen trainer exports another model")
		}
		check(t, frozen.Close())
	}
	for step := range 3 {
		must(plain.Step(t.Context(), noisy(batch, step)))
		must(publishing.Step(t.Context(), noisy(batch, step)))
		compare()
	}
	for _, trainer := range []*train.Trainer{plain, publishing} {
		check(t, trainer.Load(must(train.ReadCheckpoint(bytes.NewReader(untrained)))))
	}
	compare()
	if plain.HasMetAPrediction() {
		t.Error("a trainer that takes turns with its predictions copies its weights")
	}
}
