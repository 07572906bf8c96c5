package scaffold

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// whyRaw says why the model must get its values as they are, or nothing if it need not.
func (p *planner) whyRaw() string {
	switch {
	case p.task.Schema != nil:
		return "This model was exported by trainer, so it has learned to take these values as they are."
	case p.task.Kind == graph.TargetNone:
		return "The model computes its own loss, from the values as they are."
	case slices.ContainsFunc(p.task.Inputs, func(input tensor.Spec) bool { return input.DType.IsFloat() && p.model.Preprocessing(input.Name).Raw }):
		return "The model scales, encodes or looks up its input itself, so it expects raw values."
	}
	return ""
}

// chooseScaling standardises numbers that are far from the size that fresh weights expect.
func (p *planner) chooseScaling(ctx context.Context, set *data.Set) error {
	const largest, smallest = 20, 0.05
	if set.Schema().Image != nil || p.readsText && len(set.Schema().Inputs) == 1 && p.task.Kind != graph.TargetValues {
		return nil
	}
	if why := p.whyRaw(); why != "" {
		p.set("data.standardize", false, "%s", why)
		return nil
	}
	sample, _, err := p.sample(set)
	if err != nil {
		return err
	}
	p.set("data.standardize", false, "The values are of a size that trains well as they are.")
	for _, name := range slices.Sorted(maps.Keys(sample)) {
		size := magnitude(sample[name])
		switch {
		case name == data.RowWeights, name == data.Target && p.task.Kind != graph.TargetValues, size == 0, smallest <= size && size <= largest:
			continue
		case p.fitsAlready(ctx, sample):
			p.set("data.standardize", false, "The model already answers well from the values as they are, and would not from scaled ones.")
		default:
			p.set("data.standardize", true, "The values of %q reach %.3g, which is far from 1. The exported model still takes and gives raw values. "+
				"Turn this off for a pretrained model that expects them as they are.", name, size)
		}
		break
	}
	return nil
}

func magnitude(t *tensor.Tensor) float64 {
	size := 0.0
	for i := 0; t.DType().IsFloat() && i < t.Len(); i++ {
		if value := math.Abs(t.At(i)); value > size && !math.IsInf(value, 0) {
			size = value
		}
	}
	return size
}

// fitsAlready reports whether the model, as it is, makes at most half the errors of a constant guess.
func (p *planner) fitsAlready(ctx context.Context, sample data.Batch) bool {
	trainer, err := train.New(p.runtime, p.model, train.Config{Loss: p.task.Loss, Tracked: p.given.Model.Tracked})
	if err != nil {
		return false // the check of the finished config reports it
	}
	defer trainer.Close()
	result, err := trainer.Evaluate(ctx, sample)
	if err != nil {
		return false
	}
	board := train.NewScoreboard(p.task.Loss, 0)
	board.Add(result, sample[data.Target])
	scores := board.Total()
	if scores.Measure == metric.Accuracy {
		return 1-scores.Model < (1-scores.Typical)/2
	}
	return scores.Model < scores.Typical/2
}

// sample draws the rows that decide a question about the values: fewer where each is large.
func (p *planner) sample(set *data.Set) (batch data.Batch, rows int, err error) {
	epoch := set.Epoch(data.Order{BatchSize: min(max((1<<18)/max(p.inputWidth(), 1), 16), 256), Shuffle: true})
	defer epoch.Close()
	batch, err = epoch.Next()
	return batch, epoch.Rows(), err
}
