package fit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/journal"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// Replayed says that a learner has taken from its journal what came after the last checkpoint.
type Replayed struct{ Entries int }

func (e Replayed) String() string {
	return fmt.Sprintf("repeated the %d entries of the journal since that checkpoint", e.Entries)
}

// readJournal passes use what the desk held at the checkpoint, and then each entry after it.
func readJournal(dir folder, from int64, use func(*entry) error) (damaged int, err error) {
	return journal.Read(dir.path(journalName), from, func(segment int64, record []byte) error {
		e := &entry{}
		if err := json.Unmarshal(record, e); err != nil {
			return fmt.Errorf("%w: an entry of its journal is unreadable: %w", train.ErrCheckpointDamaged, err)
		}
		if e.opensSegment() && segment != from { // The entry belongs to a checkpoint that was not written, or is damaged.
			return nil
		}
		return use(e)
	})
}

func (e *entry) opensSegment() bool {
	return e.Kind == waitingEntry || e.Kind == withheldEntry || e.Kind == learnedEntry
}

// replay applies the journal to the state of its checkpoint, and returns how many changes it held.
func (s *stream) replay(ctx context.Context, dir folder) (changes int, err error) {
	observe := s.run.config.Observe
	s.run.config.Observe = func(Event) {} // The process that took these rows has told of them.
	defer func() { s.run.config.Observe = observe }()
	damaged, err := readJournal(dir, s.journal(), func(e *entry) error {
		if !e.opensSegment() {
			changes++
		}
		// What was refused then is refused again.
		if err := s.apply(ctx, e); err != nil && !s.count(err) && !errors.As(err, new(*DivergedError)) {
			return fmt.Errorf("repeating the journal: %w", err)
		}
		return nil
	})
	if damaged > 0 {
		observe(Warning{fmt.Errorf("%d entries of the journal are damaged, and are lost", damaged)})
	}
	if changes > 0 && err == nil {
		observe(Replayed{changes})
	}
	return changes, err
}

func (s *stream) apply(ctx context.Context, e *entry) (err error) {
	switch e.Kind {
	case waitingEntry, learnedEntry:
		s.desk.restore(e)
	case withheldEntry:
		s.withheld = append(s.withheld, e)
	case answerEntry:
		return s.hold(e)
	case rowEntry:
		_, err = s.takeEntry(ctx, e, e.Batch, false)
		s.Rows++
	case seriesEntry:
		_, err = s.continueSeries(ctx, e)
		s.Rows++
	case labelEntry:
		err = s.label(ctx, e)
		s.Rows++
	case endEntry:
		return s.finishBatch(ctx, nil)
	case checkEntry:
		return s.check(ctx)
	default:
		return fmt.Errorf("%w: its journal has an entry of the kind %q", train.ErrCheckpointTooNew, e.Kind)
	}
	return err
}

var errFound = errors.New("found")

// hasJournal reports whether a learner has had labels since this checkpoint.
func (s *stored) hasJournal(dir folder) bool {
	var position struct{ Journals []int64 }
	if s.Loop != byRows || s.position(&position) != nil || len(position.Journals) == 0 {
		return false
	}
	_, err := readJournal(dir, slices.Max(position.Journals), func(e *entry) error {
		if e.Kind == labelEntry || e.Kind == rowEntry || e.Kind == seriesEntry {
			return errFound
		}
		return nil
	})
	return errors.Is(err, errFound)
}

// catchUp repeats a run's journal in memory, and returns the state that its learner answers with.
// It returns nil if the checkpoint holds everything. It takes no lock and writes nothing.
func catchUp(runtime *onnxrt.Runtime, model *graph.Model, config Config, earlier *stored) (_ *train.Checkpoint, err error) {
	dir := folder(config.Dir)
	if !earlier.hasJournal(dir) {
		return nil, nil
	}
	if runtime == nil {
		return nil, errors.New("learning them needs ONNX Runtime")
	}
	if earlier.Guarded && config.Stream.Trusted == nil {
		return nil, errors.New("they cannot be checked without fit.Config.Stream.Trusted")
	}
	config.Loss, config.Epochs, config.Observe = graph.Loss{}, Epochs{}, func(Event) {}
	config.BatchSize, config.Exact, config.Settings, config.Data.Scratch = 0, false, nil, os.TempDir()
	config.MaxSteps = earlier.Recipe.MaxSteps // The schedule spans it.
	r := &run{config: config, runtime: runtime, model: model, header: header{Loop: byRows}}
	var s stream
	defer func() { err = errors.Join(err, s.close(), r.close()) }()
	ctx := context.Background()
	if err = r.build(nil, earlier); err == nil {
		err = r.resume(earlier)
	}
	if err == nil {
		_, err = s.open(ctx, r, earlier)
	}
	if err == nil {
		err = s.check(ctx)
	}
	if err != nil {
		return nil, err
	}
	state := new(bytes.Buffer)
	if r.header.UseBest {
		state = &s.guard.good
	} else if err := r.trainer.SaveTo(state); err != nil {
		return nil, err
	}
	return train.ReadCheckpoint(state)
}
