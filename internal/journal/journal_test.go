package journal

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

var errInjected = errors.New("injected")

// faultyDisk fails one operation. A failed write stores half its bytes, and a failed sync drops
// all since the last.
type faultyDisk struct {
	atomicfile.System
	// countdown is the number of operations before the failure.
	countdown int
	files     []*faultyFile
}

type faultyFile struct {
	*os.File
	disk            *faultyDisk
	written, synced int64
}

func (d *faultyDisk) fails() bool {
	d.countdown--
	return d.countdown == -1
}

func (d *faultyDisk) Create(path string, mode fs.FileMode) (atomicfile.File, error) {
	if d.fails() {
		return nil, errInjected
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	d.files = append(d.files, &faultyFile{File: file, disk: d})
	return d.files[len(d.files)-1], err
}

func (d *faultyDisk) SyncDir(string) error {
	if d.fails() {
		return errInjected
	}
	return nil
}

func (f *faultyFile) Write(p []byte) (n int, err error) {
	if f.disk.fails() {
		p, err = p[:len(p)/2], errInjected
	}
	n, writeErr := f.File.Write(p)
	f.written += int64(n)
	return n, errors.Join(err, writeErr)
}

func (f *faultyFile) WriteAt(p []byte, offset int64) (int, error) {
	if f.disk.fails() {
		return 0, errInjected
	}
	return f.File.WriteAt(p, offset)
}

func (f *faultyFile) Sync() error {
	if f.disk.fails() {
		f.written = f.synced
		return errors.Join(errInjected, os.Truncate(f.Name(), f.synced))
	}
	f.synced = f.written
	return nil
}

func read(t *testing.T, dir string, from int64) (records []string, damaged int) {
	t.Helper()
	damaged, err := Read(dir, from, func(_ int64, record []byte) error {
		records = append(records, string(record))
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return records, damaged
}

func TestNoAcknowledgedRecordIsLostWhicheverOperationFails(t *testing.T) {
	for failing := 0; ; failing++ {
		dir, disk := filepath.Join(t.TempDir(), "journal"), &faultyDisk{countdown: failing}
		w, err := NewWriter(disk, dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		var acknowledged []string
		for i := range 8 {
			if record := strconv.Itoa(i); w.Append([]byte(record)) == nil && i%2 == 0 && w.Sync() == nil {
				acknowledged = append(acknowledged, record)
			}
			if i == 4 {
				w.Next()
			}
		}
		for _, file := range disk.files { // The power fails.
			_ = file.Close() // Some are closed already.
			if err := os.Truncate(file.Name(), file.synced); err != nil {
				t.Fatal(err)
			}
		}
		records, damaged := read(t, dir, 0)
		lost := slices.ContainsFunc(acknowledged, func(record string) bool { return !slices.Contains(records, record) })
		if lost || damaged > 0 || !slices.IsSorted(records) || len(acknowledged) == 0 {
			t.Errorf("with operation %d failing, %v were acknowledged and %v are left", failing, acknowledged, records)
		}
		if disk.countdown >= 0 {
			return
		}
	}
}

func TestADamagedRecordIsCountedAndOldSegmentsGo(t *testing.T) {
	dir := t.TempDir()
	w, err := NewWriter(atomicfile.System{}, dir, 0)
	err = errors.Join(err, w.Append([]byte("old")))
	from := w.Next()
	err = errors.Join(err, w.Append([]byte("a")), w.Append([]byte("b")), w.Close(), w.DropBefore(from))
	text, readErr := os.ReadFile(path(dir, from))
	text[9] ^= 1
	if err := errors.Join(err, readErr, os.WriteFile(path(dir, from), text, 0o600)); err != nil {
		t.Fatal(err)
	}
	if records, damaged := read(t, dir, 0); !slices.Equal(records, []string{"b"}) || damaged != 1 {
		t.Errorf("got %v, and %d damaged", records, damaged)
	}
}

func TestAReaderBesideTheWriterMissesNoRecord(t *testing.T) {
	dir := t.TempDir()
	w, err := NewWriter(atomicfile.System{}, dir, 0)
	if err := errors.Join(err, w.Append([]byte("0"))); err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if info, err := os.Stat(path(dir, 0)); err != nil || info.Size() != pageBytes {
		t.Fatalf("got %v and %v, want a segment of one whole page", info, err)
	}
	const records = 1000
	seen := 0
	damaged, err := Read(dir, 0, func(_ int64, record []byte) (err error) {
		if string(record) != strconv.Itoa(seen) {
			t.Fatalf("record %d is %q", seen, record)
		}
		for i := 1; i < records && seen == 0; i++ { // The reader holds the padding that these replace.
			err = errors.Join(err, w.Append([]byte(strconv.Itoa(i))))
		}
		seen++
		return err
	})
	if seen != records || damaged > 0 || err != nil {
		t.Errorf("read %d records, and %d damaged: %v", seen, damaged, err)
	}
}
