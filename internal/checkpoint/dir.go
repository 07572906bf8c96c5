package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofrs/flock"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// lockName is an empty file. The lock is the system's hold on it, which ends with the process.
const lockName = ".lock"

// Dir is a folder of checkpoints with one writer. It is safe for concurrent use.
type Dir struct {
	path string
	keep int
	disk atomicfile.Disk

	mu   sync.Mutex
	lock *flock.Flock // nil once closed
	// verdicts holds Read's error, or nil, for each file that has been written or checked.
	verdicts map[string]error
}

// OpenDir makes the folder if need be and locks it, or fails with [ErrLocked]. Writing keeps the
// newest keep good checkpoints.
func OpenDir(dir string, keep int) (*Dir, error) { return openDir(atomicfile.System{}, dir, keep) }

func openDir(disk atomicfile.Disk, dir string, keep int) (*Dir, error) {
	if keep < 1 {
		return nil, fmt.Errorf("the number of checkpoints to keep must be at least 1, got %d", keep)
	}
	if err := makeDurableDir(disk, filepath.Clean(dir)); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, lockName), flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	case !locked:
		return nil, fmt.Errorf("%w: %s", ErrLocked, dir)
	}
	if err := atomicfile.RemoveLeftovers(dir); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Dir{path: dir, keep: keep, disk: disk, lock: lock, verdicts: map[string]error{}}, nil
}

// makeDurableDir syncs the parent of each folder that it makes. Otherwise a loss of power could
// take the folder, and with it checkpoints that were synced.
func makeDurableDir(disk atomicfile.Disk, dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	if err := makeDurableDir(disk, parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o777); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return disk.SyncDir(parent)
}

// Write adds a checkpoint, and only when that is durable deletes the oldest. If just the deleting
// fails, it returns the path as well as the error.
func (d *Dir) Write(step int64, file File) (path string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lock == nil {
		return "", fmt.Errorf("writing a checkpoint in %s: %w", d.path, fs.ErrClosed)
	}
	older, err := List(d.path)
	if err != nil {
		return "", err
	}
	serial := int64(1)
	if len(older) > 0 {
		serial = older[0].Serial + 1
	}
	path = filepath.Join(d.path, fmt.Sprintf(namePattern, serial, step))
	if err := write(d.disk, path, file); err != nil {
		return "", err
	}
	d.verdicts[path] = nil
	return path, d.prune(older)
}

// prune counts only good files towards keep, so that damaged ones never push out a good one.
func (d *Dir) prune(older []Listed) error {
	kept := 1
	for _, file := range older {
		verdict := d.verdict(file.Path)
		if kept < d.keep || errors.Is(verdict, ErrTooNew) {
			if verdict == nil {
				kept++
			}
			continue
		}
		if err := d.disk.Remove(file.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the checkpoint is saved, but an old one remains: %w", err)
		}
		delete(d.verdicts, file.Path)
	}
	return nil
}

func (d *Dir) verdict(path string) error {
	verdict, known := d.verdicts[path]
	if !known {
		_, verdict = Read(path)
		d.verdicts[path] = verdict
	}
	return verdict
}

// Close releases the lock. It may be called more than once.
func (d *Dir) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.lock == nil {
		return nil
	}
	lock := d.lock
	d.lock = nil
	return lock.Close()
}
