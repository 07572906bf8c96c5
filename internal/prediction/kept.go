package prediction

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// keptFile writes from an offset of a file, and never loses what the file holds. A restarted run
// gives its latest answers again, so bytes that are there already are passed over, which also
// completes a line that a kill has torn. If other bytes are there, the old file moves aside.
type keptFile struct {
	path string
	file *os.File
	note func(string)
	// offset is where the next byte belongs, and size is where the file ends.
	offset, size int64
	// special marks a device or a named pipe, which holds nothing.
	special bool
}

func openKept(path string, offset int64, note func(string)) (*keptFile, error) {
	k := &keptFile{path: path, note: note}
	flags := os.O_RDWR | os.O_CREATE | os.O_APPEND
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		k.size, k.offset = info.Size(), min(offset, info.Size())
	} else if err == nil {
		k.special, flags = true, os.O_WRONLY
	}
	var err error
	k.file, err = os.OpenFile(path, flags, 0o666)
	return k, err
}

func (k *keptFile) Write(p []byte) (int, error) {
	held := make([]byte, min(int64(len(p)), k.size-k.offset))
	if _, err := k.file.ReadAt(held, k.offset); err != nil {
		return 0, err
	}
	if !bytes.HasPrefix(p, held) {
		if err := k.startOver(); err != nil {
			return 0, err
		}
		held = nil
	}
	n, err := k.file.Write(p[len(held):])
	if !k.special {
		k.offset, k.size = k.offset+int64(len(held)+n), k.size+int64(n)
	}
	return len(held) + n, err
}

// startOver moves the file aside, and begins a new one with the part that still holds.
func (k *keptFile) startOver() error {
	prefix := io.NewSectionReader(k.file, 0, k.offset)
	err := replaceKeeping(k.path, k.note, func(w io.Writer) error {
		_, err := io.Copy(w, prefix)
		return errors.Join(err, k.file.Close())
	})
	if err != nil {
		return err
	}
	k.size = k.offset
	k.file, err = os.OpenFile(k.path, os.O_RDWR|os.O_APPEND, 0)
	return err
}

// skipToEnd goes on after all that the file holds, on a line of its own.
func (k *keptFile) skipToEnd() error {
	if k.offset = k.size; k.size == 0 {
		return nil
	}
	var last [1]byte
	if _, err := k.file.ReadAt(last[:], k.size-1); err != nil || last[0] == '\n' {
		return err
	}
	_, err := k.Write([]byte{'\n'})
	return err
}

func (k *keptFile) sync() error {
	if k.special {
		return nil
	}
	return k.file.Sync()
}

func (k *keptFile) Close() error { return k.file.Close() }

// WriteFile writes a file of answers, which appears whole or not at all. If the path holds other
// answers, they move aside, and note says where to.
func WriteFile(path string, note func(string), write func(io.Writer) error) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return atomicfile.Write(path, write)
	}
	return replaceKeeping(path, note, write)
}

// replaceKeeping replaces a regular file, and keeps the old one under a new name if it differs.
func replaceKeeping(path string, note func(string), write func(io.Writer) error) error {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	old, err := os.Open(path)
	if err != nil {
		return err
	}
	defer old.Close()
	return atomicfile.Write(path, func(w io.Writer) error {
		oldSum, newSum := sha256.New(), sha256.New()
		if err := write(io.MultiWriter(w, newSum)); err != nil {
			return err
		}
		if _, err := io.Copy(oldSum, old); err != nil || bytes.Equal(oldSum.Sum(nil), newSum.Sum(nil)) {
			return errors.Join(err, old.Close())
		}
		aside := unusedName(path)
		if err := errors.Join(old.Close(), os.Rename(path, aside)); err != nil {
			return err
		}
		note(fmt.Sprintf("the earlier answers in %s are now in %s", path, aside))
		return nil
	})
}

// unusedName turns answers.csv into answers.old-1.csv, or the next that is free.
func unusedName(path string) string {
	extension := filepath.Ext(path)
	for n := 1; ; n++ {
		name := fmt.Sprintf("%s.old-%d%s", strings.TrimSuffix(path, extension), n, extension)
		if _, err := os.Lstat(name); err != nil {
			return name
		}
	}
}
