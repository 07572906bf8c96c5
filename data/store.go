package data

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Limits on what a set holds.
const (
	maxRows     = math.MaxInt32
	maxRowBytes = 1 << 30
	maxSetBytes = 1 << 42
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// store fills a field, in memory or in a temporary file.
type store struct {
	field *field
	file  *bufio.Writer
}

// plan checks the size of the set's fields, and reports whether they fit in memory.
func (s *Set) plan(rows int, o Options) (inMemory bool, err error) {
	for _, f := range s.fields {
		if f.size() > maxRowBytes {
			return false, fault.File(s.path, "one row of %q takes %d bytes, and the limit is 1 GiB", f.name, f.size())
		}
	}
	size := float64(rows) * float64(s.rowBytes())
	if rows > maxRows || size > maxSetBytes {
		return false, fault.File(s.path, "%d rows of %d bytes are beyond the limit of %d rows and 4 TiB", rows, s.rowBytes(), maxRows)
	}
	// Two buffers are in memory at once: one in use, and one being read.
	s.bufferRows = int(min(max(o.memoryBytes()/2/int64(s.rowBytes()+4), 1), maxRows))
	if o.ShuffleBuffer > 0 {
		s.bufferRows = min(o.ShuffleBuffer, maxRows)
	}
	if size <= float64(o.memoryBytes()) {
		return true, nil
	}
	s.notef("its %.0f MB exceed data.memory_mb, so they are read from disk through a shuffle buffer of %d rows", size/(1<<20), s.bufferRows)
	return false, nil
}

// newStores makes room for at most the given number of rows in each of the set's fields.
func (s *Set) newStores(rows int, o Options) ([]*store, error) {
	inMemory, err := s.plan(rows, o)
	stores := make([]*store, len(s.fields))
	for i := 0; err == nil && i < len(stores); i++ {
		stores[i], err = s.newStore(s.fields[i], rows, inMemory, o.Scratch)
	}
	return stores, err
}

func (s *Set) newStore(f *field, rows int, inMemory bool, folder string) (*store, error) {
	if inMemory {
		f.memory = make([]byte, 0, rows*f.stride)
		return &store{field: f}, nil
	}
	file, err := s.newScratch(folder)
	if err != nil {
		return nil, err
	}
	f.disk = file
	return &store{field: f, file: bufio.NewWriterSize(file, 1<<20)}, nil
}

func (s *store) add(rows []byte) error {
	s.field.checksum = crc32.Update(s.field.checksum, castagnoli, rows)
	if s.file == nil {
		if s.field.disk == nil {
			s.field.memory = append(s.field.memory, rows...)
		}
		return nil
	}
	_, err := s.file.Write(rows)
	return err
}

func flush(stores ...*store) error {
	for _, s := range stores {
		if s.file == nil {
			continue
		}
		if err := s.file.Flush(); err != nil {
			return err
		}
	}
	return nil
}

// scratch is a temporary file that goes when it is closed.
type scratch struct {
	*os.File
	unlinked bool
}

func (s *Set) newScratch(folder string) (*scratch, error) {
	if folder != "" {
		if err := os.MkdirAll(folder, 0o777); err != nil {
			return nil, fmt.Errorf("making a folder for temporary data: %w", err)
		}
	}
	file, err := os.CreateTemp(folder, ".data-*")
	if err != nil {
		return nil, fmt.Errorf("making a file for temporary data: %w", err)
	}
	// Where the system allows it the name goes at once, so that a killed run leaves nothing behind.
	f := &scratch{File: file, unlinked: os.Remove(file.Name()) == nil}
	s.closers = append(s.closers, f)
	return f, nil
}

func (f *scratch) Close() error {
	if f.unlinked {
		return f.File.Close()
	}
	return errors.Join(f.File.Close(), os.Remove(f.Name()))
}
