package data

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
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

// count adds a line, bad or not, to the place.
func (s *Stream) count(line Line, err error) {
	if err != nil && !IsBadRow(err) {
		return
	}
	const prime = 16777619 // FNV-1a, which hash/fnv offers only for bytes
	sum := s.place.Sum
	for _, text := range line.Cells {
		// The empty cells of JSON Lines depend on the keys of other rows, which a growing file adds to.
		if text == "" && !s.encoder.schema.firstRelease() {
			continue
		}
		for i := range len(text) {
			sum = (sum ^ uint32(text[i])) * prime
		}
		sum = (sum ^ ',') * prime
	}
	if s.place.Rows == 0 {
		s.place.File, s.place.First = filepath.Base(s.Name()), sum
	}
	if last := len(line.Cells) - 1; last >= 0 && !profile.IsGap(line.Cells[last]) {
		if decimals := decimalsOf(line.Cells[last]); s.place.Rows == 0 {
			s.decimals = decimals
		} else if decimals != s.decimals {
			s.decimals = -1
		}
	}
	s.place.Rows, s.place.Sum = s.place.Rows+1, sum
}

// Seek passes over the rows up to an earlier place, and checks that they are the same.
func (s *Stream) Seek(ctx context.Context, place Place) error {
	for s.place.Rows < place.Rows && (s.place.Rows == 0 || s.place.First == place.First) {
		line, err := s.next()
		if s.count(line, err); errors.Is(err, io.EOF) && !IsBadRow(err) {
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

// isWhole reports whether a line's last cell cannot be the start of another value: it is a label or
// category that no other begins with, or has as many decimals as in every row before it.
func (s *Stream) isWhole(cells []string) bool {
	const enoughRows = 3
	e, last := s.encoder, len(cells)-1
	var values []string
	if len(e.targets) == 1 && e.targets[0] == last && !e.schema.OpenLabels {
		for class := range e.task.Classes() {
			values = append(values, e.schema.Label(class))
		}
	}
	for _, slot := range slices.Concat(e.slots...) {
		if slot.column == last {
			values = slices.Concat(slot.Categories, slot.Zeros, slot.model.Categories)
		}
	}
	if text := cells[last]; slices.Contains(values, text) && text != "" {
		return !slices.ContainsFunc(values, func(other string) bool { return other != text && strings.HasPrefix(other, text) })
	}
	return s.place.Rows >= enoughRows && s.decimals > 0 && s.decimals == decimalsOf(cells[last])
}

// decimalsOf returns the digits after a number's mark, or -1 for a number with an exponent.
func decimalsOf(text string) int {
	digits := strings.TrimRight(text, "0123456789")
	switch {
	case strings.HasSuffix(digits, ".") || strings.HasSuffix(digits, ","):
		return len(text) - len(digits)
	case len(digits) > 1:
		return -1
	}
	return 0
}
