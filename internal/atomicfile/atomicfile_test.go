package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Failures of the disk itself are tested through package checkpoint.

func text(content string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}
}

func TestAFailedWriteLeavesOnlyTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	if err := Write(path, text("old")); err != nil {
		t.Fatal(err)
	}
	failure := errors.New("no more")
	err := Write(path, func(w io.Writer) error { return errors.Join(text(strings.Repeat("new", 1e5))(w), failure) })
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if !errors.Is(err, failure) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, %.10q, %v", err, content, entries)
	}
}

func TestErrorsNameThePathThatWasAskedFor(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "absent", "file")
	_, cause := os.Open(path)
	if err := Write(path, text("")); !errors.Is(err, fs.ErrNotExist) || err.Error() != "writing "+path+": "+errors.Unwrap(cause).Error() {
		t.Errorf("in a missing folder: %v", err)
	}
	if err := Write(dir, text("")); err == nil || !strings.Contains(err.Error(), "is a folder") {
		t.Errorf("over a folder: %v", err)
	}
}

func TestAWriteClearsOnlyWhatKilledWritersLeft(t *testing.T) {
	dir := t.TempDir()
	left, users := filepath.Join(dir, ".partial-"+strings.Repeat("A", 26)), filepath.Join(dir, ".partial-notes")
	// The inner write sweeps the folder while the outer one is alive.
	err := Write(filepath.Join(dir, "outer"), func(io.Writer) error {
		return errors.Join(os.WriteFile(left, nil, 0o600), os.WriteFile(users, nil, 0o600), Write(filepath.Join(dir, "inner"), text("")))
	})
	entries, _ := os.ReadDir(dir)
	if _, missing := os.Stat(left); err != nil || missing == nil || len(entries) != 3 {
		t.Errorf("got %v and %v", err, entries)
	}
}
