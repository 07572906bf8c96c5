package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/goengine"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/prediction"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// adopted starts the keys for which the checkpoint's value holds, whatever the config says now. A
// run that was trained with --set flags can so be used without them.
var adopted = []string{
	"model.", "optimizer.", "run.seed", "data.target", "data.columns", "data.drop", "data.inputs", "data.categorical", "data.classes",
	"data.time", "data.weight", "data.window", "data.horizon", "data.series", "data.id", "data.text", "data.hash", "data.max_tokens", "data.fill", "data.image.",
}

// load opens the run's result, or the model that stands in for the config. The runtime may be nil.
func (j *Job) load(ctx context.Context, runtime *onnxrt.Runtime) (*fit.Predictor, error) {
	model, run, err := j.startingModel(ctx)
	if err != nil {
		return nil, err
	}
	if run.Journalled && runtime == nil {
		runtime, _ = j.Runtime() // Without one, loading warns of the rows that it leaves out.
	}
	reading, err := j.readingConfig(model)
	if err == nil && run.Journalled && model != nil && run.Settings["optimizer.name"] != "" { // A Go program's run has no config to go by.
		err = j.setUpdates(&reading, model)
	}
	if err != nil {
		return nil, err
	}
	if j.Config.ModelOnly {
		reading.Dir = ""
	}
	predictor, err := fit.Load(runtime, model, reading)
	if errors.Is(err, fit.ErrNoRun) {
		return nil, fmt.Errorf(`%w: start one with "trainer train"`, err)
	}
	return predictor, err
}

// startingModel returns the model that the run's checkpoints belong to. It returns nil where the
// run's export must serve instead.
func (j *Job) startingModel(ctx context.Context) (model *graph.Model, run fit.Stored, err error) {
	c := j.Config
	if !c.ModelOnly {
		stored, err := fit.Describe(string(c.Run.Dir))
		if errors.Is(err, fit.ErrNoRun) {
			return nil, run, nil
		}
		if err == nil {
			err = usererr.Mark(c.Adopt(stored.Settings, adopted...))
		}
		if err != nil {
			return nil, run, err
		}
		run = *stored
	}
	model, _, err = j.OpenModel(ctx)
	if errors.Is(err, errNoRuntime) && !c.ModelOnly {
		return nil, run, nil
	}
	return model, run, err
}

// errNoRuntime is what a job that must not use ONNX Runtime meets when it attaches a head.
var errNoRuntime = usererr.Errorf("model.head needs ONNX Runtime")

// Eval scores a run's model on a file, or for "" on the run's validation data. Losses may name a
// file for the loss of each row.
func (j *Job) Eval(ctx context.Context, path, losses string) (Summary, error) {
	runtime, err := j.Runtime()
	if err != nil {
		return Summary{}, err
	}
	predictor, err := j.load(ctx, runtime)
	if err != nil {
		return Summary{}, err
	}
	defer predictor.Close()
	start := time.Now()
	var result fit.Evaluation
	if training := j.Config.Data.Train; path != "" {
		if result, err = predictor.Evaluate(ctx, j.source(config.Path(path))); err == nil && losses != "" {
			err = j.writeLosses(ctx, predictor, path, losses)
		}
	} else if _, gone := os.Stat(string(training)); gone != nil && j.Config.Data.Validation != "" {
		result, err = predictor.Validate(ctx, nil)
	} else {
		result, err = predictor.Validate(ctx, j.source(training))
	}
	if errors.Is(err, fit.ErrNoValidation) {
		err = fmt.Errorf("%w, so name a file with --data", err)
	}
	return Summary{Steps: predictor.Progress().Steps, Examples: int64(result.Rows), Seconds: time.Since(start).Seconds(), Validation: result.Scores}, err
}

// Export writes a run's model to a file, or for "" to its place in the run folder.
func (j *Job) Export(ctx context.Context, out string) (Summary, error) {
	out = cmp.Or(out, j.inRunDir(fit.ModelName))
	if err := errors.Join(j.checkNotInput(out), j.checkNotAnswers(out)); err != nil {
		return Summary{}, err
	}
	predictor, err := j.load(ctx, nil)
	if err != nil {
		return Summary{}, err
	}
	defer predictor.Close()
	start, progress := time.Now(), predictor.Progress()
	model, err := predictor.Model()
	if err = cmp.Or(err, makeRoom(out)); err == nil {
		err = model.Save(out)
	}
	return Summary{Steps: progress.Steps, Examples: progress.Examples, Seconds: time.Since(start).Seconds(), Model: out}, err
}

// PredictOptions says what to predict and where the answers go.
type PredictOptions struct {
	Data string
	// Out names a file. If it is empty the answers go to standard output.
	Out      string
	Style    prediction.Style
	Raw      bool
	Interval float64
	GoEngine bool
}

// Predict writes a run's answer for each row of a file.
func (j *Job) Predict(ctx context.Context, o PredictOptions) (summary Summary, err error) {
	if sameFile(o.Out, o.Data) {
		return Summary{}, usererr.Errorf("writing %s would replace the data", o.Out)
	}
	if err := errors.Join(j.checkNotInput(o.Out), j.checkNotAnswers(o.Out), j.checkNotRunFile(o.Out)); err != nil {
		return Summary{}, err
	}
	predictor, engine, err := j.loadEngine(ctx, o.GoEngine)
	if err != nil {
		return Summary{}, err
	}
	defer predictor.Close()
	start := time.Now()
	write := func(out io.Writer) error {
		answers := prediction.NewWriter(out, o.Style)
		err := predictor.AnswerAll(ctx, j.source(config.Path(o.Data)), fit.AnswerOptions{Raw: o.Raw, Interval: o.Interval, Engine: engine},
			func(file string, answer data.Answer) error {
				summary.Examples += int64(min(len(answer.Parts), 1))
				return answers.Write(file, answer)
			})
		if err != nil {
			return err
		}
		return answers.Close()
	}
	if o.Out == "" {
		err = write(j.Stdout)
	} else if err = makeRoom(o.Out); err == nil {
		err = prediction.WriteFile(o.Out, j.note, write)
	}
	summary.Steps, summary.Seconds = predictor.Progress().Steps, time.Since(start).Seconds()
	return summary, err
}

// loadEngine returns a nil engine for ONNX Runtime.
func (j *Job) loadEngine(ctx context.Context, inGo bool) (*fit.Predictor, fit.Engine, error) {
	if !inGo {
		runtime, err := j.Runtime()
		if err != nil {
			return nil, nil, fmt.Errorf("%w\nA dense model can do without ONNX Runtime: add --engine go", err)
		}
		predictor, err := j.load(ctx, runtime)
		return predictor, nil, err
	}
	j.Runtime = func() (*onnxrt.Runtime, error) { return nil, errNoRuntime }
	predictor, err := j.load(ctx, nil)
	if err != nil {
		return nil, nil, err
	}
	var engine *goengine.Engine
	model, err := predictor.Model()
	if err == nil {
		engine, err = goengine.Load(model)
	}
	if err != nil {
		return nil, nil, errors.Join(err, predictor.Close())
	}
	return predictor, engine.Predict, nil
}
