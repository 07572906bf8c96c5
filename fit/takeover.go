package fit

import (
	"cmp"

	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// takeOver looks for a result that is not a learner's in the folder, for a new run to start from.
// It returns the run to continue, which is nil in that case.
func (r *run) takeOver(earlier *stored) (_ *stored, err error) {
	a, c := r.archive, &r.config
	switch {
	case !c.TakeOver || c.Fresh || r.header.Loop != byRows || earlier != nil && earlier.Loop == byRows:
		return earlier, nil
	case earlier == nil: // The folder may be a train.Store. Its files stay where they are.
		checkpoint, damaged, err := train.LatestCheckpoint(string(a.folder))
		for _, cause := range damaged {
			r.warn(cause)
		}
		if checkpoint != nil {
			r.origin = &stored{checkpoint: checkpoint}
		}
		return nil, err
	case earlier.UseBest:
		if best, err := train.OpenCheckpoint(a.folder.path(bestName)); err != nil {
			r.warn(bestUnreadable(err))
		} else {
			earlier.checkpoint = best
		}
	}
	r.origin, r.schema = earlier, cmp.Or(earlier.schema, r.schema)
	a.fresh, a.newest, a.triedStep = true, "", 0
	if !c.Exact && c.Loss.Kind == "" {
		c.Loss = earlier.Recipe.Loss
	}
	c.Standardize = c.Standardize || earlier.Recipe.Standardize
	return nil, nil
}

// fitToOrigin makes a trainer of the shape that wrote the checkpoint which the run starts from.
func (r *run) fitToOrigin(training *train.Config) {
	checkpoint := r.origin.checkpoint
	training.Train, training.Freeze, training.BatchNorm = checkpoint.Weights, nil, checkpoint.BatchNorm
	training.Standardize.Inputs, training.Standardize.Target = checkpoint.Standardize.Inputs, checkpoint.Standardize.Target
}

func (r *run) loadOrigin() error {
	checkpoint := r.origin.checkpoint
	if err := r.trainer.LoadModel(checkpoint); err != nil {
		return withWayOut(err)
	}
	r.task.Loss.ClassAxis = cmp.Or(r.task.Loss.ClassAxis, r.origin.ClassAxis)
	r.errors = cmp.Or(r.origin.Errors, &metric.Errors{})
	r.followTrainer()
	r.config.Observe(Loaded{checkpoint.Path, checkpoint.Steps})
	r.origin.checkpoint = nil // The trainer has its own copy of the weights.
	return nil
}

// finishTakeOver follows each checkpoint. After the first, it replaces the export that has moved aside.
func (r *run) finishTakeOver() error {
	if r.origin == nil {
		return nil
	}
	r.origin = nil
	_, err := r.export(r.trainer)
	return err
}
