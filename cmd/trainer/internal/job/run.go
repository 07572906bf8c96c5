package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/report"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/train"
)

// Run is a trainer and the folder that it saves in. Of a data-parallel group only rank 0 has the
// folder, and for the others the methods that write do nothing.
type Run struct {
	*Setup
	Trainer *train.Trainer
	// Schema is the checkpoint's, or nil in a new run. The loop sets it before it first saves.
	Schema *dataset.Schema

	log     *report.Log
	store   *train.Store
	closers []func() error

	// lastSaved is the newest checkpoint, of savedSteps steps.
	lastSaved  string
	savedSteps int64
	savedAt    time.Time
	// started is when this process began to learn, after earlierSeconds in earlier ones.
	started        time.Time
	earlierSeconds float64
	useBest        bool
	warningsShown  int
}

// Open locks the run folder and builds the trainer, which continues from the newest checkpoint.
func (s *Setup) Open() (*Run, error) {
	r := &Run{Setup: s}
	if err := r.open(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	for _, key := range s.Config.Ignored() {
		s.Console.Printf("note: %s does not use %s", s.Config.Optimizer.Name, key)
	}
	r.StartClock()
	return r, nil
}

func (r *Run) open() (err error) {
	if r.Trainer, err = train.New(r.Runtime, r.Model, r.Training); err != nil {
		return err
	}
	r.closers = append(r.closers, r.Trainer.Close)
	if !r.leads() {
		return r.receiveCheckpoint()
	}
	if err := r.claimFolder(); err != nil {
		return err
	}
	earlier, err := r.folder.latest(r.Console)
	if err != nil {
		return err
	}
	if earlier.path != "" {
		if err := r.checkFit(earlier); err != nil {
			return err
		}
		if err := r.restore(earlier); err != nil {
			return withAdvice(err)
		}
		r.Console.Printf("continuing from %s, at step %d", earlier.path, r.savedSteps)
	}
	if err := r.sendCheckpoint(earlier.path); err != nil {
		return err
	}
	return r.openOutputs()
}

func (r *Run) claimFolder() error {
	if err := checkNotInput(r.folder.path(modelName), r.Config); err != nil {
		return fmt.Errorf("%w: choose another run.dir", err)
	}
	unlock, err := r.folder.lock()
	if err != nil {
		return err
	}
	r.closers = append(r.closers, unlock)
	if !r.Fresh {
		return r.folder.checkOurs()
	}
	aside, err := r.folder.moveAside()
	if err == nil && aside != "" {
		r.Console.Printf("moved the old run to %s", aside)
	}
	return err
}

func (r *Run) restore(earlier saved) error {
	if err := r.Trainer.Restore(earlier.path); err != nil {
		return err
	}
	r.Schema, r.earlierSeconds = earlier.schema, earlier.Seconds
	r.lastSaved, r.savedSteps = earlier.path, r.Trainer.Progress().Steps
	return nil
}

func (r *Run) openOutputs() (err error) {
	if r.store, err = train.OpenStore(r.folder.path(checkpointsName), r.Config.Run.KeepCheckpoints); err != nil {
		return err
	}
	r.closers = append(r.closers, r.store.Close)
	if r.log, err = report.OpenLog(string(r.folder), r.savedSteps); err != nil {
		return err
	}
	r.closers = append(r.closers, r.log.Close)
	return nil
}

// Close releases the trainer and the folder. It does not save.
func (r *Run) Close() error {
	var err error
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer())
	}
	r.closers = nil
	return err
}

// StartClock leaves the time spent so far in this process, on loading, out of [Run.Seconds].
func (r *Run) StartClock() {
	r.started = time.Now()
	r.savedAt = r.started
}

// Seconds returns the time spent learning, in this process and those that it continues.
func (r *Run) Seconds() float64 { return r.earlierSeconds + time.Since(r.started).Seconds() }

// Position reads into position what the loop gave to [Run.Checkpoint]. In a new run it leaves
// position alone and reports false.
func (r *Run) Position(position any) (resumed bool, err error) {
	text := r.Trainer.Note(positionNote)
	if text == "" {
		return false, nil
	}
	if err := json.Unmarshal([]byte(text), position); err != nil {
		return false, fmt.Errorf("%w: its position in the data is unreadable: %w", train.ErrCheckpointDamaged, err)
	}
	return true, nil
}

// CheckpointDue reports whether the config asks for a checkpoint now. It is cheap enough to call
// after every update.
func (r *Run) CheckpointDue() bool {
	every, seconds := r.Config.Run.CheckpointEvery, r.Config.Run.CheckpointSeconds
	steps := r.Trainer.Progress().Steps
	if !r.leads() || steps == r.savedSteps {
		return false
	}
	return every > 0 && steps/every > r.savedSteps/every || seconds > 0 && time.Since(r.savedAt).Seconds() >= seconds
}

// Checkpoint saves the trainer, and the loop's position as JSON. When it returns, both are on disk.
func (r *Run) Checkpoint(position any) error {
	if !r.leads() {
		return nil
	}
	if err := errors.Join(r.writeNotes(position), r.log.Flush()); err != nil {
		return err
	}
	path, err := r.store.Save(r.Trainer)
	if err != nil {
		return fmt.Errorf("saving a checkpoint: %w", err)
	}
	r.lastSaved, r.savedSteps, r.savedAt = path, r.Trainer.Progress().Steps, time.Now()
	return nil
}

func (r *Run) writeNotes(position any) error {
	if r.Schema != nil {
		r.Trainer.SetNote(dataset.SchemaKey, r.Schema.String())
	}
	run := record{Command: r.Command, Config: r.Config.Fixed(), Seconds: r.Seconds(), UseBest: r.useBest, ClassAxis: r.Task.Loss.ClassAxis}
	for key, value := range map[string]any{runNote: run, positionNote: position} {
		text, err := json.Marshal(value)
		if err != nil {
			return err
		}
		r.Trainer.SetNote(key, string(text))
	}
	return nil
}

// Log adds a line to metrics.jsonl. It fills in the counts and the time.
func (r *Run) Log(point report.Point) error {
	if !r.leads() {
		return nil
	}
	progress := r.Trainer.Progress()
	point.Step, point.Examples, point.Seconds = progress.Steps, progress.Examples, r.Seconds()
	return r.log.Add(point)
}

// ShowWarnings prints what the graphs built since its last call have to tell the user.
func (r *Run) ShowWarnings() {
	warnings := r.Trainer.Warnings()
	for _, warning := range warnings[min(r.warningsShown, len(warnings)):] {
		r.Console.Warnf("%s", warning)
	}
	r.warningsShown = len(warnings)
}
