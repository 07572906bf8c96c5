package data

import (
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Source is data in some format. A new format needs only to implement it.
type Source interface {
	// Name is what messages call the data.
	Name() string
	// Open fills in the content. Whatever it adds to the closers is closed in the end, even if it fails.
	Open(ctx context.Context, want Want, content *Content) error
}

func open(ctx context.Context, source Source, want Want) (*Content, error) {
	content := &Content{}
	if err := source.Open(ctx, want, content); err != nil {
		return nil, errors.Join(err, content.close())
	}
	return content, nil
}

// Want tells a source what its reader is after. A source may ignore any of it.
type Want struct {
	// Names are the columns that the options ask for, which help to find a header.
	Names []string
	// Header and Decimal are the training table's columns and decimal mark, where those are known.
	Header  []string
	Decimal string
	// Settled lists columns whose lists keep their length, Optional those that the first rows may
	// lack, and MinColumns is the least that a whole row has.
	Settled, Optional []string
	MinColumns        int
	// Usual lists the inputs of an export that takes gaps. First rows that have some of them may lack the others.
	Usual []string
	// Verbatim names columns of text, whose cells keep their spaces. A list in one is a single cell of JSON.
	Verbatim []string
	// Lines names the only column that a language model reads, which a file of plain text can fill.
	Lines string
	// Widen allows [ErrWider]. EveryRow is for a reader that answers every row: one whose cells are
	// all empty counts too, and under Gaps even at the table's end.
	Widen, EveryRow, Gaps bool
	// Stream says that one pass is enough, and that no row may be waited for before it is needed.
	Stream bool
	// Labelled says that targets are needed, and TargetFile may name a file that holds them.
	Labelled   bool
	TargetFile string
	// OnlyPNGAndJPEG leaves other pictures out, so that a run of the first release finds its rows unchanged.
	OnlyPNGAndJPEG bool
	// Scratch is the folder for temporary files.
	Scratch string
}

// Expected returns the columns that a table of keys must list, beside those that its first rows show.
func (w Want) Expected(shown []string) []string {
	if len(pick.Among(w.Usual, shown)) == 0 {
		return w.Optional
	}
	return slices.Concat(w.Usual, w.Optional)
}

// Content is an open source. It holds a table or arrays.
type Content struct {
	Table  *Table
	Arrays []*Array
	// Files names each row, where each is a file.
	Files []string
	// Notes tell the user what was assumed. A pass over the table may add to them.
	Notes []string
	// Closers are closed when the content is no longer needed.
	Closers []io.Closer
}

func (c *Content) close() (err error) {
	for _, closer := range c.Closers {
		err = errors.Join(err, closer.Close())
	}
	c.Closers = nil
	return err
}

// Table is rows of text cells. A list takes a column for each value, called key[0], key[1] and so on.
type Table struct {
	// Columns are distinct. A column without a name is called by its position, from 1.
	Columns []string
	// Named says that there is a header. Nameless is nil, or marks the columns that it leaves blank.
	Named    bool
	Nameless []bool
	// Nested gives the innermost length for each key that holds lists of lists.
	Nested map[string]int
	// Numbers is nil if numbers are written with a decimal point.
	Numbers Numbers
	// Start begins a pass. Next returns io.EOF at the end, and can go on after an error for which
	// [IsBadRow] holds. Live says that there can be only one pass.
	Start func() (next func() (Line, error), err error)
	Live  bool

	// keyed marks a table made from records or a matrix, whose messages give no column positions.
	keyed bool
}

// Numbers reads the cells of a table whose numbers are spelled in its own way.
type Numbers interface {
	Parse(column int, cell string) (float64, error)
	// Mark returns the decimal mark as far as it is known: ".", "," or "".
	Mark() string
}

// Line is one row of a table.
type Line struct {
	Number int
	// Cells has one for each column, and is valid until the next row is read.
	Cells []string
	// Unfinished marks a last line whose writer may still be at it. It is set beside a row's fault too.
	Unfinished bool
}

// ErrWider ends the first pass over a table whose later rows have more columns than its first ones.
// The source has then updated the [Table], and the reader starts again.
var ErrWider = errors.New("a later row has more columns than the first ones")

func (t *Table) nameless(column int) bool { return !t.Named || t.Nameless != nil && t.Nameless[column] }

// Describe names a column, by its index, in a message.
func (t *Table) Describe(column int) string {
	switch {
	case column == absent:
		return ""
	case t.nameless(column):
		return strconv.Itoa(column + 1)
	case t.keyed:
		return fault.Quote(t.Columns[column])
	}
	return fmt.Sprintf("%d (%s)", column+1, fault.Quote(t.Columns[column]))
}

// Array is a named tensor whose axis 0 counts the rows. One of At, Open, Text and Picture gives its values.
type Array struct {
	Name string
	// Loose says that the name may mean nothing, and Target that the array holds the targets.
	Loose, Target bool
	DType         tensor.DType
	Shape         []int
	// Err says why this array cannot be read. The others may be of use all the same.
	Err error

	// At reads whole rows of the little-endian, row-major values. Open gives them in order instead.
	At   io.ReaderAt
	Open func() (io.Reader, error)
	// Text holds the values if the type is [tensor.String].
	Text []string
	// Picture decodes a row, and is safe for concurrent use. The array then has one axis, and its
	// type is Uint16 if any picture has 16 bits a value, or else Uint8.
	Picture func(row int) (image.Image, error)
}

func (a *Array) String() string {
	if a.Picture != nil {
		return "pictures"
	}
	return fmt.Sprintf("%q %v%v", a.Name, a.DType, a.Shape)
}

// Error is a fault in the user's data, or in the options that describe it.
type Error = fault.Error

// IsBadRow reports whether an error is confined to one row.
func IsBadRow(err error) bool { return fault.IsRow(err) }

// ErrSkipped marks a row that is left out for a missing value, as the schema's rule says.
var ErrSkipped = errors.New("the row has a missing value")

// Note is something that the user should know about how data was read.
type Note struct {
	Source, Text string
	// Guess marks a choice that the user should check.
	Guess bool
}

func (n Note) String() string { return fault.Printable(n.Source) + ": " + n.Text }
