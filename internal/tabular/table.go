// Package tabular reads CSV, TSV and JSON Lines as people and their programs save them.
package tabular

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Limits on what is read.
const (
	MaxFileBytes = 1 << 40
	MaxLineBytes = 16 << 20
	MaxColumns   = 1 << 19
)

// Options settles what a file leaves open. The zero value works everything out.
type Options struct {
	Separator string
	Decimal   string
	Encoding  string
	Header    *bool
	SkipRows  int

	// Names are columns that the caller asks for. They help to find the header.
	Names []string
	// Known is the header of the table that this one has to match. Where this table has that header
	// too, it outranks SkipRows and every guess.
	Known []string
	// KnownDecimal is that table's decimal mark. It settles a number such as 1,234 where this one does not.
	KnownDecimal string

	// Layout gives the columns of JSON Lines. Without it the first rows do.
	Layout *Layout
	// Widen is for a caller that can read the table again. See [ErrWider].
	Widen bool
	// Optional are keys that JSON Lines may leave out of its first rows.
	Optional []string
	// Settled lists the columns of earlier rows, whose JSON arrays set the length of these.
	Settled []string

	// Verbatim names columns of text. Their cells keep their spaces, and a JSON array in one is a single cell.
	Verbatim []string

	// Live means that rows arrive over time, so that none may be waited for before it is needed.
	Live bool
	// MinColumns keeps a live table from taking its width from a first line that was cut short.
	MinColumns int
	// EveryRow is for a caller that answers every row: separators alone make a row, as does a blank
	// line within a table of one column, and it is an error if SkipRows seems to leave one out.
	EveryRow bool
	// Gaps says that missing values are expected, so that such rows count at the table's end too.
	Gaps bool
}

func (o Options) isVerbatim(column string) bool {
	return slices.ContainsFunc(o.Verbatim, func(name string) bool { return cell.Fold(name) == cell.Fold(column) })
}

// Validate checks the settings that need no file to be checked.
func (o Options) Validate() error {
	if o.Decimal != "" && o.Decimal != "." && o.Decimal != "," {
		return fault.File("", `table.Options.Decimal is %q; it must be "." or ","`, o.Decimal)
	}
	if o.SkipRows < 0 {
		return fault.File("", "table.Options.SkipRows is %d; it must be at least 0", o.SkipRows)
	}
	_, err := parseSeparator(o.Separator)
	return err
}

// Row is one row of a table.
type Row struct {
	Line  int
	Cells []string
	// Unfinished marks a last line that has no ending and may be incomplete, since its writer may
	// still be at it. It is set beside a row's fault too.
	Unfinished bool
	// closed says that the last cell ends in its closing quote, and so is whole.
	closed bool
}

// Clone returns a row that outlives the next read.
func (r Row) Clone() Row {
	r.Cells = slices.Clone(r.Cells)
	return r
}

// Empty reports whether no cell holds anything.
func (r Row) Empty() bool {
	return !slices.ContainsFunc(r.Cells, func(cell string) bool { return cell != "" })
}

// Reader reads a table's rows, which all have one cell for each column.
type Reader struct {
	File string
	// Columns are distinct. A column without a name is called by its position, from 1.
	Columns []string
	// Named says that the table has a header, and Nameless marks the columns that it leaves blank.
	Named    bool
	Nameless []bool
	// Nested gives, for each JSON key that holds lists of lists, the length of the innermost.
	Nested map[string]int
	// Wider is the layout of the whole file, once Next has returned [ErrWider].
	Wider *Layout
	// Numbers reads this table's numbers.
	Numbers *cell.Numbers
	// Notes tell the user what was assumed.
	Notes []string

	next func() (Row, error)
}

// ErrWider ends a reading of JSON Lines under [Options.Widen], at a row with a new key or a longer
// array. The caller starts again, with [Reader.Wider] as [Options.Layout].
var ErrWider = errors.New("a later row has more columns than the first ones")

// ErrEmpty is the fault of a file without rows.
func ErrEmpty(file string) error { return fault.File(file, "there are no rows of data") }

// Open reads as much of r as it takes to know the table's form. File names it in messages.
func Open(file string, r io.Reader, o Options) (*Reader, error) {
	source, sample, skipped, err := openLines(file, r, o)
	if err != nil {
		return nil, err
	}
	if isJSON(sample) {
		return openJSON(source, sample, o)
	}
	return openDelimited(source, sample, skipped, o)
}

// openLines returns the lines below SkipRows, a sample of them, and the last line above them.
func openLines(file string, r io.Reader, o Options) (source *lines, sample []line, skipped line, err error) {
	if err = o.Validate(); err == nil {
		source, err = newLines(file, r, o.Encoding)
	}
	if err == nil {
		skipped, err = skipTitle(source, o)
	}
	if err == nil {
		sample, err = readSample(source, o)
	}
	if err == nil && len(sample) == 0 {
		if err = ErrEmpty(file); skipped.number > 0 {
			err = fault.File(file, "there are no rows of data below the %d lines that table.Options.SkipRows leaves out", o.SkipRows)
		}
	}
	return source, sample, skipped, err
}

// Next returns a row, whose cells are valid until the following call, or io.EOF. Reading can go on
// after an error for which fault.IsRow holds.
func (r *Reader) Next() (Row, error) { return r.next() }

// Describe names a column in a message.
func (r *Reader) Describe(column int) string {
	if !r.Named || r.Nameless[column] {
		return strconv.Itoa(column + 1)
	}
	return fmt.Sprintf("%d (%s)", column+1, fault.Quote(r.Columns[column]))
}

// setColumns gives every column a distinct name, numbering repeats as pandas does.
func (r *Reader) setColumns(names, expected []string) error {
	r.Columns, r.Nameless = make([]string, len(names)), make([]bool, len(names))
	repeats := make(map[string]int, len(names))
	for i, name := range names {
		if r.Nameless[i] = name == "" || strings.HasPrefix(name, "Unnamed: "); name == "" {
			name = strconv.Itoa(i + 1)
		}
		// Where the numbered name is expected too, the training file had the same repeat.
		if repeats[name] > 0 && holdsAny([]string{name}, expected) && !r.Nameless[i] && !slices.Contains(expected, name+".1") {
			return fault.File(r.File, "two columns are called %s; rename one, or give its position from 1", fault.Quote(name))
		}
		for base := name; repeats[name] > 0; repeats[base]++ {
			name = base + "." + strconv.Itoa(repeats[base])
		}
		r.Columns[i], repeats[name] = name, 1
	}
	return nil
}
