package train_test

import (
	"bytes"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func TestTrainersOfABackboneLearnAsIfEachWereAlone(t *testing.T) {
	model, batch := corpusModel(dropoutCase), corpusBatch(dropoutCase)
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.DefaultAdam(), Standardize: train.Standardize{Inputs: []string{"input"}}}
	backbone := must(train.NewBackbone(orttest.Runtime(t), model, config))
	users := make([]*train.Trainer, 3)
	var group sync.WaitGroup
	for i := range users {
		group.Go(func() {
			user := must(backbone.New())
			for step := range 4 {
				must(user.Step(t.Context(), noisy(batch, 10*i+step)))
				saved := state(t, user)
				check(t, user.Close())
				user = must(backbone.Load(bytes.NewReader(saved)))
			}
			users[i] = user
		})
	}
	group.Wait()
	for i, user := range users {
		alone := newTrainer(t, model, config)
		for step := range 4 {
			must(alone.Step(t.Context(), noisy(batch, 10*i+step)))
		}
		wantSameState(t, user, state(t, alone))
		wantAllClose(t, must(user.Predict(t.Context(), batch)), must(alone.Predict(t.Context(), batch)), 0)
	}
	if _, err := backbone.Load(bytes.NewReader(state(t, users[0])[:100])); !errors.Is(err, train.ErrCheckpointDamaged) {
		t.Errorf("loading a state that is cut short gave %v", err)
	}
	check(t, backbone.Close())
	if _, err := users[0].Step(t.Context(), batch); !errors.Is(err, train.ErrClosed) {
		t.Errorf("a step after the backbone has closed gave %v", err)
	}
}

// digitsHead returns a backbone whose trainers each learn a head of 5,130 weights, and a row for them.
func digitsHead(t testing.TB) (*train.Backbone, train.Batch) {
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.DefaultAdam(), Train: []string{"head"}}
	model := must(must(graph.OpenFS(models.Files, "digits_cnn.onnx")).WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 10}))
	backbone := must(train.NewBackbone(orttest.Runtime(t), model, config))
	t.Cleanup(func() { check(t, backbone.Close()) })
	return backbone, train.Batch{"input": must(tensor.Zeros(tensor.Float32, 1, 1, 8, 8)), graph.Target: tensor.Vector[int64](3)}
}

func TestATrainerOfABackboneTakesLittleMoreThanItsState(t *testing.T) {
	backbone, row := digitsHead(t)
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC() // The first only marks what pools and finalizers hold.
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	newUser := func() *train.Trainer {
		user := must(backbone.New())
		must(user.Step(t.Context(), row))
		must(user.Predict(t.Context(), row))
		return user
	}
	own := float64(len(state(t, newUser())))
	users, before := make([]*train.Trainer, 100), heap()
	for i := range users {
		users[i] = newUser()
	}
	each := (heap() - before) / float64(len(users))
	if t.Logf("%.0f bytes of memory for %.0f of state", each, own); each > 1.5*own {
		t.Error("that is more than 1.5 times as much")
	}
	runtime.KeepAlive(users)
	if left := (heap() - before) / 100; left > own/10 {
		t.Errorf("each trainer that was dropped has left %.0f bytes", left)
	}
}

func BenchmarkBackbone(b *testing.B) {
	backbone, row := digitsHead(b)
	user := must(backbone.New())
	must(user.Step(b.Context(), row))
	saved := state(b, user)
	b.Run("New", func(b *testing.B) {
		for b.Loop() {
			must(backbone.New())
		}
	})
	b.Run("Load", func(b *testing.B) {
		for b.Loop() {
			must(backbone.Load(bytes.NewReader(saved)))
		}
	})
}
