package scaffold

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// sampleRows returns how many rows decide a question about the values: fewer where each is large.
func (p *planner) sampleRows() int { return min(max((1<<18)/max(p.inputWidth(), 1), 16), 256) }

func sampleOf(set *data.Set, rows int) (data.Batch, error) {
	epoch := set.Epoch(data.Order{BatchSize: rows, Shuffle: true})
	defer epoch.Close()
	return epoch.Next()
}

// load reads the training data as the document says so far.
func (p *planner) load(ctx context.Context) (*data.Set, error) {
	written, err := p.config()
	if err != nil {
		return nil, err
	}
	o := written.Data.Options()
	// Standardize is not chosen yet, and makes the reader check that it would do some good.
	o.GuessArrays, o.Standardize = true, o.Standardize || !p.given.Given("data.standardize") && p.whyRaw() == ""
	return data.Load(ctx, files.Source(string(p.given.Data.Train), written.Data.Table()), p.task, nil, o)
}

// fitsAlready reports whether the model, as it is, makes at most half the errors of a constant guess.
func (p *planner) fitsAlready(ctx context.Context, sample data.Batch) bool {
	trainer, err := train.New(p.runtime, p.model, train.Config{Loss: p.task.Loss, Tracked: p.given.Model.Tracked})
	if err != nil {
		return false // prove reports it
	}
	defer trainer.Close()
	result, err := trainer.Evaluate(ctx, sample)
	if err != nil {
		return false
	}
	board := train.NewScoreboard(p.task.Loss, p.sampleRows())
	board.Add(result, sample[data.Target])
	scores := board.Total()
	if scores.Measure == metric.Accuracy {
		return 1-scores.Model < (1-scores.Typical)/2
	}
	return scores.Model < scores.Typical/2
}

// prove does what training will with the finished config: it reads the validation data, builds the
// gradient graph and takes a step.
func (p *planner) prove(ctx context.Context, set *data.Set) error {
	written, err := p.config()
	if err == nil {
		err = p.checkValidation(ctx, written, set)
	}
	if err != nil {
		return err
	}
	method, err := written.Optimizer.Method(func(patterns []string) ([]string, error) { return p.model.Select(patterns, nil) })
	if err != nil {
		return usererr.Mark(err)
	}
	model := written.Model
	trainer, err := train.New(p.runtime, p.model, train.Config{
		Loss: p.task.Loss, Optimizer: method, Train: model.Train, Freeze: model.Freeze,
		NoDropout: !model.Dropout, BatchNorm: model.BatchNormMode(), Tracked: model.Tracked, Estimator: model.Estimator.Factory(),
	})
	if err != nil {
		return err
	}
	batch, err := sampleOf(set, min(2, written.Data.BatchSize))
	if err == nil {
		_, err = trainer.Step(ctx, batch)
	}
	if err != nil {
		err = fmt.Errorf("the first step would fail: %w", err)
	}
	return errors.Join(err, trainer.Close())
}

func (p *planner) checkValidation(ctx context.Context, written *config.Config, set *data.Set) error {
	d, stopping := written.Data, written.Run.EarlyStopping
	switch {
	case stopping.Patience > 0 && d.Validation == "" && d.ValidationSplit == 0:
		return usererr.Errorf("run.early_stopping needs data.validation or data.validation_split")
	case stopping.Patience > 0 && !metric.Applies(stopping.Metric, p.task.Kind, p.task.Classes()):
		return usererr.Errorf("run.early_stopping.metric is %s, which a run under %s does not have", stopping.Metric, p.task.Loss.Kind)
	case d.ValidationSplit > 0:
		_, _, err := set.Split(d.ValidationSplit, written.Run.Seed)
		return err
	case d.Validation == "":
		return nil
	}
	held, err := data.Load(ctx, files.Source(string(d.Validation), d.Table()), p.task, set.Schema(), d.Options())
	if err != nil {
		return err
	}
	return held.Close()
}
