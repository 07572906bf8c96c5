package fit

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// ModelName is the name of the exported model in a run's folder.
const ModelName = "model.onnx"

// What else a run's folder holds.
const (
	checkpointsName = "checkpoints"
	journalName     = "journal"
	snapshotsName   = "snapshots"
	bestName        = "best.ckpt"
	reportName      = "report.html"
	lockName        = ".lock"
)

// runFiles starts with the checkpoints: once they have moved, the old run cannot be continued by mistake.
var runFiles = []string{checkpointsName, journalName, snapshotsName, bestName, ModelName, ModelName + ".data", runlog.Name, reportName}

// folder is [Config.Dir]. It may hold the user's own files too.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// lock keeps other processes out. The operating system drops the lock when its holder dies.
func (f folder) lock() (unlock func() error, err error) {
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return nil, usererr.Errorf("fit.Config.Dir: %w", err)
	}
	lock := flock.New(f.path(lockName), flock.SetPermissions(0o666))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking fit.Config.Dir: %w", err)
	case !locked:
		return nil, explain(train.ErrLocked, "%s is locked: another trainer is using it. Wait for it, or choose another fit.Config.Dir", f)
	}
	return lock.Unlock, nil
}

// checkOurs refuses a folder whose model no run has written, since the export would replace it.
func (f folder) checkOurs() error {
	if exists(f.path(ModelName)) && !exists(f.path(checkpointsName)) && !exists(f.path(runlog.Name)) {
		return usererr.Errorf("%s is not from a run, and training would replace it: choose another fit.Config.Dir, "+
			"or use fit.Config.Fresh to move it aside", f.path(ModelName))
	}
	return nil
}

// moveAside moves an earlier run's files to a new folder, which it names. It returns "" if there
// were none.
func (f folder) moveAside() (string, error) {
	names := slices.DeleteFunc(slices.Clone(runFiles), func(name string) bool { return !exists(f.path(name)) })
	if len(names) == 0 {
		return "", nil
	}
	absolute, err := filepath.Abs(string(f))
	if err != nil {
		return "", err
	}
	aside := unusedName(absolute + ".old")
	if moved, err := f.move(names, aside); moved > 0 {
		return aside, err
	}
	// The folder is a mounted volume, or its parent is not ours to write in.
	aside = unusedName(f.path("old"))
	_, err = f.move(names, aside)
	return aside, err
}

func (f folder) move(names []string, to string) (moved int, err error) {
	info, err := os.Stat(string(f))
	if err == nil {
		err = os.Mkdir(to, info.Mode().Perm()) // The files stay as private as their folder kept them.
	}
	if err != nil {
		return 0, err
	}
	for i, name := range names {
		if err := (atomicfile.System{}).Rename(f.path(name), filepath.Join(to, name)); err != nil {
			_ = os.Remove(to) // Succeeds only while it is empty.
			return i, err
		}
	}
	return len(names), nil
}

func unusedName(stem string) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s-%d", stem, n); !exists(name) {
			return name
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
