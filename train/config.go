package train

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Config says what a [Trainer] learns and how. Learning needs an Optimizer, and a Loss unless the
// model has an exported gradient graph or the caller uses [Trainer.Backward]. Without an optimizer, a
// trainer only predicts, evaluates and exports. Everything else is off when left at zero.
type Config struct {
	Loss      graph.Loss
	Optimizer optimizer.Method

	// Train lists the weights to train, as names or globs. Empty means every parameter.
	Train []string
	// Freeze takes weights out of Train.
	Freeze []string

	// Schedule scales the optimizer's learning rate.
	Schedule optimizer.Schedule
	// ClipNorm caps the Euclidean norm of the whole gradient.
	ClipNorm float64

	// Seed drives dropout, replay and sampled Fisher estimates.
	Seed uint64
	// NoDropout makes Dropout nodes pass their input through.
	NoDropout bool
	// BatchNorm says whether BatchNormalization uses and learns the batch's statistics.
	BatchNorm graph.BatchNormMode

	// Tracked maps a model input to the model output that observes it. The trainer estimates that
	// output from step to step and feeds the estimate to the input, starting from zero.
	Tracked map[string]string
	// Estimator builds the estimator for a tracked input or a BatchNorm statistic. If it is nil or
	// returns nil, the statistic is a moving average with the model's own decay.
	Estimator func(name string, size int) (optimizer.Estimator, error)

	// ManualClock leaves the passing of time to [Trainer.Advance]. Otherwise each example takes one
	// unit. Only the multiscale learners have a clock.
	ManualClock bool
	// Standardize scales inputs and regression targets by their mean and deviation.
	Standardize Standardize
	// Replay is the size of a reservoir that holds a uniform sample of past examples. Each batch
	// is joined by as many examples drawn from it. Checkpoints hold those examples as they are.
	// When full it may take 4 GiB, which the first batch checks.
	Replay int
	// Prequential makes the loss and outputs of Step and Accumulate an honest test: they come from
	// inference mode and leave out replayed examples. That takes one more forward pass, but only
	// under dropout, batch statistics or replay.
	Prequential bool

	// ReuseOutputs lets Step, Accumulate and Backward return tensors that their next call
	// overwrites, so that a steady step allocates nothing.
	ReuseOutputs bool
	// NoLogits lets steps and evaluations under [graph.LossNextToken] leave out the logits of a large
	// vocabulary, which saves memory and time. A [Result] then has Best in their place.
	NoLogits bool
	// Reducer joins this trainer to others that each see a share of every batch.
	Reducer Reducer
}

// Standardize names what to scale to mean 0 and deviation 1. Predictions and exports still take and
// give raw units; only the loss is in scaled ones.
//
// Statistics are kept for each column of a matrix, along the last fixed axis of a sequence, and for
// each channel (the smallest fixed axis) of an image. A spike does not count towards them, and is cut
// off just beyond the real values, in the loss too. Running statistics follow a lasting change of level.
//
// A batch may give float64 values, which are scaled before they are rounded. What an earlier export
// already scales is left alone: see [Trainer.Standardized].
type Standardize struct {
	// Inputs lists float inputs. A batch is scaled by statistics that include it.
	Inputs []string
	// Channels lists those of them whose features lie along axis 1, as in a convolution over time.
	// A checkpoint that is loaded has the last word on it.
	Channels []string
	// Target scales regression targets, by the statistics of earlier batches only.
	Target bool
	// Warmup is how many targets to see before the weights start to learn, because early
	// deviations are wild. With Target, and unless Fixed, it must be at least 2; 30 works well.
	Warmup int
	// Fixed takes the statistics from [Trainer.Calibrate] alone, and steps leave them unchanged.
	Fixed bool
}

// Reducer is the transport for data-parallel training. Every trainer in the group starts from the
// same model and config, and calls Step or Apply equally often. A trainer whose share of a batch
// is empty calls Apply alone.
type Reducer interface {
	// Sum replaces values by their element-wise sum over the group, with the same bits for every
	// member. It is called once for each update.
	Sum(ctx context.Context, values []float32) error
}

func (c Config) check() error {
	running := c.Standardize.enabled() && !c.Standardize.Fixed
	switch {
	case !(c.ClipNorm >= 0) || math.IsInf(c.ClipNorm, 0):
		return fmt.Errorf("the clipping norm is %v, want 0 or more", c.ClipNorm)
	case c.Replay < 0:
		return fmt.Errorf("the replay reservoir's size is %d, want 0 or more", c.Replay)
	case c.Standardize.Target && c.Loss.Kind.Target() != graph.TargetValues:
		return fmt.Errorf("only regression targets can be standardised, and the loss is %q", c.Loss.Kind)
	case c.Standardize.Target && running && c.Standardize.Warmup < 2 && c.Optimizer != nil:
		return fmt.Errorf("the warm-up is %d targets, but a deviation needs 2; 30 works well", c.Standardize.Warmup)
	case c.Reducer != nil && (running || c.Replay > 0):
		return errors.New("data-parallel training supports neither replay nor running standardisation")
	}
	return nil
}

func (c Config) checkDemands(demands optimizer.Demands) error {
	if c.Reducer != nil && demands != (optimizer.Demands{}) {
		return errors.New("data-parallel training sums one gradient, but this optimizer also needs a second one or Fisher information")
	}
	hasLikelihood := c.Loss.Kind.Target() == graph.TargetClasses || c.Loss.Kind.Curvature() != nil
	if needsFisher(demands) && !hasLikelihood {
		return errors.New("this optimizer needs Fisher information, which only the built-in losses define")
	}
	return nil
}

func (s Standardize) enabled() bool { return s.Target || len(s.Inputs) > 0 }

// maxStateBytes limits each piece of state whose size is only a number in a config or a model.
const maxStateBytes = 4 << 30

func checkSize(what string, elementBytes int, shape ...int) error {
	size := float64(elementBytes)
	for _, dim := range shape {
		size *= float64(dim)
	}
	if size > maxStateBytes {
		return fmt.Errorf("%s would take %.3g GiB, and the limit is %d", what, size/(1<<30), maxStateBytes>>30)
	}
	return nil
}
