package data

import (
	"context"
	"errors"
	"io"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// Place is how far a stream has been read, and enough about its rows to know them again.
type Place struct {
	File string `json:"file"`
	// Rows counts bad rows too.
	Rows int64 `json:"rows"`
	// First is the checksum of the first row, and Sum that of them all.
	First uint32 `json:"first"`
	Sum   uint32 `json:"sum"`
}

// Why [Stream.Seek] did not arrive at the same place.
var (
	ErrOtherRows   = errors.New("these are other rows")
	ErrRowsChanged = errors.New("the rows start alike, but have changed")
)

// Place returns how far the stream has been read.
func (s *Stream) Place() Place { return s.place }

// Seek passes over the rows up to an earlier place, and checks that they are the same.
func (s *Stream) Seek(ctx context.Context, place Place) error {
	for s.place.Rows < place.Rows && (s.place.Rows == 0 || s.place.First == place.First) {
		if _, err := s.nextRow(); errors.Is(err, io.EOF) {
			break
		} else if err != nil && !IsBadRow(err) {
			return err
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	switch {
	case s.place.Rows == place.Rows && s.place.Sum == place.Sum:
		return nil
	case s.place.First != place.First || s.place.File != place.File:
		return ErrOtherRows
	}
	return ErrRowsChanged
}

func (s *Stream) nextRow() (tabular.Row, error) {
	row, err := s.encoder.table.Next()
	if err != nil && !IsBadRow(err) {
		return row, err
	}
	const prime = 16777619 // FNV-1a, which hash/fnv offers only for bytes
	sum := s.place.Sum
	for _, cell := range row.Cells {
		for i := range len(cell) {
			sum = (sum ^ uint32(cell[i])) * prime
		}
		sum = (sum ^ ',') * prime
	}
	if s.place.Rows == 0 {
		s.place.File, s.place.First = filepath.Base(s.Name()), sum
	}
	s.place.Rows, s.place.Sum = s.place.Rows+1, sum
	return row, err
}
