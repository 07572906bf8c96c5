package atomicfile

import (
	"io"
	"io/fs"
	"os"
)

// Disk is every operation that changes the file system, so that tests can make each one fail.
type Disk interface {
	// Create makes a file that must not exist yet.
	Create(path string, mode fs.FileMode) (File, error)
	Rename(from, to string) error
	Remove(path string) error
	// SyncDir makes the folder's list of names durable.
	SyncDir(dir string) error
}

// File is a file that is being written.
type File interface {
	io.WriteCloser
	io.WriterAt
	Chmod(mode fs.FileMode) error
	Sync() error
}

// System is the operating system's [Disk].
type System struct{}

// Create implements [Disk].
func (System) Create(path string, mode fs.FileMode) (File, error) { return create(path, mode) }

// Rename implements [Disk]. On Windows it waits a few seconds for programs that have either file open.
func (System) Rename(from, to string) error {
	return patiently(func() error { return os.Rename(from, to) })
}

// Remove implements [Disk]. On Windows a file that another program has open stays, and that is no
// error: whoever clears the folder finds it again the next time.
func (System) Remove(path string) error { return remove(path) }

// SyncDir implements [Disk]. It does nothing where folders cannot be synced, as on some network file systems.
func (System) SyncDir(dir string) error { return syncDir(dir) }
