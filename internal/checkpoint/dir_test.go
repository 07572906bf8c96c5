package checkpoint

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// writeSteps is one run's life: it opens the folder, writes and closes.
func writeSteps(t *testing.T, dir string, keep int, steps ...int64) (paths []string) {
	t.Helper()
	d, err := OpenDir(dir, keep)
	must(t, err)
	for _, step := range steps {
		path, err := d.Write(step, stateAt(step))
		must(t, err)
		paths = append(paths, path)
	}
	must(t, d.Close())
	return paths
}

func wantLatest(t *testing.T, dir string, step int64, damagedCount int) {
	t.Helper()
	file, path, damaged, err := Latest(dir)
	if err != nil || !holdsStep(file, step) || len(damaged) != damagedCount {
		t.Fatalf("want step %d after %d damaged; got %s, %v, %v", step, damagedCount, path, damaged, err)
	}
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	got, err := filepath.Glob(filepath.Join(dir, "[^.]*"))
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestRotationKeepsTheNewestAndOtherFiles(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "runs", "a")
	if _, path, _, err := Latest(dir); path != "" || err != nil {
		t.Fatalf("before the folder exists: %q, %v", path, err)
	}
	copied := writeSteps(t, dir, 2, 1)[0] + ".copy"
	must(t, os.WriteFile(copied, nil, 0o666))
	paths := writeSteps(t, dir, 2, 9, 10, 100)
	wantFiles(t, dir, copied, paths[1], paths[2])
	wantLatest(t, dir, 100, 0)
}

func TestTheLastWrittenIsLatestWhateverItsStep(t *testing.T) {
	dir := t.TempDir()
	writeSteps(t, dir, 2, 100, 200, 5)
	wantLatest(t, dir, 5, 0)
}

func TestDamagedFilesFallBackAndDoNotPushOutGoodOnes(t *testing.T) {
	dir := t.TempDir()
	old := writeSteps(t, dir, 3, 1, 2, 3)
	must(t, errors.Join(os.Truncate(old[1], 0), os.Truncate(old[2], 100)))
	wantLatest(t, dir, 1, 2)

	next := writeSteps(t, dir, 2, 2)
	wantFiles(t, dir, append(old, next...)...)
	wantLatest(t, dir, 2, 0)
	last := writeSteps(t, dir, 2, 3)
	wantFiles(t, dir, next[0], last[0])

	must(t, errors.Join(os.Truncate(next[0], 9), os.Truncate(last[0], 9)))
	if _, _, damaged, err := Latest(dir); !errors.Is(err, ErrDamaged) || len(damaged) != 2 {
		t.Errorf("with every file damaged: %v, %v", damaged, err)
	}
}

func TestANewerFormatIsNeitherSkippedNorDeleted(t *testing.T) {
	dir := t.TempDir()
	newer := writeSteps(t, dir, 2, 1, 2)[1]
	must(t, os.WriteFile(newer, withVersion(readBytes(t, newer), "2"), 0o666))
	if _, _, _, err := Latest(dir); !errors.Is(err, ErrTooNew) {
		t.Errorf("got %v", err)
	}
	wantFiles(t, dir, newer, writeSteps(t, dir, 1, 3)[0])
}

func TestLatestBesideAWriter(t *testing.T) {
	dir := t.TempDir()
	writeSteps(t, dir, 1, 0)
	d, err := OpenDir(dir, 1)
	must(t, err)
	defer d.Close()
	done := make(chan error, 1)
	go func() {
		var err error
		for step := int64(1); step <= 100 && err == nil; step++ {
			_, err = d.Write(step, stateAt(step))
		}
		done <- err
	}()
	for len(done) == 0 {
		if _, path, damaged, err := Latest(dir); path == "" || damaged != nil || err != nil {
			t.Fatalf("got %q, %v, %v", path, damaged, err)
		}
	}
	must(t, <-done)
}

func TestUseAfterCloseAndBadKeep(t *testing.T) {
	d, err := OpenDir(t.TempDir(), 1)
	must(t, err)
	must(t, errors.Join(d.Close(), d.Close()))
	if _, err := d.Write(1, stateAt(1)); !errors.Is(err, fs.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
	if _, err := OpenDir(t.TempDir(), 0); err == nil {
		t.Error("keeping no checkpoint was accepted")
	}
}

func TestAKilledWriterLeavesNoLockAndLosesNothing(t *testing.T) {
	const variable = "ONNXTRAIN_TEST_WRITE_TO"
	if dir := os.Getenv(variable); dir != "" {
		d, err := OpenDir(dir, 1)
		for step := int64(1); err == nil; step++ {
			_, err = d.Write(step, stateAt(step))
			fmt.Println("saved", step)
		}
		t.Fatal(err)
	}
	dir := t.TempDir()
	writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	writer.Env = append(os.Environ(), variable+"="+dir)
	output, err := writer.StdoutPipe()
	must(t, errors.Join(err, writer.Start()))
	var acknowledged float64
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if _, err := fmt.Sscanf(lines.Text(), "saved %g", &acknowledged); err != nil {
			t.Fatalf("the writer said %q", lines.Text())
		}
		if acknowledged == 5 {
			if _, err := OpenDir(dir, 1); !errors.Is(err, ErrLocked) || !strings.Contains(err.Error(), dir) {
				t.Errorf("beside the writer: %v", err)
			}
			must(t, writer.Process.Kill())
		}
	}
	_ = writer.Wait() // it reports the kill

	file, _, damaged, err := Latest(dir)
	if err != nil || damaged != nil || file.Tensors["step"].At(0) < acknowledged {
		t.Fatalf("step %v was acknowledged; got %v, %v, %v", acknowledged, file.Metadata, damaged, err)
	}
	must(t, os.WriteFile(filepath.Join(dir, ".partial-LEFT"), nil, 0o666))
	writeSteps(t, dir, 1, 0)
	if entries, _ := os.ReadDir(dir); len(entries) != 2 {
		t.Errorf("want the lock file and one checkpoint, got %v", entries)
	}
}
