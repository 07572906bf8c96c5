// Package atomicfile replaces a file so that, whenever the process or the power fails, the path
// holds either the whole old content or the whole new content.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The permissions of a new file, before the umask.
const (
	Shared  fs.FileMode = 0o666
	Private fs.FileMode = 0o600
)

// Write gives write a temporary file beside path, then syncs it, renames it to path and syncs the
// folder. Once it returns nil, the content survives a loss of power.
//
// A file that is replaced keeps its permissions, and a symbolic link keeps pointing at it. A device
// or a pipe, such as /dev/stdout, is written in place. Temporary files that killed writers left in
// the folder are deleted.
func Write(path string, write func(io.Writer) error) error {
	return WriteOn(System{}, path, Shared, write)
}

// WritePrivate is [Write] for a file that holds the user's data. Only its owner can read it, at any
// moment, whatever the permissions of a file that it replaces.
func WritePrivate(path string, write func(io.Writer) error) error {
	return WriteOn(System{}, path, Private, write)
}

// Open opens for reading a file that a writer may be renaming or removing at this moment.
func Open(path string) (file *os.File, err error) {
	err = patiently(func() error {
		file, err = os.Open(path)
		return err
	})
	return file, err
}

// WriteOn is [Write] on a disk of the caller's choice, with the mode [Shared] or [Private].
func WriteOn(disk Disk, path string, mode fs.FileMode, write func(io.Writer) error) error {
	if err := writeOn(disk, path, mode, write); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func writeOn(disk Disk, path string, mode fs.FileMode, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replace(disk, path, mode, nil, write)
	case err != nil:
		return withoutPath(err)
	case old.IsDir():
		return errors.New("it is a folder")
	case !old.Mode().IsRegular():
		return writeInPlace(path, write)
	}
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	return replace(disk, path, mode, old, write)
}

func replace(disk Disk, path string, mode fs.FileMode, old fs.FileInfo, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	_ = sweep(dir, temporaryName.MatchString) // tidying up must not stop a write
	first := mode
	if old != nil {
		first = Private // whoever opens it now could go on reading after a Chmod
	}
	temporary, file, release, err := createTemporary(disk, dir, first)
	if err != nil {
		return withoutPath(err)
	}
	defer release()
	err = fill(file, func(w io.Writer) error {
		err := write(w)
		if err == nil && old != nil {
			_ = keepPermissions(file, temporary, path, old, mode) // FAT, common on memory cards, has no permissions to keep
		}
		return err
	})
	if err == nil {
		err = disk.Rename(temporary, path)
	}
	if err != nil {
		_ = disk.Remove(temporary) // the first error is the one to report
		return err
	}
	return disk.SyncDir(dir)
}

func fill(file File, write func(io.Writer) error) error {
	err := writeBuffered(file, write)
	if err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

func writeInPlace(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return withoutPath(err)
	}
	return errors.Join(writeBuffered(file, write), file.Close())
}

func writeBuffered(w io.Writer, write func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(w, 64<<10)
	if err := write(buffered); err != nil {
		return err
	}
	return buffered.Flush()
}

// withoutPath drops a name that the message already has, or that would mean nothing to the user.
func withoutPath(err error) error {
	if pathErr := (*fs.PathError)(nil); errors.As(err, &pathErr) {
		return pathErr.Err
	}
	return err
}
