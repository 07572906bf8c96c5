package data

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Set is data that has been checked and encoded, and can be read in any order.
type Set struct {
	path   string
	schema *Schema
	fields []*field
	// stored counts the rows in the fields, of which members are this set's.
	stored  int
	members bitset
	// bufferRows is how many rows are read from disk and mixed at once.
	bufferRows int

	// constants are inputs without a batch axis, which every batch holds whole.
	constants Batch

	files   []string
	skipped []int
	guessed map[string]string
	notes   []string
	doubts  []string
	sorted  bool
	closers []io.Closer
}

// Len returns the number of rows.
func (s *Set) Len() int { return s.members.count(0, s.stored) }

// Schema returns how the rows were encoded.
func (s *Set) Schema() *Schema { return s.schema }

// Notes returns what the user should know about how the data was read.
func (s *Set) Notes() []string { return s.notes }

// Doubts returns those of the notes that are guesses, without the file's name.
func (s *Set) Doubts() []string { return s.doubts }

// SortedByLabel reports whether the rows come class by class, so that they need shuffling.
func (s *Set) SortedByLabel() bool { return s.sorted }

// Skipped returns the positions, among all the file's rows and from 0, of those left out for a
// missing value. It is kept only for [Options.Unlabelled].
func (s *Set) Skipped() []int { return s.skipped }

// Guessed maps a model input to the array that fills it, where their names differ.
func (s *Set) Guessed() map[string]string { return s.guessed }

// Fingerprint changes when the encoded rows do. It describes the set before any split.
func (s *Set) Fingerprint() string {
	var sum uint32
	for _, f := range s.fields {
		sum = bits.RotateLeft32(sum, 5) ^ f.checksum
	}
	return fmt.Sprintf("%08x", sum)
}

// Files names each row's picture, or is nil for other data. It describes the set before any split.
func (s *Set) Files() []string { return s.files }

// Close removes temporary files. It ends the use of any sets that were split from this one.
func (s *Set) Close() error {
	var err error
	for _, c := range s.closers {
		err = errors.Join(err, c.Close())
	}
	s.closers = nil
	return err
}

// Split holds out a random share of the rows. Both parts share this set's storage.
func (s *Set) Split(share float64, seed uint64) (train, validation *Set, err error) {
	left := s.Len()
	if !(share > 0 && share < 1) || left < 2 {
		return nil, nil, fault.File(s.path, "data.validation_split is %v of %d rows; it must be between 0 and 1, and leave a row on each side", share, left)
	}
	wanted := min(max(int(math.Round(share*float64(left))), 1), left-1)
	train, validation = s.emptyView(), s.emptyView()
	random := newRandom(seed, splitStream, 0)
	for row := range s.stored {
		if !s.members.has(row) {
			continue
		}
		if random.IntN(left) < wanted {
			validation.members.add(row)
			wanted--
		} else {
			train.members.add(row)
		}
		left--
	}
	return train, validation, nil
}

func (s *Set) emptyView() *Set {
	view := *s
	view.members, view.closers, view.files = newBitset(s.stored), nil, nil
	return &view
}

// Example returns the first rows, in memory of their own.
func (s *Set) Example(rows int) (Batch, error) {
	epoch := s.Epoch(Order{BatchSize: rows})
	defer epoch.Close()
	return epoch.Next()
}

func (s *Set) notef(format string, args ...any) {
	s.notes = append(s.notes, fault.Printable(s.path)+": "+fmt.Sprintf(format, args...))
}

func (s *Set) onDisk() bool {
	return slices.ContainsFunc(s.fields, func(f *field) bool { return f.disk != nil })
}

func (s *Set) rowBytes() int {
	size := 0
	for _, f := range s.fields {
		size += f.stride
	}
	return max(size, 1)
}

// splitStream keeps the split's random numbers apart from every epoch's.
const splitStream = -1

func newRandom(seed uint64, epoch, part int) *rand.Rand {
	const odd = 0x9e3779b97f4a7c15 // spreads small neighbouring numbers over the whole state
	return rand.New(rand.NewPCG((seed+1)*odd, (uint64(epoch)<<32+uint64(part)+1)*odd))
}
