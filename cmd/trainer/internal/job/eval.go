package job

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// Eval scores a run's model on a file, or for "" on the run's validation data.
func Eval(ctx context.Context, cfg *config.Config, options Options, data string) (Summary, error) {
	t, err := openTrained(ctx, cfg, options)
	if err != nil {
		return Summary{}, err
	}
	defer t.trainer.Close()
	whole, set, err := t.evalData(ctx, cmp.Or(data, string(cfg.Data.Validation)))
	if err != nil {
		return Summary{}, err
	}
	defer whole.Close()
	start := time.Now()
	totals, _, err := t.evaluate(ctx, t.trainer, set, t.inferenceBatch(set))
	if err != nil {
		return Summary{}, err
	}
	if !totals.Finite() {
		return Summary{}, errors.New("the loss is not finite on this data: look for extreme values in it")
	}
	return Summary{
		Steps: t.trainer.Progress().Steps, Examples: int64(set.Len()), Seconds: time.Since(start).Seconds(),
		Validation: totals.Scores(),
	}, nil
}

// evalData opens a file, or for "" the training data. It returns that and the part to score.
func (t *trained) evalData(ctx context.Context, path string) (whole, part *dataset.Set, err error) {
	data := t.Config.Data
	if path == "" && (data.ValidationSplit == 0 || data.Train == "") {
		return nil, nil, usererr.Errorf("the config has no validation data, so name a file with --data")
	}
	if whole, err = t.openData(ctx, cmp.Or(path, string(data.Train)), t.schema); err != nil || path != "" {
		return whole, whole, err
	}
	if _, part, err = whole.SplitByPosition(data.ValidationSplit, t.Config.Run.Seed); err != nil {
		return nil, nil, errors.Join(err, whole.Close())
	}
	return whole, part, nil
}
