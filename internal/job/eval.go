package job

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/config"
	"github.com/onnxtrain/onnxtrain/internal/dataset"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// Eval scores a run's model on a file, or for "" on the run's validation data.
func Eval(ctx context.Context, cfg *config.Config, options Options, data string) (Summary, error) {
	t, err := openTrained(ctx, cfg, options)
	if err != nil {
		return Summary{}, err
	}
	defer t.trainer.Close()
	set, closeSet, err := t.evalData(ctx, cmp.Or(data, string(cfg.Data.Validation)))
	if err != nil {
		return Summary{}, err
	}
	defer closeSet()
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

func (t *trained) evalData(ctx context.Context, path string) (set *dataset.Set, closeSet func() error, err error) {
	data := t.Config.Data
	if path == "" && (data.ValidationSplit == 0 || data.Train == "") {
		return nil, nil, usererr.Errorf("the config has no validation data, so name a file with --data")
	}
	whole, err := t.openData(ctx, cmp.Or(path, string(data.Train)), t.schema)
	if err != nil {
		return nil, nil, err
	}
	if path != "" {
		return whole, whole.Close, nil
	}
	if _, set, err = whole.Split(data.ValidationSplit, t.Config.Run.Seed); err != nil {
		return nil, nil, errors.Join(err, whole.Close())
	}
	return set, whole.Close, nil
}
