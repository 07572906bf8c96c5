// Package atomicfile replaces a file so that, whenever the process or the power fails, the path
// holds either the whole old content or the whole new content.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const temporaryPrefix = ".partial-"

// Write gives write a temporary file beside path, then syncs it, renames it to path and syncs the
// folder. Once it returns nil, the content survives a loss of power.
//
// A file that is replaced keeps its permissions, and a symbolic link keeps pointing at it. A device
// or a pipe, such as /dev/stdout, is written in place.
func Write(path string, write func(io.Writer) error) error { return WriteOn(System{}, path, write) }

// WriteOn is [Write] on a disk of the caller's choice.
func WriteOn(disk Disk, path string, write func(io.Writer) error) error {
	if err := writeOn(disk, path, write); err != nil {
		return fmt.Errorf("writing %s: %w", path, err)
	}
	return nil
}

func writeOn(disk Disk, path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return replace(disk, path, nil, write)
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
	return replace(disk, path, old, write)
}

func replace(disk Disk, path string, old fs.FileInfo, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	temporary := filepath.Join(dir, temporaryPrefix+rand.Text())
	file, err := disk.Create(temporary)
	if err != nil {
		return withoutPath(err)
	}
	if old != nil {
		_ = file.Chmod(old.Mode().Perm()) // FAT, common on memory cards, has no permissions to keep
	}
	err = fill(file, write)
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

// RemoveLeftovers deletes the temporary files that killed writers left in dir. The caller must
// know that nobody is writing there.
func RemoveLeftovers(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), temporaryPrefix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
