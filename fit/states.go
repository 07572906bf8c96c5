package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// Snapshots stop at this number or this size, whichever comes first. The newest two always stay.
const (
	maxSnapshots     = 16
	maxSnapshotBytes = 256 << 20
)

// State is a saved state of a run, to which a learner can go back.
type State struct {
	Path  string    `json:"path"`
	Step  int64     `json:"step"`
	Saved time.Time `json:"saved"`
	// serial rises with each checkpoint, even if the steps go back.
	serial, bytes int64
}

// States lists the checkpoints in a run's folder and its older snapshots, newest first.
func States(dir string) ([]State, error) {
	recent, err := folder(dir).states(checkpointsName)
	older, olderErr := folder(dir).states(snapshotsName)
	all := append(recent, older...)
	slices.SortStableFunc(all, func(a, b State) int { return cmp.Compare(b.serial, a.serial) })
	return slices.CompactFunc(all, func(a, b State) bool { return a.serial == b.serial }), errors.Join(err, olderErr)
}

func (f folder) states(name string) (states []State, err error) {
	files, err := checkpoint.List(f.path(name))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if info, err := os.Stat(file.Path); err == nil { // A run that is going on may have removed it.
			states = append(states, State{file.Path, file.Step, info.ModTime(), file.Serial, info.Size()})
		}
	}
	return states, err
}

// snapshot keeps a new checkpoint under a second name, and thins the older ones: among those of
// about the same age, doubling each time, one stays.
func (f folder) snapshot(path string) error {
	if err := os.MkdirAll(f.path(snapshotsName), 0o700); err != nil {
		return err
	}
	name := filepath.Join(f.path(snapshotsName), filepath.Base(path))
	if os.Link(path, name) != nil { // FAT, common on memory cards, has no links.
		if err := copyPrivately(path, name); err != nil {
			return err
		}
	}
	states, err := f.states(snapshotsName)
	kept, bytes := 0, int64(0)
	for _, state := range states {
		age := uint64(states[0].serial - state.serial)
		// The first checkpoint is a multiple of every spacing, so it stays as long as there is room.
		if spaced := (state.serial-1)%(1<<max(bits.Len64(age)-1, 0)) == 0; spaced && (kept < 2 || kept < maxSnapshots && bytes+state.bytes <= maxSnapshotBytes) {
			kept, bytes = kept+1, bytes+state.bytes
		} else {
			err = errors.Join(err, atomicfile.System{}.Remove(state.Path))
		}
	}
	return err
}

func copyPrivately(from, to string) error {
	return atomicfile.WritePrivate(to, func(w io.Writer) error {
		file, err := os.Open(from)
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		return errors.Join(err, file.Close())
	})
}

// RolledBack says that a learner has gone back to a saved state.
type RolledBack struct{ From, To int64 }

func (e RolledBack) String() string {
	return fmt.Sprintf("went back from step %d to step %d", e.From, e.To)
}

// Rollback makes one of the folder's [States] current: its weights, optimizer, scales and reservoir.
// The scores, the waiting rows and the place in a file stay, so the rows since are not learned again.
//
// The state that it leaves is saved first, so a rollback can be undone. When it returns, the change is on disk.
func (l *Learner) Rollback(ctx context.Context, to State) error {
	if err := l.lock(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	s, from := &l.stream, l.stream.steps
	earlier, err := train.OpenCheckpoint(to.Path)
	if err != nil {
		return usererr.Mark(err)
	}
	if s.diverged == nil {
		if err := l.keeper.save(); err != nil {
			return err
		}
	}
	if err := l.run.trainer.Load(earlier); err != nil {
		return err
	}
	l.run.warn(l.run.restoreErrors(earlier))
	s.desk.fallBehind()
	s.Pending.reset()
	s.Sequence = nil
	s.steps, s.refused, s.diverged, l.keeper.changed = earlier.Steps, 0, nil, true
	if s.guard != nil {
		err = s.guard.restart(ctx)
	}
	l.run.config.Observe(RolledBack{from, earlier.Steps})
	return errors.Join(err, l.keeper.save())
}
