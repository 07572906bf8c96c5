package fit

import (
	"context"
	"errors"
	"iter"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// Evaluation is a model's score on labelled rows.
type Evaluation struct {
	Rows   int
	Scores metric.Scores
	// Confusion counts rows by [true][predicted] class. It may be nil.
	Confusion [][]int64
}

// Evaluate scores the model on every row of a source.
func (p *Predictor) Evaluate(ctx context.Context, source data.Source) (Evaluation, error) {
	set, err := load(ctx, source, p.task, p.schema, p.config)
	if err != nil {
		return Evaluation{}, err
	}
	defer set.Close()
	return p.evaluate(ctx, set)
}

// Validate scores the model on rows that its run has not learned from: those that it held out of
// the training data, or those of [Epochs.Validation]. For the latter, the training data may be nil.
func (p *Predictor) Validate(ctx context.Context, training data.Source) (Evaluation, error) {
	c := p.config
	held, trained, err := p.split()
	if err != nil {
		return Evaluation{}, err
	}
	if c.Epochs.Validation == nil && (held.Share == 0 || training == nil) {
		return Evaluation{}, usererr.Mark(ErrNoValidation)
	}
	if training == nil || p.run != nil && p.run.Loop == byRows {
		return p.Evaluate(ctx, c.Epochs.Validation)
	}
	var s sets
	defer s.close()
	if err := s.load(ctx, training, p.task, p.schema, c, func(whole *data.Set) (_, _ *data.Set, _ error) { return held.apply(whole, trained) }); err != nil {
		return Evaluation{}, err
	}
	return p.evaluate(ctx, s.validation)
}

// split returns what the run holds out, and the fingerprint of the rest.
func (p *Predictor) split() (held *split, trained string, err error) {
	if p.run == nil || p.run.Loop != byEpochs || p.config.Epochs.Validation != nil {
		return &split{}, "", nil
	}
	var at position
	err = p.run.position(&at)
	return at.splitOf(p.run), at.Rows, err
}

func (p *Predictor) evaluate(ctx context.Context, set *data.Set) (Evaluation, error) {
	p.swap.RLock()
	defer p.swap.RUnlock()
	scorer, err := evaluate(ctx, p.trainer, p.task, set.Batches(data.Order{BatchSize: inferenceBatch(p.hasOwnLoss, p.task, set, p.config.BatchSize)}))
	if err != nil {
		return Evaluation{}, err
	}
	if !scorer.Totals().Finite() {
		return Evaluation{}, errors.New("the loss is not finite on this data: look for extreme values in it")
	}
	return Evaluation{set.Len(), scorer.Scores(), scorer.Confusion()}, nil
}

// evaluate scores a trainer on the batches of one pass over a set.
func evaluate(ctx context.Context, trainer *train.Trainer, task data.Task, batches iter.Seq2[train.Batch, error]) (*metric.Scorer, error) {
	scorer := metric.NewScorer(targetOf(task))
	return scorer, eachResult(ctx, trainer, task, batches, func(batch train.Batch, result train.Result) error {
		scorer.Add(result.Against(batch[graph.Target]))
		return nil
	})
}

// inferenceBatch raises a small batch size where rows are small too, since the cost of a call would
// then outweigh its work. A graph that computes its own loss may weigh rows by their batch, and so
// keeps the configured size.
func inferenceBatch(ownLoss bool, task data.Task, set *data.Set, size int) int {
	const roomyBatch, smallRow = 256, 256
	row, err := set.Example(1)
	if err != nil || ownLoss || task.Kind == graph.TargetNone || task.State != nil {
		return size
	}
	for name, value := range row {
		if name != graph.Target && (value.Len() > smallRow || len(value.Shape()) > 2 || !value.DType().IsFloat()) {
			return size
		}
	}
	return max(size, roomyBatch)
}

func hasOwnLoss(model *graph.Model) bool {
	_, has := model.Target()
	return has
}
