// Package journal keeps an append-only log of records in a folder of numbered segments.
//
// A record is one line: its CRC-32 in hexadecimal, a space, and its text. A writer never appends to
// a segment that an earlier process or a failed write may have torn, so nothing needs repair.
// Zeros may follow a segment's last line.
package journal

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

const namePattern = "%012d.log"

// pageBytes is the least that a file system writes.
const pageBytes = 4096

// Writer appends to a journal. It is not safe for concurrent use.
type Writer struct {
	disk atomicfile.Disk
	dir  string
	// segment numbers the file that the next record goes to, which is created on first need.
	segment int64
	file    atomicfile.File
	// end is where the file's last record ends, and padded where the zeros after it do.
	end, padded int64
	// listed says that the folder's entry for the file is on disk.
	listed, unsynced bool
	// lost is set once records may have been lost, until the next call of Next.
	lost error
	line []byte
}

// NewWriter returns a writer whose records follow all that the folder holds, in segment least or later.
func NewWriter(disk atomicfile.Disk, dir string, least int64) (*Writer, error) {
	numbers, err := segments(dir)
	if len(numbers) > 0 {
		least = max(least, slices.Max(numbers)+1)
	}
	return &Writer{disk: disk, dir: dir, segment: least}, err
}

// Append adds a record, which must hold no line break. It then survives the end of the process,
// and after [Writer.Sync] a loss of power too.
func (w *Writer) Append(record []byte) error {
	if w.file == nil {
		if err := w.create(); err != nil {
			return err
		}
	}
	w.line = fmt.Appendf(w.line[:0], "%08x %s\n", crc32.ChecksumIEEE(record), record)
	err := w.makeRoom(int64(len(w.line)))
	if err == nil {
		_, err = w.file.Write(w.line)
	}
	if err != nil {
		w.lost = errors.Join(w.lost, w.Close())
		return err
	}
	w.end, w.unsynced = w.end+int64(len(w.line)), true
	return nil
}

// makeRoom grows the file by whole pages. Most syncs then write one page, where a new size takes three more.
func (w *Writer) makeRoom(bytes int64) (err error) {
	if w.end+bytes > w.padded && bytes < pageBytes {
		w.padded = (w.end + bytes + pageBytes - 1) / pageBytes * pageBytes
		_, err = w.file.WriteAt(make([]byte, w.padded-w.end), w.end)
	}
	return err
}

func (w *Writer) create() (err error) {
	if err = os.Mkdir(w.dir, 0o700); err == nil {
		err = w.disk.SyncDir(filepath.Dir(w.dir))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	file, err := w.disk.Create(path(w.dir, w.segment), 0o600) // Records hold users' rows.
	if err != nil {
		return err
	}
	w.file, w.listed, w.end, w.padded = file, false, 0, 0
	return nil
}

// Sync puts every record so far on disk. Once it has failed it keeps failing until [Writer.Next],
// because the system may have dropped what it could not write.
func (w *Writer) Sync() error { return w.sync(func(wait func()) { wait() }) }

// SyncUnlocked is Sync for a caller who holds the writer's lock. It lets go of that while it waits
// for the disk, so that others can Append. They must call nothing else.
func (w *Writer) SyncUnlocked(held sync.Locker) error {
	return w.sync(func(wait func()) {
		held.Unlock()
		defer held.Lock()
		wait()
	})
}

func (w *Writer) sync(run func(wait func())) (err error) {
	if w.lost != nil || !w.unsynced {
		return w.lost
	}
	file, listed := w.file, w.listed
	w.listed, w.unsynced = true, false
	run(func() {
		if err = syncData(file); err == nil && !listed {
			err = w.disk.SyncDir(w.dir)
		}
	})
	w.lost = errors.Join(w.lost, err)
	return w.lost
}

// Next ends the segment, and returns the number of the one that follows. The caller then stores
// its state, and from then on needs no earlier segment.
func (w *Writer) Next() int64 {
	if w.file == nil {
		w.segment++
	}
	_ = w.Close() // The state that the caller stores holds whatever this could lose.
	w.lost = nil
	return w.segment
}

// Close syncs and closes the segment. A later record starts another.
func (w *Writer) Close() error {
	if w.file == nil {
		return nil
	}
	err := errors.Join(w.Sync(), w.file.Close())
	w.file, w.unsynced, w.segment = nil, false, w.segment+1
	return err
}

// DropBefore deletes the segments below a number.
func (w *Writer) DropBefore(segment int64) error {
	numbers, err := segments(w.dir)
	for _, number := range numbers {
		if number < segment {
			err = errors.Join(err, w.disk.Remove(path(w.dir, number)))
		}
	}
	return err
}

// Read passes use each whole record from a segment on. It returns how many lines were damaged,
// leaving out an unfinished last one, which is what a kill leaves.
func Read(dir string, from int64, use func(segment int64, record []byte) error) (damaged int, err error) {
	numbers, err := segments(dir)
	for _, number := range numbers {
		if number >= from && err == nil {
			var count int
			count, err = readSegment(path(dir, number), func(record []byte) error { return use(number, record) })
			damaged += count
		}
	}
	return damaged, err
}

func readSegment(path string, use func(record []byte) error) (damaged int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for lines, offset := bufio.NewReader(file), int64(0); ; {
		line, err := lines.ReadBytes('\n')
		if err == nil && bytes.IndexByte(line, 0) >= 0 { // A writer may have replaced these zeros since they were read.
			lines.Reset(io.NewSectionReader(file, offset, math.MaxInt64))
			line, err = lines.ReadBytes('\n')
		}
		offset += int64(len(line))
		if errors.Is(err, io.EOF) {
			return damaged, nil
		} else if err != nil {
			return damaged, err
		}
		sum, record, _ := bytes.Cut(line[:len(line)-1], []byte(" "))
		if string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(record)) {
			damaged++
		} else if err := use(record); err != nil {
			return damaged, err
		}
	}
}

func path(dir string, segment int64) string {
	return filepath.Join(dir, fmt.Sprintf(namePattern, segment))
}

// segments lists the folder's segments in rising order.
func segments(dir string) (numbers []int64, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		var number int64
		if _, err := fmt.Sscanf(entry.Name(), "%d.log", &number); err == nil && entry.Name() == fmt.Sprintf(namePattern, number) {
			numbers = append(numbers, number)
		}
	}
	return numbers, err
}
