package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// delimited reads the body of a CSV or TSV file.
type delimited struct {
	table    *Reader
	splitter splitter
	header   []string
	// unitsLine is a row of words between the header and rows of numbers, or 0.
	unitsLine int
	sawTotal  bool
}

func openDelimited(source *lines, sample []line, o Options) (*Reader, error) {
	sample, declared := takeSeparatorLine(sample)
	separator, err := chooseSeparator(sample, cmp.Or(o.Separator, declared))
	if err != nil {
		return nil, err
	}
	r := &Reader{File: source.file}
	d := &delimited{table: r, splitter: splitter{lines: source, separator: separator, oneLine: o.Live}}
	r.next = d.next
	rows := splitSample(sample, separator)
	if len(rows) == 0 {
		source.pushBack(sample)
		_, err := d.splitter.next()
		if fault.IsRow(err) {
			return nil, err
		}
		return nil, ErrEmpty(r.File)
	}
	top := newTop(r.File, rows, o)
	start, named, err := top.findStart()
	if err != nil {
		return nil, err
	}
	if start > 0 {
		r.Notes = append(r.Notes, fmt.Sprintf("the table starts on line %d; what stands above it is taken for a title", rows[start].Line))
	}
	if start > 0 || named { // otherwise a damaged line above is still to be reported
		sample = sample[slices.IndexFunc(sample, func(l line) bool { return l.number == rows[start].Line }):]
	}
	source.pushBack(sample)
	r.Named = named
	if err := d.readHeader(top, start); err != nil {
		return nil, err
	}
	r.Numbers = newNumbers(len(r.Columns), o.Decimal, separator != ";")
	return r, nil
}

func (d *delimited) readHeader(t top, start int) error {
	if !d.table.Named {
		width := t.width
		for !t.options.Live && width > 1 && !holdsValues(t.rows[start:], width-1) {
			width--
		}
		return d.table.setColumns(make([]string, width), nil)
	}
	header, err := d.splitter.next()
	if err != nil {
		return err
	}
	d.header = header.Clone().Cells
	if body := t.rows[start+1:]; len(body) > 1 && t.isText(body[0]) && wordsAboveNumbers(body[0], body[1]) > 1 {
		d.unitsLine = body[0].Line
	}
	return d.table.setColumns(t.names(start), t.options.Names)
}

func (d *delimited) next() (Row, error) {
	width := len(d.table.Columns)
	for {
		row, err := d.splitter.next()
		switch {
		case err != nil:
			return Row{}, err
		case slices.Equal(row.Cells, d.header): // files that were joined repeat their header
		case strings.HasPrefix(row.Cells[0], "#") && filled(row.Cells) < width && isComment(row):
		case row.Line == d.unitsLine:
			return Row{}, fault.Row(d.table.File, row.Line, "1", "the row holds no numbers, unlike the next; if it gives units or continues the header, delete it")
		case d.isFinalTotal(row):
			d.table.Notes = append(d.table.Notes, fmt.Sprintf("line %d is taken for a row of totals, and left out", row.Line))
		case len(row.Cells) < width:
			return Row{}, fault.Row(d.table.File, row.Line, d.table.Describe(len(row.Cells)),
				"the row ends after %d of the table's %d columns", len(row.Cells), width)
		case filled(row.Cells[width:]) > 0:
			return Row{}, fault.Row(d.table.File, row.Line, strconv.Itoa(width+1),
				"the row has %d cells, and the table %d columns; a cell that holds the separator %q needs quotes (or set data.separator)",
				len(row.Cells), width, d.splitter.separator)
		default:
			row.Cells = row.Cells[:width]
			return row, nil
		}
	}
}

func wordsAboveNumbers(above, below Row) int {
	n := 0
	for i, cell := range above.Cells[:min(len(above.Cells), len(below.Cells))] {
		if !IsMissing(cell) && cell != "?" && IsNumber(below.Cells[i]) {
			n++
		}
	}
	return n
}

// isFinalTotal recognises the sums that a spreadsheet has under its rows. Where the word occurs
// earlier too, it is a category.
func (d *delimited) isFinalTotal(row Row) bool {
	first := row.Cells[slices.IndexFunc(row.Cells, func(cell string) bool { return cell != "" })]
	if d.sawTotal || d.splitter.oneLine || first[0] < 'A' ||
		!slices.Contains([]string{"total", "totals", "grandtotal", "sum", "summe", "gesamt"}, Fold(first)) {
		return false
	}
	d.sawTotal = true
	for {
		next, err := d.splitter.lines.next()
		if err != nil {
			return errors.Is(err, io.EOF)
		}
		if strings.Trim(next.text, d.splitter.separator+" \t\"") != "" {
			d.splitter.lines.pushBack([]line{next})
			return false
		}
	}
}
