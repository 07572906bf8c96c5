//go:build unix

package atomicfile

import (
	"io/fs"
	"os"
	"syscall"

	"github.com/gofrs/flock"
)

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

// keepGroup gives path the group of the file that it replaces, and reports whether it could.
func keepGroup(path string, old fs.FileInfo) bool {
	owner, ok := old.Sys().(*syscall.Stat_t)
	return ok && os.Lchown(path, -1, int(owner.Gid)) == nil
}
