// Package tabular reads CSV, TSV and JSON Lines as people and their programs save them.
package tabular

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Limits on what is read.
const (
	MaxFileBytes = 1 << 40
	MaxLineBytes = 16 << 20
	MaxColumns   = 1 << 19
)

// Options holds the fields of table.Options, and what the caller knows of the table.
type Options struct {
	Separator, Decimal, Encoding string
	Header                       *bool
	SkipRows                     int

	Want data.Want
	// Layout gives the columns of JSON Lines. Without it the first rows do.
	Layout *Layout
	// Live means that rows arrive over time, so that none may be waited for before it is needed.
	Live bool
}

func (o Options) isVerbatim(column string) bool {
	return slices.ContainsFunc(o.Want.Verbatim, func(name string) bool { return cell.Fold(name) == cell.Fold(column) })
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

// Reader makes one pass over a table's rows, which all have one cell for each column.
type Reader struct {
	// Table describes the columns. Its Start is left to the caller.
	data.Table
	File string
	// Wider is the layout of the whole file, once Next has returned [data.ErrWider].
	Wider *Layout
	// Notes tell the user what was assumed.
	Notes []string
	// Next returns a row, whose cells are valid until the following call, or io.EOF. Reading can go on
	// after an error for which fault.IsRow holds.
	Next func() (Row, error)
}

// Open reads as much of r as it takes to know the table's form. File names it in messages.
func Open(file string, r io.Reader, o Options) (*Reader, error) {
	if err := o.Validate(); err != nil {
		return nil, err
	}
	source, err := newLines(file, r, o.Encoding)
	if err != nil {
		return nil, err
	}
	skipped, err := skipTitle(source, o)
	if err != nil {
		return nil, err
	}
	sample, err := readSample(source, o)
	switch {
	case err != nil:
		return nil, err
	case len(sample) == 0 && skipped.number > 0:
		return nil, fault.File(file, "there are no rows of data below the %d lines that table.Options.SkipRows leaves out", o.SkipRows)
	case len(sample) == 0:
		return nil, fault.Empty(file)
	case isJSON(sample):
		return openJSON(source, sample, o)
	}
	return openDelimited(source, sample, skipped, o)
}

// setColumns gives every column a distinct name, numbering repeats as pandas does.
func (r *Reader) setColumns(names, expected []string) error {
	r.Columns, r.Nameless = make([]string, len(names)), make([]bool, len(names))
	repeats := make(map[string]int, len(names))
	for i, name := range names {
		if r.Nameless[i] = name == "" || strings.HasPrefix(name, "Unnamed: "); name == "" {
			name = strconv.Itoa(i + 1)
		}
		// A repeat of a name that is asked for is ambiguous, unless the training file had it too.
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
