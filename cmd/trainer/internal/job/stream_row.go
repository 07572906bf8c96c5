package job

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// maxRefused is how many steps in a row must fail before the model takes the blame, and not the rows.
const maxRefused = 20

// take acts on a row that was read without fault. It returns only errors that end the run.
func (s *stream) take(ctx context.Context, record dataset.Row) error {
	if err := s.checkSize(record); err != nil {
		return s.reject(s.rowFault(record.Line, err))
	}
	if err := s.advance(record); err != nil {
		return s.blame(record.Line, err)
	}
	if record.Labelled && s.Config.Stream.BatchSize == 1 && len(s.Pending.Lines) == 0 {
		result, err := s.learn(ctx, record.Batch)
		if err != nil {
			return s.blame(record.Line, err)
		}
		return s.answers.write(result.Outputs, record.Line)
	}
	if s.answers != nil {
		outputs, err := s.Trainer.Predict(ctx, record.Batch)
		if err != nil {
			return s.blame(record.Line, err)
		}
		if err := s.answers.write(outputs, record.Line); err != nil {
			return err
		}
	}
	if !record.Labelled {
		s.Unlabelled++
		return nil
	}
	if s.Pending.add(record); len(s.Pending.Lines) < s.Config.Stream.BatchSize {
		return nil
	}
	return s.learnPending(ctx)
}

// learn takes a step, and scores the predictions from before it.
func (s *stream) learn(ctx context.Context, batch train.Batch) (train.Result, error) {
	result, err := s.Trainer.Step(ctx, batch)
	if err != nil {
		return result, err
	}
	if s.Task.Kind == graph.TargetClasses && s.Task.Loss.ClassAxis == nil && result.Scores != nil {
		s.Task.Loss.ClassAxis = new(result.ClassAxis)
	}
	if target := batch[dataset.Target]; s.Targets < s.Training.Standardize.Warmup {
		s.Board.Add(train.Result{}, target)
	} else {
		s.Board.Add(result, target)
		s.meter.Add(result.Against(target))
	}
	for name, value := range batch {
		s.Largest[name] = max(s.Largest[name], largest(value))
	}
	if s.steps == 0 {
		s.warnOfScale()
	}
	s.steps, s.refused, s.Targets = s.steps+1, 0, min(s.Targets+result.Examples, math.MaxInt32/2)
	return result, nil
}

func (s *stream) warnOfScale() {
	const far = 1000
	if size := slices.Max(slices.Collect(maps.Values(s.Largest))); size > far && !s.Config.Data.Standardize && s.Task.Schema == nil {
		s.Console.Warnf("the data holds values as large as %.3g; unless the model expects those, set data.standardize: true", size)
	}
}

// learnPending learns from the rows that wait for a batch. If that is refused it takes them one by
// one, so that only the bad ones are lost.
func (s *stream) learnPending(ctx context.Context) error {
	lines := s.Pending.Lines
	if len(lines) == 0 || len(s.rows.Form()) < len(s.Pending.Data) { // rows without a target leave them waiting
		return nil
	}
	defer s.Pending.reset()
	batch, err := s.Pending.batch(s.rows.Form(), 0, len(lines))
	if err != nil {
		return err
	}
	if _, err = s.learn(ctx, batch); !isRowsFault(err) {
		return err
	}
	for i, line := range lines {
		if batch, err = s.Pending.batch(s.rows.Form(), i, i+1); err == nil {
			_, err = s.learn(ctx, batch)
		}
		if err := s.blame(line, err); err != nil {
			return err
		}
	}
	return nil
}

// checkSize refuses a value that is finite, but so large that it would ruin the running statistics
// or the weights for good.
func (s *stream) checkSize(record dataset.Row) error {
	ratio := s.Config.Stream.OutlierRatio
	for name, before := range s.Largest {
		if ratio == 0 || name == dataset.Target && !record.Labelled {
			continue
		}
		if size := largest(record.Batch[name]); size > ratio*max(before, 1) {
			return fmt.Errorf("%q holds a value of size %.3g, and the largest so far was %.3g (see stream.outlier_ratio)", name, size, before)
		}
	}
	return nil
}

func largest(t *tensor.Tensor) float64 {
	if t == nil || !t.DType().IsFloat() {
		return 0
	}
	size := float32(0)
	for _, value := range t.Float32s() {
		size = max(size, value, -value)
	}
	return min(float64(size), math.MaxFloat32)
}

// advance moves the clock to the row's timestamp. A step back takes no time, but the clock follows
// it, so that one timestamp from the far future does not stop the clock for good.
func (s *stream) advance(record dataset.Row) error {
	if s.Config.Data.Time == "" {
		return nil
	}
	if s.Time == nil {
		s.Time = new(record.Time)
	}
	gap := (record.Time - *s.Time) / s.Config.Stream.TimeUnit
	if gap < 0 && !s.warnedOfTime {
		s.Console.Warnf("%v", s.rowFault(record.Line, errors.New("time goes backwards; such steps count as no time")))
		s.warnedOfTime = true
	}
	err := s.Trainer.Advance(max(gap, 0))
	if err == nil {
		*s.Time = record.Time
	}
	return err
}

func (s *stream) rowFault(line int, err error) error {
	return &dataset.Error{File: s.rows.Name(), Line: line, Row: true, Err: err}
}

func isRowsFault(err error) bool {
	return errors.Is(err, optimizer.ErrNotFinite) || errors.Is(err, graph.ErrInvalidInput) || errors.Is(err, onnxrt.ErrRejected)
}

// blame counts a row as bad if the trainer's error may be its fault.
func (s *stream) blame(line int, err error) error {
	if !isRowsFault(err) {
		return err
	}
	if errors.Is(err, optimizer.ErrNotFinite) {
		if s.refused++; s.refused >= maxRefused {
			return fmt.Errorf("%d rows in a row were refused, up to line %d: %w", s.refused, line, err)
		}
	}
	return s.reject(s.rowFault(line, err))
}

// reject counts and reports a bad row. It fails beyond the limit.
func (s *stream) reject(fault error) error {
	const allShown, thenEvery = 100, 1000
	s.Bad++
	s.badHere++
	switch limit := s.Config.Stream.MaxBadRows; {
	case limit >= 0 && s.badHere > limit:
		return usererr.Errorf("%w\nThat makes %d bad rows, and stream.max_bad_rows is %d (-1 means no limit)", fault, s.badHere, limit)
	case s.badHere <= allShown:
		s.Console.Warnf("skipped a bad row: %v", fault)
	case s.badHere%thenEvery == 0 || s.badHere == allShown+1:
		s.Console.Warnf("skipped bad row %d (from here on one in %d is shown): %v", s.badHere, thenEvery, fault)
	}
	return nil
}

// pendingRows holds the labelled rows that wait for a batch to fill. Checkpoints keep them, because
// a pipe cannot give them again.
type pendingRows struct {
	Lines []int             `json:"lines,omitempty"`
	Data  map[string][]byte `json:"data,omitempty"`
}

func (p *pendingRows) add(record dataset.Row) {
	if p.Data == nil {
		p.Data = map[string][]byte{}
	}
	p.Lines = append(p.Lines, record.Line)
	for name, value := range record.Batch {
		p.Data[name] = append(p.Data[name], value.Bytes()...)
	}
}

// batch returns some of the rows. Form is a batch of one row.
func (p *pendingRows) batch(form train.Batch, start, end int) (train.Batch, error) {
	batch := maps.Clone(form)
	for name, row := range form {
		all, err := tensor.FromBytes(row.DType(), p.Data[name], slices.Concat([]int{len(p.Lines)}, row.Shape()[1:])...)
		if err != nil {
			return nil, fmt.Errorf("%w: the rows that wait for a batch: %w", train.ErrCheckpointMismatch, err)
		}
		if batch[name], err = all.Slice(start, end); err != nil {
			return nil, err
		}
	}
	return batch, nil
}

func (p *pendingRows) reset() {
	p.Lines = p.Lines[:0]
	for name, data := range p.Data {
		p.Data[name] = data[:0]
	}
}
