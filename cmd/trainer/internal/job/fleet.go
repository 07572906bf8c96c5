package job

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// Merge averages the exports in some files, and writes the result to out.
func Merge(paths []string, out string) (Summary, error) {
	start, exports := time.Now(), make([]*graph.Model, len(paths))
	for i, path := range paths {
		if sameFile(out, path) {
			return Summary{}, usererr.Errorf("writing %s would replace one of the models to merge", out)
		}
		if slices.ContainsFunc(paths[:i], func(earlier string) bool { return sameFile(earlier, path) }) {
			return Summary{}, usererr.Errorf("%s is named twice", path)
		}
		var err error
		if exports[i], err = graph.Open(path); err != nil {
			return Summary{}, usererr.Mark(err)
		}
	}
	merged, err := fit.Merge(exports...)
	if refused, ok := errors.AsType[*fit.MergeError](err); ok && refused.Index > 0 {
		return Summary{}, usererr.Errorf("%s cannot be merged with %s: %w", paths[refused.Index], paths[0], refused.Cause)
	} else if ok {
		return Summary{}, usererr.Errorf("%s cannot be merged: %w", paths[0], refused.Cause)
	} else if err != nil {
		return Summary{}, err
	}
	examples, err := strconv.ParseInt(merged.Metadata()[train.ExamplesKey], 10, 64)
	if err = cmp.Or(err, makeRoom(out)); err == nil {
		err = merged.Save(out)
	}
	return Summary{Examples: examples, Seconds: time.Since(start).Seconds(), Model: out}, err
}

// Adopt makes the run take up the weights of an export.
func (j *Job) Adopt(ctx context.Context, path string) (Summary, error) {
	start := time.Now()
	export, err := graph.Open(path)
	if err != nil {
		return Summary{}, usererr.Mark(err)
	}
	run, err := fit.Describe(string(j.Config.Run.Dir))
	if errors.Is(err, fit.ErrNoRun) {
		return Summary{}, usererr.Errorf("there is no run in %s yet: to start one from %s, make that model.path", j.Config.Run.Dir, path)
	} else if err != nil {
		return Summary{}, err
	}
	l, err := j.prepareStored(ctx, run)
	if err != nil {
		return Summary{}, err
	}
	progress, err := fit.Adopt(ctx, l.runtime, l.model, export, l.config)
	return Summary{Steps: progress.Steps, Examples: progress.Examples, Seconds: time.Since(start).Seconds(), Model: j.inRunDir(fit.ModelName)}, err
}
