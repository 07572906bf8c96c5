package fit

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/train"
)

var errNotSaved = errors.New("a checkpoint could not be saved")

// archive writes a run's folder, which it holds locked.
type archive struct {
	folder  folder
	policy  Checkpoints
	observe func(Event)
	unlock  func() error
	// fresh says that the folder may still hold an earlier run, which must move aside first.
	fresh bool
	// pack spends time on smaller checkpoints.
	pack bool
	// store and log are nil until begin.
	store *train.Store
	log   *runlog.Log
	// logFailing keeps a full disk to one warning.
	logFailing bool

	// newest is the latest checkpoint. The latest attempt at one was at triedStep and triedAt.
	newest    string
	triedStep int64
	triedAt   time.Time
}

// openArchive locks a folder, and returns the run that it holds, if that is to be continued.
func openArchive(config Config) (a *archive, earlier *stored, err error) {
	a = &archive{folder: folder(config.Dir), observe: config.Observe, fresh: config.Fresh, triedAt: time.Now()}
	if a.unlock, err = a.folder.lock(); err != nil {
		return nil, nil, err
	}
	if a.fresh {
		return a, nil, nil
	}
	if err = a.folder.checkOurs(); err == nil {
		earlier, err = a.folder.latest(a.observe)
	}
	if err != nil {
		return nil, nil, errors.Join(err, a.unlock())
	}
	if earlier != nil {
		a.newest, a.triedStep = earlier.checkpoint.Path, earlier.checkpoint.Steps
	}
	return a, earlier, nil
}

// begin takes the folder over for this run. Only its first call does anything.
func (a *archive) begin() (err error) {
	if a.store != nil {
		return nil
	}
	if a.fresh {
		aside, err := a.folder.moveAside()
		if err != nil {
			return err
		}
		if a.fresh = false; aside != "" {
			a.observe(MovedAside{aside})
		}
	}
	if a.store, err = train.OpenStore(a.folder.path(checkpointsName), a.policy.Keep); err != nil {
		return err
	}
	a.store.Pack = a.pack
	a.log, err = runlog.Open(a.folder.path(runlog.Name), a.triedStep)
	a.noteLogError(err)
	return nil
}

// record adds a point to the log. A log that cannot grow is no reason to stop learning.
func (a *archive) record(point runlog.Point) {
	if a.log != nil {
		a.noteLogError(a.log.Add(point))
	}
}

func (a *archive) noteLogError(err error) {
	if err != nil && !a.logFailing {
		a.observe(Warning{fmt.Errorf("the scores cannot be logged, and learning goes on: %w", err)})
	}
	a.logFailing = err != nil
}

// dueBySteps reports whether enough steps have passed for a checkpoint.
func (a *archive) dueBySteps(step int64) bool {
	return a.policy.Every > 0 && step/a.policy.Every != a.triedStep/a.policy.Every
}

// dueByTime reports whether enough time has passed for a checkpoint.
func (a *archive) dueByTime() bool {
	return a.policy.Interval >= 0 && time.Since(a.triedAt) >= cmp.Or(a.policy.Interval, defaultInterval)
}

func (a *archive) save(trainer *train.Trainer) error {
	if err := a.begin(); err != nil {
		return err
	}
	path, err := a.store.Save(trainer)
	a.triedStep, a.triedAt = trainer.Progress().Steps, time.Now()
	if err != nil {
		return fmt.Errorf("%w: %w", errNotSaved, err)
	}
	a.newest = path
	a.observe(Saved{path, a.triedStep})
	return nil
}

func (a *archive) close() (err error) {
	if a.log != nil {
		a.noteLogError(a.log.Close())
	}
	if a.store != nil {
		err = a.store.Close()
	}
	return errors.Join(err, a.unlock())
}
