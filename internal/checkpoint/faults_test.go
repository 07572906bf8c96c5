package checkpoint

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// faultyDisk passes operations to the real disk until the chosen one, which fails. It also keeps
// track of what would be left after a loss of power.
type faultyDisk struct {
	atomicfile.System
	failAt int   // counts operations from 1
	sticky bool  // every later operation fails too, as when the power has gone
	fault  error // what a failing operation returns

	count   int
	failed  map[string]bool // the kinds of operation that were failed
	synced  map[string]bool // the files whose content is durable
	durable map[string]bool // the files whose name is durable too
}

func (d *faultyDisk) do(kind string, operation func() error) error {
	d.count++
	if d.count == d.failAt || d.sticky && d.count > d.failAt {
		d.failed[kind] = true
		return d.fault
	}
	return operation()
}

func (d *faultyDisk) Create(path string, mode os.FileMode) (atomicfile.File, error) {
	file := &faultyFile{disk: d, path: path}
	return file, d.do("create", func() (err error) {
		file.File, err = d.System.Create(path, mode)
		return err
	})
}

func (d *faultyDisk) Rename(from, to string) error {
	return d.do("rename", func() error {
		d.synced[to] = d.synced[from]
		return d.System.Rename(from, to)
	})
}

func (d *faultyDisk) Remove(path string) error {
	return d.do("remove", func() error {
		delete(d.durable, path)
		return d.System.Remove(path)
	})
}

func (d *faultyDisk) SyncDir(dir string) error {
	return d.do("sync folder", func() error {
		entries, err := os.ReadDir(dir)
		for _, entry := range entries {
			path := filepath.Join(dir, entry.Name())
			d.durable[path] = d.synced[path]
		}
		return err
	})
}

// losePower does the worst that the syncs allow: it empties every file that is not durable.
func (d *faultyDisk) losePower(t *testing.T, dir string) {
	files, err := List(dir)
	must(t, err)
	for _, file := range files {
		if !d.durable[file.Path] {
			must(t, os.Truncate(file.Path, 0))
		}
	}
}

type faultyFile struct {
	atomicfile.File
	disk *faultyDisk
	path string
}

// Write stores half of the data before it can fail, as a disk that fills up does.
func (f *faultyFile) Write(data []byte) (int, error) {
	f.disk.synced[f.path] = false
	n, err := f.File.Write(data[:len(data)/2])
	if err != nil {
		return n, err
	}
	err = f.disk.do("write", func() error {
		rest, err := f.File.Write(data[n:])
		n += rest
		return err
	})
	return n, err
}

func (f *faultyFile) Sync() error {
	return f.disk.do("sync", func() error {
		f.disk.synced[f.path] = true
		return nil
	})
}

func (f *faultyFile) Close() error {
	err := f.File.Close()
	return f.disk.do("close", func() error { return err })
}

// runWithFault writes three checkpoints, keeping one, and returns the last step that was acknowledged.
func runWithFault(t *testing.T, disk *faultyDisk, dir string) (acknowledged int64) {
	d, err := openDir(disk, dir, 1)
	must(t, err)
	defer d.Close()
	reported := false
	for step := int64(1); step <= 3; step++ {
		state := stateAt(step)
		state.Tensors["large"] = tensor.Vector(make([]byte, 200_000)...) // takes several writes
		path, err := d.Write(step, state)
		if path != "" {
			acknowledged = step
		}
		reported = reported || errors.Is(err, disk.fault)
	}
	if reported != (disk.count >= disk.failAt) {
		t.Fatalf("after %d operations, the fault was reported: %v", disk.count, reported)
	}
	return acknowledged
}

func TestAFaultAtAnyOperationLosesNothingAcknowledged(t *testing.T) {
	for name, fault := range map[string]faultyDisk{
		"a full disk, then room again": {fault: syscall.ENOSPC},
		"a loss of power":              {fault: syscall.EIO, sticky: true},
	} {
		failed := map[string]bool{}
		for failAt, done := 1, false; !done; failAt++ {
			disk, dir := fault, t.TempDir()
			disk.failAt, disk.failed, disk.synced, disk.durable = failAt, failed, map[string]bool{}, map[string]bool{}
			acknowledged := runWithFault(t, &disk, dir)
			done = disk.count < failAt

			what := fmt.Sprintf("%s at operation %d", name, failAt)
			if left, _ := filepath.Glob(filepath.Join(dir, ".partial*")); !disk.sticky && len(left) > 0 {
				t.Errorf("%s: %v still take up room", what, left)
			}
			disk.losePower(t, dir)
			file, path, _, err := Latest(dir)
			if acknowledged > 0 && (path == "" || file.Tensors["step"].At(0) < float64(acknowledged)) {
				t.Fatalf("%s: step %d was acknowledged, but found %q, %v", what, acknowledged, path, err)
			}
		}
		if len(failed) != 7 {
			t.Errorf("%s: only these operations were failed: %v", name, failed)
		}
	}
}
