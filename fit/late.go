package fit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// answering returns the trainer that answers: the learner's own, or the guard's standby.
func (s *stream) answering() *train.Trainer {
	if standby := s.standby.Load(); standby != nil {
		return standby
	}
	return s.run.trainer
}

// answerEntry describes an answer, so that it can be scored when its label comes. It needs no lock.
func (s *stream) answerEntry(id string, line int, inputs, outputs train.Batch) *entry {
	e := &entry{Kind: answerEntry, ID: id, Line: line, Batch: cloneBatch(inputs), Labels: s.labels.Load()}
	delete(e.Batch, graph.Target)
	if output := outputs[s.output]; output != nil {
		e.Served = tensors{s.output: output.Clone()}
	}
	if !s.answering().WarmingUp() {
		e.Guess = new(s.Board.Guess())
	}
	return e
}

// hold keeps an answered row until its label comes. Of two rows with one id, the first stays.
func (s *stream) hold(e *entry) error {
	_, err := s.desk.commit(e)
	if errors.Is(err, errNotJournalled) { // A full disk must not stop the answers.
		s.desk.fallBehind()
		_, err = s.desk.commit(e)
	}
	if errors.Is(err, ErrRepeatedID) {
		return nil
	}
	return err
}

// takeLabel gives a target to the row that waits under an id.
func (s *stream) takeLabel(ctx context.Context, id string, line int, target *tensor.Tensor) error {
	e, err := s.checkLabel(ctx, id, line, target)
	if err != nil {
		return err
	}
	return s.label(ctx, e)
}

// checkLabel returns a label's entry. It refuses a target that does not fit the row, which goes on waiting.
func (s *stream) checkLabel(ctx context.Context, id string, line int, target *tensor.Tensor) (*entry, error) {
	e := &entry{Kind: labelEntry, ID: id, Line: line}
	if waiting := s.desk.find(id); waiting != nil {
		if _, err := s.judgeAnswer(ctx, waiting, target); err != nil {
			return nil, s.blame(line, err)
		}
		whole := maps.Clone(waiting.Batch)
		whole[graph.Target] = target
		if err := s.checkSize(data.Row{Line: line, Batch: whole, Labelled: true}); err != nil {
			return nil, err
		}
	}
	if target != nil {
		e.Batch = tensors{graph.Target: target.Clone()}
	}
	return e, nil
}

// label journals a target, and learns the row that waited for it.
func (s *stream) label(ctx context.Context, e *entry) error {
	target := e.Batch[graph.Target]
	waiting, err := s.commit(e)
	if err != nil {
		return err
	}
	ctx = context.WithoutCancel(ctx) // The journal has the label, so it must be learned.
	if waiting.Time != 0 && (s.Time == nil || waiting.Time > *s.Time) {
		if err := s.advance(waiting.Time, waiting.Line); err != nil {
			return s.blame(e.Line, err)
		}
	}
	if err := s.withhold(ctx, waiting, target); err != nil {
		return s.blame(e.Line, err)
	}
	return s.release(ctx, s.taken.Load())
}

// withhold learns an answered row's target once [Stream.LabelDelay] more rows have been taken.
func (s *stream) withhold(ctx context.Context, answered *entry, target *tensor.Tensor) error {
	delay := int64(s.run.config.Stream.LabelDelay)
	if delay == 0 {
		return s.learnLate(ctx, answered, target)
	}
	answered.Batch[graph.Target], answered.Due = target.Clone(), s.taken.Load()+delay
	s.withheld = append(s.withheld, answered)
	return nil
}

// release learns the withheld labels that are due by a count of rows. Predictions are not counted, as they
// take no lock, so a label is also due once as many labels have followed it.
func (s *stream) release(ctx context.Context, rows int64) error {
	for len(s.withheld) > 0 && (s.withheld[0].Due <= rows || len(s.withheld) > s.run.config.Stream.LabelDelay) {
		e := s.withheld[0]
		s.withheld[0], s.withheld = nil, s.withheld[1:]
		if err := s.passOver(e.Line, s.learnLate(ctx, e, e.Batch[graph.Target])); err != nil {
			return err
		}
	}
	return nil
}

// learnLate scores an answer as it was given, and then learns from its row.
func (s *stream) learnLate(ctx context.Context, answered *entry, target *tensor.Tensor) error {
	served, err := s.judgeAnswer(ctx, answered, target)
	if err != nil {
		return err
	}
	batch := train.Batch(answered.Batch)
	batch[graph.Target] = target
	given := train.Served{Age: s.labels.Load() - answered.Labels}
	if served.Loss <= math.MaxFloat32 { // A checkpoint may have to hold it.
		if given.Loss = served.Loss; s.run.task.Kind == graph.TargetValues {
			given.Values = served.Scores.Float32s()
		}
	}
	var learned train.Result
	switch {
	case s.run.task.State != nil:
		err = s.addStep(ctx, batch)
	case s.run.config.BatchSize > 1 && target.Shape()[0] == 1:
		err = s.gather(ctx, answered.Line, batch, &given)
	default:
		learned, err = s.learn(ctx, batch, &given)
	}
	if err != nil {
		return err
	}
	guess := metric.Guess{}
	if served.Warmup = answered.Guess == nil; !served.Warmup {
		guess = *answered.Guess
		s.run.keepErrors(answered.Served, batch, given.Age, learned.Spread)
	}
	s.watch(s.Board.AddLate(served, target, guess))
	return nil
}

func (s *stream) judgeAnswer(ctx context.Context, answered *entry, target *tensor.Tensor) (train.Result, error) {
	output := answered.Served[s.output]
	if output == nil || target == nil || len(target.Shape()) == 0 {
		return train.Result{}, fmt.Errorf("%w: a late label needs a model that takes a target, and a value for each row", graph.ErrInvalidInput)
	}
	for i := range target.Len() {
		if value := target.At(i); value-value != 0 {
			return train.Result{}, fmt.Errorf("%w: the target holds %v", graph.ErrInvalidInput, value)
		}
	}
	return s.judge.score(ctx, s.run, output, target)
}

// Drifted says that a learner's answers have become worse: the world has changed, or labels are wrong.
type Drifted struct {
	Row int64
	// Before and Since are a regression's mean absolute error, and otherwise the loss.
	Before, Since float64
}

func (e Drifted) String() string {
	return fmt.Sprintf("at row %d the error has risen from %.4g to %.4g", e.Row, e.Before, e.Since)
}

// watch shows the drift detector the error of the answers that were just scored.
func (s *stream) watch(scored metric.Totals) {
	var wrong float64
	switch {
	case scored.Values > 0:
		wrong = scored.Error / scored.Values
	case scored.Terms > 0:
		wrong = scored.Loss / scored.Terms
	default:
		return
	}
	if before, since, risen := s.Drift.Add(min(wrong, 1e30)); risen {
		s.Drifts++
		s.tell(Drifted{s.Rows + 1, before, since})
	}
}
