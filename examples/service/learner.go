package main

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

const keptCheckpoints = 3

// learner is a trainer and the folder of its checkpoints.
type learner struct {
	trainer    *train.Trainer
	store      *train.Store
	savedSteps atomic.Int64
	saveFailed atomic.Bool
}

func openLearner(runtime *onnxrt.Runtime, dir string) (*learner, error) {
	model, err := graph.OpenFS(models.Files, "digits_mlp.onnx")
	if err != nil {
		return nil, err
	}
	l := &learner{}
	// The EKF has no rate to tune, which suits a service that nobody watches.
	l.trainer, err = train.New(runtime, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: vekf.Default()})
	if err != nil {
		return nil, err
	}
	if l.store, err = train.OpenStore(dir, keptCheckpoints); err != nil {
		return nil, errors.Join(err, l.trainer.Close())
	}
	restored, err := l.store.Restore(l.trainer)
	if err != nil {
		return nil, errors.Join(err, l.close())
	}
	for _, damage := range restored.Damaged {
		slog.Warn("passed over a damaged checkpoint", "cause", damage)
	}
	l.savedSteps.Store(l.trainer.Progress().Steps)
	if restored.Path != "" {
		slog.Info("continuing", "checkpoint", restored.Path, "steps", l.savedSteps.Load())
	}
	return l, nil
}

// save writes a checkpoint, unless nothing was learned since the last: flash wears out.
func (l *learner) save() error {
	steps := l.trainer.Progress().Steps
	if steps == l.savedSteps.Load() {
		return nil
	}
	_, err := l.store.Save(l.trainer)
	l.saveFailed.Store(err != nil)
	if err == nil {
		l.savedSteps.Store(steps)
	}
	return err
}

func (l *learner) saveEvery(ctx context.Context, interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			if err := l.save(); err != nil {
				slog.Error("could not save a checkpoint", "cause", err)
			}
		}
	}
}

func (l *learner) close() error { return errors.Join(l.trainer.Close(), l.store.Close()) }
