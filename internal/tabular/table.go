// Package tabular reads CSV, TSV and JSON Lines as people and their programs save them.
package tabular

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Limits on what is read.
const (
	MaxFileBytes = 1 << 40
	MaxLineBytes = 16 << 20
	MaxColumns   = 1 << 19
	MaxNesting   = 32
)

// Options settles what a file leaves open. The zero value works everything out.
type Options struct {
	Separator string
	Decimal   string
	Encoding  string
	Header    *bool
	SkipRows  int
	// Names are columns that the caller expects. They help to find the header.
	Names []string
	// Optional are keys that JSON Lines may leave out of its first rows.
	Optional []string
	// Settled lists the columns of earlier rows, whose JSON arrays set the length of these.
	Settled []string
	// Live means that rows arrive over time, so that none may be waited for before it is needed.
	Live bool
	// MinColumns keeps a live table from taking its width from a first line that was cut short.
	MinColumns int
}

// Row is one row of a table.
type Row struct {
	Line  int
	Cells []string
}

// Clone returns a row that outlives the next read.
func (r Row) Clone() Row { return Row{r.Line, slices.Clone(r.Cells)} }

// Reader reads a table's rows, which all have one cell for each column.
type Reader struct {
	File string
	// Columns are distinct. A column without a name is called by its position, from 1.
	Columns []string
	// Named says that the table has a header, and Nameless marks the columns that it leaves blank.
	Named    bool
	Nameless []bool
	// Numbers reads this table's numbers.
	Numbers *Numbers
	// Notes tell the user what was assumed.
	Notes []string

	next func() (Row, error)
}

var errCountingRow = errors.New("this row counts from 0, so it may be a header that pandas wrote, or data; set data.header to true or false")

// ErrEmpty is the fault of a file without rows.
func ErrEmpty(file string) error { return fault.File(file, "there are no rows of data") }

// Open reads as much of r as it takes to know the table's form. File names it in messages.
func Open(file string, r io.Reader, o Options) (*Reader, error) {
	if o.Decimal != "" && o.Decimal != "." && o.Decimal != "," {
		return nil, fault.File("", `data.decimal is %q; it must be "." or ","`, o.Decimal)
	}
	source, err := newLines(file, r, o.Encoding)
	if err != nil {
		return nil, err
	}
	sample, err := readSample(source, o)
	if err != nil {
		return nil, err
	}
	if isJSON(sample) {
		return openJSON(source, sample, o)
	}
	return openDelimited(source, sample, o)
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
			return fault.File(r.File, "two columns are called %s; rename one, or give its position from 1 in the config", fault.Quote(name))
		}
		for base := name; repeats[name] > 0; repeats[base]++ {
			name = base + "." + strconv.Itoa(repeats[base])
		}
		r.Columns[i], repeats[name] = name, 1
	}
	return nil
}

// Fold reduces a name to what survives retyping, Excel and R: its letters and digits, in lower case.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
