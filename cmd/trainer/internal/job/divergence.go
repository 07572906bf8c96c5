package job

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// How many times its first value a finite loss must be to count as diverged, and to earn a warning.
const (
	explosion = 1e4
	setback   = 100
)

var errExploded = errors.New("the loss has exploded")

// measureStart builds the gradient graph, and on new data notes the loss that divergence is judged by.
func (e *epochs) measureStart(ctx context.Context, newData bool) (err error) {
	rows := e.Config.Data.BatchSize
	if e.Group != nil {
		rows = divideUp(rows, e.Group.Size())
	}
	if e.firstRows, err = e.trainSet.Example(rows); err != nil {
		return err
	}
	result, err := e.Trainer.Accumulate(ctx, e.firstRows)
	e.Trainer.Discard()
	if err != nil {
		return err
	}
	loss := result.Loss
	if e.Task.Kind == graph.TargetClasses && result.Scores != nil {
		e.Task.Loss.ClassAxis = &result.ClassAxis
	}
	e.ShowWarnings()
	if !newData {
		return nil
	}
	if math.IsNaN(loss) || math.IsInf(loss, 0) {
		return usererr.Errorf("the loss is %v before any training. Look for huge values in %s, or set data.standardize: true",
			loss, e.Config.Data.Train)
	}
	e.FirstLoss = loss
	return nil
}

// probe returns a batch's training loss, and leaves no trace in the trainer.
func (e *epochs) probe(ctx context.Context, batch train.Batch) (float64, error) {
	defer e.Trainer.Discard()
	result, err := e.Trainer.Accumulate(ctx, batch)
	return result.Loss, err
}

func (e *epochs) exploded(loss float64) bool {
	return !(loss <= explosion*max(math.Abs(e.FirstLoss), 1))
}

// checkHealth fails if the model is far worse than at the start on both its first rows and its
// latest. Either alone could be an outlier, or data whose scale changes.
func (e *epochs) checkHealth(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	loss, err := e.probe(ctx, e.firstRows)
	if err != nil || !e.exploded(loss) {
		return err
	}
	if e.latestBatch != nil {
		if latest, err := e.probe(ctx, e.latestBatch); err != nil || !e.exploded(latest) {
			return err
		}
	}
	return fmt.Errorf("%w, from %.3g at the start to %.3g at step %d", errExploded, e.FirstLoss, loss, e.steps)
}

// warnIfWorse speaks of a run that ends far worse than it began, though it never exploded.
func (e *epochs) warnIfWorse(loss float64) {
	if loss > setback*max(math.Abs(e.FirstLoss), 1) {
		e.Console.Warnf("the training loss rose from %.3g to %.3g. Things to try:\n  %s", e.FirstLoss, loss, e.remedies())
	}
}

// Diverged writes the report, and adds to the cause of a divergence what is left of the run, and what to try.
func (r *Run) Diverged(cause error) error {
	kept := "Nothing was saved."
	if !r.leads() {
		kept = "Rank 0 keeps the last good checkpoint, if it has saved one."
	} else if r.lastSaved != "" {
		kept = fmt.Sprintf("The last good checkpoint is kept: %s. Add --allow-changes to go on from it, or --fresh.", r.lastSaved)
	}
	if r.leads() && r.writeReport(nil) == nil {
		kept += "\nThe curves up to here are in " + r.folder.path(reportName) + "."
	}
	return fmt.Errorf("training diverged: %w\n%s\nThings to try:\n  %s", cause, kept, r.remedies())
}

func (r *Run) remedies() string {
	cfg := r.Config
	var remedies []string
	if cfg.Optimizer.Reads("learning_rate") {
		remedies = append(remedies, "divide optimizer.learning_rate by 10")
	}
	if cfg.Optimizer.ClipNorm == 0 {
		remedies = append(remedies, "set optimizer.clip_norm: 1")
	}
	if !cfg.Data.Standardize {
		what := "inputs"
		if r.Task.Kind == graph.TargetValues {
			what = "inputs or targets"
		}
		remedies = append(remedies, "set data.standardize: true, if "+what+" are far from unit scale")
	}
	remedies = append(remedies, "look for extreme values in the data")
	return strings.Join(remedies, "\n  ")
}
