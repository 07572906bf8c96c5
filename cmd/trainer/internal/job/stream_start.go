package job

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/train"
)

// start finds the run's place in the rows. For a pipe it waits for the first of them.
func (s *stream) start(ctx context.Context, stdout io.Writer) error {
	s.Board, s.Largest = train.NewScoreboard(s.scoredLoss(), s.Config.Stream.Window), map[string]float64{}
	resumed, err := s.Position(&s.streamPosition)
	if err != nil {
		return err
	}
	s.steps = s.Trainer.Progress().Steps
	if err := s.meter.AddConfusion(s.Confusion); err != nil {
		return err
	}
	if path := string(s.Config.Stream.ReplayData); path != "" && !resumed {
		if err := s.remember(ctx, path); err != nil {
			return inKey("stream.replay_data", err)
		}
	}
	if err := s.openRows(ctx); err != nil {
		return inKey("data.train", err)
	}
	for _, note := range s.rows.Notes() {
		s.Console.Printf("note: %s", config.Respell(note.String()))
	}
	if s.answers, err = s.openAnswers(stdout, resumed); err != nil {
		return inKey("stream.predictions", err)
	}
	s.Console.Printf("learning from %s with %s, in batches of %d", s.rows.Name(), s.Config.Optimizer.Name, s.Config.Stream.BatchSize)
	s.StartClock()
	return nil
}

// scoredLoss goes by the target, because an exported gradient graph has a loss of its own.
func (s *stream) scoredLoss() graph.Loss {
	kinds := map[graph.TargetKind]graph.LossKind{
		graph.TargetClasses: graph.LossCrossEntropy, graph.TargetBinary: graph.LossBCE, graph.TargetValues: graph.LossMSE, graph.TargetNone: graph.LossOutput,
	}
	return graph.Loss{Kind: kinds[s.Task.Kind], IgnoreLabel: s.Task.Loss.IgnoreLabel}
}

// remember takes old data's columns, labels and scales, and fills the reservoir from it.
func (s *stream) remember(ctx context.Context, path string) error {
	s.Data.Scratch = string(s.folder)
	set, err := s.openData(ctx, path, nil)
	if err != nil {
		return err
	}
	defer set.Close()
	s.Schema = set.Schema()
	order := dataset.Order{BatchSize: s.Config.Data.BatchSize}
	if s.Config.Data.Standardize {
		if err := s.calibrate(ctx, set); err != nil {
			return err
		}
		s.Targets = set.Len()
	}
	if s.Config.Stream.Replay == 0 {
		s.Console.Printf("note: stream.replay is 0, so %s only describes the data, and none of it is replayed", path)
		return nil
	}
	s.Console.Printf("filling the reservoir of %d from %d rows of %s", s.Config.Stream.Replay, set.Len(), path)
	return eachBatch(ctx, set, order, func(batch train.Batch, _ int) error { return s.Trainer.Remember(ctx, batch) })
}

// openRows continues a file at the saved row. A pipe, or a file of other rows, is read from its start.
func (s *stream) openRows(ctx context.Context) (err error) {
	source := files.Source(string(s.Config.Data.Train), s.Config.Data.Table())
	if s.Config.Data.Train == files.Stdin {
		source = files.Pipe(source.Name(), s.stdin, s.Config.Data.Table())
	}
	if s.rows, err = dataset.OpenStream(ctx, source, s.Task, s.Schema, s.Data); err != nil {
		return err
	}
	s.closers, s.Schema = append(s.closers, s.rows.Close), s.rows.Schema()
	if s.rows.Live() || s.Place.Rows == 0 {
		return nil
	}
	switch err := s.rows.Seek(ctx, s.Place); {
	case err == nil:
		s.Console.Printf("continuing %s after row %d", s.rows.Name(), s.Place.Rows)
		return nil
	case errors.Is(err, dataset.ErrOtherRows):
		s.Console.Printf("note: %s is not the file that this run read last, so it is read from its start", s.rows.Name())
		s.Place = dataset.Place{}
		return s.openRows(ctx)
	case errors.Is(err, dataset.ErrRowsChanged):
		return s.checkChanges(fmt.Sprintf("the first %d rows of %s are no longer those that were learned from", s.Place.Rows, s.rows.Name()))
	default:
		return err
	}
}
