//go:build unix

package atomicfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestReplacesThroughALinkAndKeepsPermissions(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(file, []byte("old"), 0o600), os.Symlink("file", link), Write(link, text("new"))); err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile(file)
	if info, err := os.Stat(file); err != nil || info.Mode() != 0o600 || string(content) != "new" {
		t.Errorf("got %q, %v, %v", content, info.Mode(), err)
	}
}

func TestAPipeIsWrittenInPlace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	reader, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if err := Write(path, text("through")); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(reader); string(got) != "through" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestNoFileIsEverMoreReadableThanAsked(t *testing.T) {
	for _, test := range []struct{ old, mode, want fs.FileMode }{
		{0, Private, 0o600}, {0o644, Private, 0o600}, {0o400, Private, 0o400}, {0o640, Shared, 0o640}, {0o755, Shared, 0o755},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "file")
		if test.old != 0 {
			if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Chmod(path, test.old)); err != nil {
				t.Fatal(err)
			}
		}
		err := WriteOn(System{}, path, test.mode, func(io.Writer) error {
			partial, _ := filepath.Glob(filepath.Join(dir, ".partial-*"))
			if info, _ := os.Stat(partial[0]); info.Mode() != 0o600 {
				t.Errorf("%+v: it was %v while being written", test, info.Mode())
			}
			return nil
		})
		if info, _ := os.Stat(path); err != nil || info.Mode() != test.want {
			t.Errorf("%+v: got %v, %v", test, info.Mode(), err)
		}
	}
}
