package train_test

import (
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
