package job

import (
	"context"
	"io"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/goengine"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/prediction"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// PredictOptions says what to predict and where the answers go.
type PredictOptions struct {
	Data string
	// Out names a file. If it is empty the answers go to Stdout.
	Out    string
	Stdout io.Writer
	Style  prediction.Style
}

// predictor maps a batch to the model's outputs.
type predictor func(context.Context, train.Batch) (train.Batch, error)

// Predict writes a run's answer for each row of a file. With no runtime it uses the Go engine.
func Predict(ctx context.Context, cfg *config.Config, options Options, request PredictOptions) (Summary, error) {
	if err := request.check(cfg); err != nil {
		return Summary{}, err
	}
	t, err := openTrained(ctx, cfg, options)
	if err != nil {
		return Summary{}, err
	}
	defer t.trainer.Close()
	predict := t.trainer.Predict
	if options.Runtime == nil {
		if predict, err = t.goPredictor(); err != nil {
			return Summary{}, err
		}
	}
	t.Data.Unlabelled = true
	set, err := t.openData(ctx, request.Data, t.schema)
	if err != nil {
		return Summary{}, err
	}
	defer set.Close()

	start := time.Now()
	err = request.deliver(func(out io.Writer) error {
		return t.answer(ctx, set, predict, t.Predictions(out, request.Style, set.Schema))
	})
	return Summary{
		Steps: t.trainer.Progress().Steps, Examples: int64(set.Len()), Seconds: time.Since(start).Seconds(),
	}, err
}

func (t *trained) answer(ctx context.Context, set *dataset.Set, predict predictor, answers *prediction.Writer) error {
	answers.Skip(set.Skipped())
	files := set.Files()
	err := eachBatch(ctx, set, t.order(t.inferenceBatch(set)), func(batch train.Batch, rows int) error {
		outputs, err := predict(ctx, batch)
		if err != nil {
			return err
		}
		names := files[:min(rows, len(files))]
		files = files[len(names):]
		return answers.Write(outputs, rows, names)
	})
	if err != nil {
		return err
	}
	return answers.Close()
}

// deliver gives write the place for the answers. A file appears whole or not at all.
func (o PredictOptions) deliver(write func(io.Writer) error) error {
	if o.Out == "" {
		return write(o.Stdout)
	}
	if err := makeRoom(o.Out); err != nil {
		return err
	}
	return atomicfile.Write(o.Out, write)
}

func (o PredictOptions) check(cfg *config.Config) error {
	if sameFile(o.Out, o.Data) {
		return usererr.Errorf("writing %s would replace the data", o.Out)
	}
	return checkNotInput(o.Out, cfg)
}

// Predictions returns a writer that turns the model's outputs into answers in the user's terms.
func (s *Setup) Predictions(out io.Writer, style prediction.Style, schema func() *dataset.Schema) *prediction.Writer {
	return prediction.NewWriter(out, style, prediction.Model{Task: s.Task, Schema: schema})
}

func (t *trained) goPredictor() (predictor, error) {
	model, err := t.trainer.Model()
	if err != nil {
		return nil, err
	}
	engine, err := goengine.Load(model)
	if err != nil {
		return nil, err
	}
	return engine.Predict, nil
}
