package train_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// everyKindOfState trains the dropout case with all that a checkpoint must hold.
func everyKindOfState(method optimizer.Method) train.Config {
	return train.Config{
		Loss: graph.CrossEntropy(), Optimizer: method, Train: []string{"1.*t", "1.bias", "9.bias"}, Seed: 7, Replay: 12,
		Schedule:    optimizer.Warmup(3, optimizer.Cosine(20, 0.1)),
		Standardize: train.Standardize{Inputs: []string{"input"}},
		Estimator: func(name string, size int) (optimizer.Estimator, error) {
			if strings.HasSuffix(name, "mean") {
				return alise.DefaultEstimator().New(size)
			}
			return nil, nil
		},
	}
}

func everyOptimizer() map[string]optimizer.Method {
	sampled := vekf.Default()
	sampled.Fisher = optimizer.FisherSampled
	return map[string]optimizer.Method{
		"sgd": optimizer.DefaultSGD(), "adamw": optimizer.DefaultAdamW(), "alise": alise.DefaultAdam(),
		"vekf": vekf.Default(), "vekf-sampled": sampled, "multiscale": vekf.DefaultFixedRate(), "full-ekf": vekf.DefaultFull(),
	}
}

func learn(t *testing.T, trainer *train.Trainer, from, to int) {
	batch := corpusBatch(dropoutCase)
	for step := from; step < to; step++ {
		must(trainer.Step(t.Context(), noisy(batch, step)))
	}
}

func TestRestoringContinuesBitForBit(t *testing.T) {
	const steps = 8
	for name, method := range everyOptimizer() {
		t.Run(name, func(t *testing.T) {
			config, dir := everyKindOfState(method), t.TempDir()
			unbroken := newTrainer(t, corpusModel(dropoutCase), config)
			unbroken.SetNote("position", "line 12")
			stops := map[int]string{0: "start", 1: "first", 5: "middle"}
			for step := range steps {
				if name, ok := stops[step]; ok {
					check(t, unbroken.Save(filepath.Join(dir, name)))
				}
				learn(t, unbroken, step, step+1)
			}
			want := state(t, unbroken)
			config.Seed++ // the checkpoint's seed wins
			for step, name := range stops {
				for _, trainer := range []*train.Trainer{newTrainer(t, corpusModel(dropoutCase), config), unbroken} {
					check(t, trainer.Restore(filepath.Join(dir, name)))
					learn(t, trainer, step, steps)
					wantSameState(t, trainer, want)
				}
			}
			if notes := must(train.OpenCheckpoint(filepath.Join(dir, "first"))).Notes; notes["position"] != "line 12" {
				t.Errorf("the notes are %v", notes)
			}
		})
	}
}

func TestACheckpointThatDoesNotFitIsRefusedByName(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.ckpt")
	saved := newTrainer(t, corpusModel(dropoutCase), everyKindOfState(alise.DefaultAdam()))
	learn(t, saved, 0, 4)
	check(t, saved.Save(path))
	for want, change := range map[string]func(*train.Config, *string){
		"another model":    func(_ *train.Config, model *string) { *model = batchNormCase },
		`"9.weight"`:       func(c *train.Config, _ *string) { c.Train = append(c.Train, "9.weight") },
		`"9.bias"`:         func(c *train.Config, _ *string) { c.Freeze = []string{"9.bias"} },
		"alise":            func(c *train.Config, _ *string) { c.Optimizer = optimizer.DefaultAdamW() },
		"BatchNorm":        func(c *train.Config, _ *string) { c.BatchNorm = graph.BatchNormFrozen },
		"fixed decay":      func(c *train.Config, _ *string) { c.Estimator = nil },
		"standardises":     func(c *train.Config, _ *string) { c.Standardize = train.Standardize{} },
		"replay reservoir": func(c *train.Config, _ *string) { c.Replay = 5 },
	} {
		config, model := everyKindOfState(alise.DefaultAdam()), dropoutCase
		change(&config, &model)
		trainer := newTrainer(t, corpusModel(model), config)
		learn(t, trainer, 0, 1)
		before := state(t, trainer)
		if err := trainer.Restore(path); !errors.Is(err, train.ErrCheckpointMismatch) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		wantSameState(t, trainer, before)
	}
}

func TestTheStoreFallsBackFromADamagedCheckpoint(t *testing.T) {
	dir, config := t.TempDir(), everyKindOfState(alise.DefaultAdam())
	store, trainer := must(train.OpenStore(dir, 2)), newTrainer(t, corpusModel(dropoutCase), config)
	defer store.Close()
	if _, err := train.OpenStore(dir, 2); !errors.Is(err, train.ErrLocked) {
		t.Errorf("a second open: %v", err)
	}
	if restored := must(store.Restore(trainer)); restored.Path != "" {
		t.Errorf("an empty store restored %v", restored)
	}
	learn(t, trainer, 0, 1)
	older, want := must(store.Save(trainer)), state(t, trainer)
	learn(t, trainer, 1, 2)
	newest := must(store.Save(trainer))
	check(t, os.Truncate(newest, 100))

	restored := must(store.Restore(trainer))
	if restored.Path != older || len(restored.Damaged) != 1 || !errors.Is(restored.Damaged[0], train.ErrCheckpointDamaged) {
		t.Errorf("got %+v", restored)
	}
	wantSameState(t, trainer, want)
}

func TestDivergedWeightsReplaceNoFile(t *testing.T) {
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{Loss: graph.MSE(), Optimizer: optimizer.SGD{LearningRate: 1e38}})
	batch := corpusBatch(linearCase)
	batch["target"].Float32s()[0] = 1e6
	must(trainer.Step(t.Context(), batch))
	path := filepath.Join(t.TempDir(), "file")
	for _, write := range []func(string) error{trainer.Save, trainer.Export} {
		if err := write(path); !errors.Is(err, optimizer.ErrNotFinite) {
			t.Errorf("got %v", err)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("a file was written")
	}
}

func TestExportNeedsNoRuntime(t *testing.T) {
	config, path := everyKindOfState(vekf.Default()), filepath.Join(t.TempDir(), "state.ckpt")
	trained := newTrainer(t, corpusModel(dropoutCase), config)
	learn(t, trained, 0, 2)
	check(t, trained.Save(path))
	offline := must(train.New(nil, corpusModel(dropoutCase), config))
	check(t, offline.Restore(path))
	if string(must(must(offline.Model()).Bytes())) != string(must(must(trained.Model()).Bytes())) {
		t.Error("the exports differ")
	}
}

func TestACheckpointDescribesATrainerThatOnlyPredicts(t *testing.T) {
	trained := newTrainer(t, corpusModel(dropoutCase), everyKindOfState(vekf.Default()))
	learn(t, trained, 0, 3)
	saved := state(t, trained)
	if _, err := train.ReadCheckpoint(bytes.NewReader(saved[:len(saved)-1])); !errors.Is(err, train.ErrCheckpointDamaged) {
		t.Errorf("a short read: %v", err)
	}
	read := must(train.ReadCheckpoint(bytes.NewReader(saved)))
	if read.Steps != 3 || !slices.Equal(read.Weights, []string{"1.bias", "1.weight", "9.bias"}) {
		t.Errorf("%d steps of %q", read.Steps, read.Weights)
	}
	predictor := must(train.New(orttest.Runtime(t), corpusModel(dropoutCase), train.Config{
		Train: read.Weights, BatchNorm: read.BatchNorm, Tracked: read.Tracked, Standardize: read.Standardize,
	}))
	defer predictor.Close()
	check(t, predictor.Load(read))
	batch := corpusBatch(dropoutCase)
	wantAllClose(t, must(predictor.Predict(t.Context(), batch)), must(trained.Predict(t.Context(), batch)), 0)
	_, stepErr := predictor.Step(t.Context(), batch)
	for _, err := range []error{stepErr, predictor.SaveTo(&bytes.Buffer{})} {
		if !errors.Is(err, train.ErrInvalidConfig) || !strings.Contains(err.Error(), "no optimizer") {
			t.Errorf("got %v", err)
		}
	}
}
