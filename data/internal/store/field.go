// Package store keeps encoded rows in memory or on disk, and reads them back in any order.
package store

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// wordBytes is the size of a stored string, which is its hash.
const wordBytes = 8

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Field holds every row of one of a batch's tensors.
type Field struct {
	Name  string
	DType tensor.DType
	// Shape is that of one row. Axis is where a batch has its rows: 0, but for inputs such as a recurrent state.
	Shape []int
	Axis  int

	// Packed is the size of a row that is stored more compactly than its type and shape, or 0.
	// Expand turns such a row into the tensor's bytes.
	Packed int
	Expand func(dst, src []byte)
	// Augment, if not nil, writes a random variant of a stored row.
	Augment func(dst, src []byte, random *rand.Rand)
	// AsDense makes a packed field's checksum and its share of the shuffle buffer those of its expanded rows.
	AsDense bool
	// InPlace, if not nil, holds the stored rows already, so that they need no temporary file.
	InPlace io.ReaderAt
	// Prose marks free text, which repeats only where it was copied.
	Prose bool
	// Lengths counts each row's values without padding. It is nil unless rows may differ in length.
	Lengths []int32

	words    map[uint64]string
	memory   []byte
	disk     io.ReaderAt
	add      func(rows []byte) error
	file     *bufio.Writer
	dense    []byte
	checksum uint32
}

// Size returns the bytes of one row that is not packed.
func (f *Field) Size() int {
	if f.DType == tensor.String {
		return tensor.Elements(f.Shape) * wordBytes
	}
	return tensor.Elements(f.Shape) * f.DType.Size()
}

// Stride returns the bytes of one stored row.
func (f *Field) Stride() int {
	if f.Packed > 0 {
		return f.Packed
	}
	return f.Size()
}

// Zeros returns a tensor for a batch of the given number of rows.
func (f *Field) Zeros(rows int) (*tensor.Tensor, error) {
	return tensor.Zeros(f.DType, slices.Insert(slices.Clone(f.Shape), f.Axis, rows)...)
}

// PutWord stores a string as element i of row. The field keeps each different string once.
func (f *Field) PutWord(row []byte, i int, word string) {
	id := xxhash.Sum64String(word)
	if _, known := f.words[id]; !known {
		if f.words == nil {
			f.words = map[uint64]string{}
		}
		f.words[id] = strings.Clone(word)
	}
	binary.LittleEndian.PutUint64(row[i*wordBytes:], id)
}

// Forget drops the strings and lengths of earlier rows, for a field that stores none of them.
func (f *Field) Forget() {
	clear(f.words)
	f.Lengths = f.Lengths[:0]
}

// Add appends stored rows. [Rows.Reserve] must have made room for them.
func (f *Field) Add(rows []byte) error {
	if !f.AsDense {
		f.checksum = crc32.Update(f.checksum, castagnoli, rows)
		return f.add(rows)
	}
	if f.dense == nil {
		f.dense = make([]byte, f.Size())
	}
	for row := range slices.Chunk(rows, f.Packed) {
		f.Expand(f.dense, row)
		f.checksum = crc32.Update(f.checksum, castagnoli, f.dense)
	}
	return f.add(rows)
}

// read fills dst with stored rows, from the given row on.
func (f *Field) read(dst []byte, row int) error {
	if f.disk == nil {
		copy(dst, f.memory[row*f.Stride():])
		return nil
	}
	if n, err := f.disk.ReadAt(dst, int64(row)*int64(f.Stride())); n < len(dst) {
		if errors.Is(err, io.EOF) { // io.EOF would pass for the end of an epoch
			err = io.ErrUnexpectedEOF
		}
		return fmt.Errorf("reading %q from disk: %w", f.Name, err)
	}
	return nil
}

// Gather copies the chosen stored rows of src into a batch's tensor, from its row first on.
func (f *Field) Gather(batch *tensor.Tensor, first int, src []byte, rows ...int32) {
	size, stride := f.Size(), f.Stride()
	if f.DType == tensor.String {
		words, _ := tensor.Data[string](batch) // Zeros gave it this type.
		words = words[first*size/wordBytes:][:0]
		for _, row := range rows {
			for id := range slices.Chunk(src[int(row)*size:][:size], wordBytes) {
				words = append(words, f.words[binary.LittleEndian.Uint64(id)])
			}
		}
		return
	}
	dst := batch.Bytes()
	for i, row := range rows {
		switch from := src[int(row)*stride:][:stride]; {
		case f.Packed > 0:
			f.Expand(dst[(first+i)*size:][:size], from)
		case f.Axis == 0:
			copy(dst[(first+i)*size:], from)
		default:
			piece := size / tensor.Elements(f.Shape[:f.Axis])
			for outer := range size / piece {
				copy(dst[(outer*(len(dst)/size)+first+i)*piece:], from[outer*piece:][:piece])
			}
		}
	}
}
