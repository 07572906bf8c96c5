package fit

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// Adopt takes up an export of the learner's model, such as [Merge] returns, as [train.Trainer.Adopt]
// says. The scores, the waiting rows and the reservoir stay, and [Stream.Trusted] judges the new weights.
//
// The state that it leaves is saved first, so [Learner.Rollback] can undo it. When it returns, the change is on disk.
func (l *Learner) Adopt(ctx context.Context, export *graph.Model) error {
	if err := l.lockToLearn(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	s := &l.stream
	if err := l.keeper.save(); err != nil {
		return err
	}
	schema, err := l.run.adopt(export)
	if err != nil {
		return err
	}
	s.desk.fallBehind()
	l.keeper.changed = true
	if err = l.useSchema(schema); err == nil && s.guard != nil {
		s.guard.Rows++ // A check is skipped if nothing was learned.
		err = s.guard.check(ctx)
	}
	return errors.Join(err, l.keeper.save())
}

// adopt returns the schema that the run needs from now on.
func (r *run) adopt(export *graph.Model) (*data.Schema, error) {
	if export == nil {
		return nil, explain(graph.ErrInvalidInput, "there is no model to adopt")
	}
	schema, err := schemaOf(export)
	if err == nil && r.schema != nil {
		schema, err = r.schema.Merge(schema, 1)
	}
	if err != nil {
		return nil, explain(graph.ErrInvalidInput, "the model to adopt does not fit: %w", err)
	}
	return schema, r.trainer.Adopt(export)
}

// Adopt is [Learner.Adopt] for the run in [Config.Dir], whether a learner's or [Train]'s, while no
// process has it open. It renews the folder's exported model, and returns the run's counts.
func Adopt(ctx context.Context, runtime *onnxrt.Runtime, model, export *graph.Model, config Config) (_ train.Progress, err error) {
	described, err := Describe(config.Dir)
	if err != nil {
		return train.Progress{}, fmt.Errorf("%w in %s", err, config.Dir)
	}
	if config.Fresh = false; described.Learner {
		learner, err := Open(runtime, model, config)
		if err != nil {
			return train.Progress{}, err
		}
		err = errors.Join(learner.Adopt(ctx, export), learner.Close())
		return learner.run.trainer.Progress(), err
	}
	r, earlier, err := openRun(runtime, model, config, byEpochs, nil)
	if err != nil {
		return train.Progress{}, err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	return r.trainer.Progress(), r.adoptBetweenEpochs(earlier, export)
}

func (r *run) adoptBetweenEpochs(earlier *stored, export *graph.Model) error {
	if earlier == nil {
		return ErrNoRun
	}
	var at position
	if err := earlier.position(&at); err != nil {
		return err
	}
	// The run keeps its own schema, under which its data has the fingerprint that it had.
	if _, err := r.adopt(export); err != nil {
		return err
	}
	at.Validation, at.Best, r.header.UseBest = validationResult{Rows: at.Validation.Rows, Step: -1}, best{}, false
	r.errors = &metric.Errors{} // The stored errors were another model's. The next epoch measures them again.
	if err := r.save(at); err != nil {
		return err
	}
	_, err := r.export(r.trainer)
	return err
}
