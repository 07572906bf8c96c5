package job

import (
	"context"
	"errors"
	"maps"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/mpi"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// Train learns by epochs. Ranks is nil for one process. An interruption that comes once learning
// has begun is no error: the summary says so.
func (j *Job) Train(ctx context.Context, ranks *mpi.World) (Summary, error) {
	switch j.Config.Data.Train {
	case "":
		return Summary{}, usererr.Errorf("%s: data.train is not set: name the file to learn from", j.Config.File)
	case files.Stdin:
		return Summary{}, usererr.Errorf(`data.train is standard input, which can be read only once: use "trainer stream", or name a file`)
	}
	l, err := j.prepareLearning(ctx, false)
	if err != nil {
		return Summary{}, err
	}
	var waitedAtStart float64
	if ranks != nil {
		if err := j.agreeOnSettings(ranks); err != nil {
			return Summary{}, err
		}
		show := l.config.Observe
		l.config.Epochs.Group, l.config.Observe = ranks, func(event fit.Event) {
			if _, started := event.(fit.Started); started {
				waitedAtStart = ranks.Elapsed().Seconds()
				j.Console.Printf("each batch is split over %d ranks", ranks.Size())
			}
			show(event)
		}
	}
	result, err := fit.Train(ctx, l.runtime, l.model, j.source(j.Config.Data.Train), l.config)
	j.Console.EndProgress()
	if ranks != nil && ranks.Rank() > 0 && result != nil {
		return Summary{}, nil
	}
	if result == nil {
		return Summary{}, j.explainDivergence(err, ranks == nil || ranks.Rank() == 0)
	}
	summary := Summary{
		Steps: result.Steps, Examples: result.Examples, Seconds: result.Seconds, Epochs: result.Epochs, BestEpoch: result.BestEpoch,
		Train: result.Train, Validation: result.Validation, Model: j.inRunDir(fit.ModelName),
	}
	if summary.Interrupted = err != nil; summary.Interrupted && result.Steps > 0 {
		j.Console.Printf("saved %s at step %d; the same command continues from there", j.Config.Run.Dir, result.Steps)
	}
	if ranks != nil {
		summary.Ranks, summary.CommunicationSeconds = ranks.Size(), ranks.Elapsed().Seconds()-waitedAtStart
	}
	summary.Report = j.writeReport(result.Schema, result.Confusion, nil)
	return summary, nil
}

// agreeOnSettings leaves out only what belongs to a machine: its paths and its runtime.
func (j *Job) agreeOnSettings(ranks *mpi.World) error {
	settings := j.Config.Snapshot()
	maps.DeleteFunc(settings, func(key, _ string) bool { return strings.HasPrefix(key, "runtime.") })
	settings["trainer's version"] = j.Version
	return ranks.Agree(settings)
}

// explainDivergence writes the report, and adds to a divergence what is left of the run and what
// to try. It returns any other error as it is.
func (j *Job) explainDivergence(err error, hasFolder bool) error {
	diverged, ok := errors.AsType[*fit.DivergedError](err)
	if !ok {
		return err
	}
	kept := "Nothing was saved."
	if !hasFolder {
		kept = "Rank 0 keeps the last good checkpoint, if it has saved one."
	} else if diverged.Checkpoint != "" {
		kept = "The last good checkpoint is kept: " + diverged.Checkpoint + ". Add --allow-changes to go on from it, or --fresh."
	}
	if hasFolder && diverged.Logged {
		if page := j.writeReport(nil, nil, nil); page != "" {
			kept += "\nThe curves up to here are in " + page + "."
		}
	}
	return errors.Join(err, errors.New(kept+"\n"+j.remedies()))
}

func (j *Job) remedies() string {
	c, remedies := j.Config, []string{"Things to try:"}
	if c.Optimizer.Name == "alise" && c.Optimizer.LearningRate == nil {
		remedies = append(remedies, "set a low optimizer.learning_rate, such as 0.0001, in place of the learned one")
	} else if c.Optimizer.Reads("learning_rate") {
		remedies = append(remedies, "divide optimizer.learning_rate by 10")
	}
	if c.Optimizer.ClipNorm == 0 {
		remedies = append(remedies, "set optimizer.clip_norm: 1")
	}
	if !c.Data.Standardize {
		remedies = append(remedies, "set data.standardize: true, if inputs or targets are far from unit scale")
	}
	return strings.Join(append(remedies, "look for extreme values in the data"), "\n  ")
}
