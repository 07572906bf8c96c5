//go:build !windows

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"syscall"

	"github.com/gofrs/flock"
)

// patiently has nothing to wait for: an open file can be renamed and removed.
func patiently(operation func() error) error { return operation() }

func remove(path string) error { return os.Remove(path) }

func syncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := folder.Sync(); !errors.Is(err, syscall.EINVAL) && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func create(path string, mode fs.FileMode) (*os.File, error) {
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
}

func scratch(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, scratchPrefix)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func lockOf(path string) *flock.Flock { return flock.New(path, flock.SetFlag(os.O_RDWR)) }

// hold marks a file as in use, by a lock that ends with the process. Where a file system has no
// locks, removeUnlessHeld gets none either.
func hold(path string) (release func()) {
	lock := lockOf(path)
	_ = lock.Lock()
	return func() { _ = lock.Close() }
}

func removeUnlessHeld(path string) error {
	lock := lockOf(path)
	defer lock.Close()
	if locked, _ := lock.TryLock(); !locked {
		return nil
	}
	return os.Remove(path)
}

// keepPermissions lets nobody at the new file who was kept from the old one, or whom mode keeps out.
func keepPermissions(file File, temporary, _ string, old fs.FileInfo, mode fs.FileMode) error {
	const group, others, execute = 0o070, 0o007, 0o111
	kept := old.Mode().Perm() & (mode | execute)
	if !keepGroup(temporary, old) {
		kept &^= group &^ (kept & others << 3)
	}
	return file.Chmod(kept)
}

// keepGroup gives path the group of the file that it replaces, and reports whether it could.
func keepGroup(path string, old fs.FileInfo) bool {
	owner, ok := old.Sys().(*syscall.Stat_t)
	return ok && os.Lchown(path, -1, int(owner.Gid)) == nil
}
