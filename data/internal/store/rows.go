package store

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"os"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
)

// Limits on what is stored.
const (
	MaxRowBytes = 1 << 30
	maxRows     = math.MaxInt32
	maxBytes    = 1 << 42
)

// Budget says where rows may be kept.
type Budget struct {
	// Memory is the most bytes that are held in memory, and Folder takes what is larger.
	Memory int64
	Folder string
	// BufferRows is how many rows from disk are mixed at once. 0 means what fits Memory.
	BufferRows int
	// Discard keeps nothing but checksums.
	Discard bool
}

// Rows is a selection of the rows in some fields. Copies share the fields.
type Rows struct {
	Fields []*Field
	// Stored counts the rows in the fields, selected or not.
	Stored     int
	BufferRows int

	members bitset
	files   []io.Closer
}

// Check refuses a number of rows that is beyond the limits, before anything is allocated for them.
func (r *Rows) Check(rows int) error {
	for _, f := range r.Fields {
		size := 1.0
		for _, dim := range f.Shape {
			size *= float64(dim)
		}
		if size > MaxRowBytes || f.Size() > MaxRowBytes {
			return fmt.Errorf("one row of %q has the shape %v, and the limit is 1 GiB", f.Name, f.Shape)
		}
	}
	if rows > maxRows || float64(rows)*float64(r.rowBytes()) > maxBytes {
		return fmt.Errorf("%d rows of %d bytes are beyond the limit of %d rows and 4 TiB", rows, r.rowBytes(), maxRows)
	}
	return nil
}

func (r *Rows) rowBytes() int64 {
	var size int64
	for _, f := range r.Fields {
		if f.AsDense {
			size += int64(f.Size())
		} else {
			size += int64(f.Stride())
		}
	}
	return max(size, 1)
}

// Reserve makes room in each field for a number of rows that [Rows.Check] allows, and selects them all.
func (r *Rows) Reserve(rows int, budget Budget) error {
	r.members = fullBitset(rows)
	// Two buffers are in memory at once: one in use, and one being read.
	r.BufferRows = int(min(max(budget.Memory/2/(r.rowBytes()+4), 1), maxRows))
	if budget.BufferRows > 0 {
		r.BufferRows = min(budget.BufferRows, maxRows)
	}
	for _, f := range r.Fields {
		f.add = func([]byte) error { return nil }
		switch {
		case budget.Discard:
		case int64(rows)*r.rowBytes() <= budget.Memory:
			f.memory = make([]byte, 0, rows*f.Stride())
			f.add = func(rows []byte) error { f.memory = append(f.memory, rows...); return nil }
		case f.InPlace != nil:
			f.disk = f.InPlace
		default:
			file, err := NewScratch(budget.Folder)
			if err != nil {
				return err
			}
			r.files, f.disk, f.file = append(r.files, file), file, bufio.NewWriterSize(file, 1<<20)
			f.add = func(rows []byte) error { _, err := f.file.Write(rows); return err }
		}
	}
	return nil
}

// Flush ends the adding of rows.
func (r *Rows) Flush() (err error) {
	for _, f := range r.Fields {
		if f.file != nil {
			err = errors.Join(err, f.file.Flush())
		}
	}
	return err
}

// Len returns the number of selected rows.
func (r *Rows) Len() int { return r.members.count(0, r.Stored) }

// Has reports whether a stored row is selected.
func (r *Rows) Has(row int) bool { return r.members.has(row) }

// Drop takes a stored row out of the selection.
func (r *Rows) Drop(row int) { r.members.remove(row) }

// OnDisk reports whether the rows were too many for memory.
func (r *Rows) OnDisk() bool {
	return slices.ContainsFunc(r.Fields, func(f *Field) bool { return f.disk != nil })
}

// Checksum changes when the stored rows do.
func (r *Rows) Checksum() uint32 {
	var sum uint32
	for _, f := range r.Fields {
		sum = bits.RotateLeft32(sum, 5) ^ f.checksum
	}
	return sum
}

// Close removes the temporary files.
func (r *Rows) Close() (err error) {
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	r.files = nil
	return err
}

// NewScratch makes a temporary file in a folder, or for "" in the system's. It goes when it is closed.
func NewScratch(folder string) (*os.File, error) {
	if folder != "" {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return nil, fmt.Errorf("making a folder for temporary data: %w", err)
		}
	}
	file, err := atomicfile.Scratch(cmp.Or(folder, os.TempDir()))
	if err != nil {
		return nil, fmt.Errorf("making a file for temporary data: %w", err)
	}
	return file, nil
}
