package tabular

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// delimited reads the body of a CSV or TSV file.
type delimited struct {
	table          *Reader
	splitter       *splitter
	everyRow, gaps bool
	// nextFilled is the line that ended the latest look past empty rows.
	nextFilled int
	// header is kept to pass over its repeats. It is nil if it is all numbers, as a row may be too.
	header []string
	// first is the first row of data, if that has arrived.
	first []string
	// unitsLine is a row of words between the header and rows of numbers, or 0.
	unitsLine int
	sawTotal  bool
}

// openDelimited finds the separator and the header. Skipped is the last line that SkipRows left out.
func openDelimited(source *lines, sample []line, skipped line, o Options) (*Reader, error) {
	separator, above := chooseSeparator(sample, o), 0
	if declaredSeparator(sample[0]) != 0 {
		sample, above = sample[1:], sample[0].number
	}
	r := &Reader{File: source.file}
	d := &delimited{table: r, splitter: newSplitter(source, separator, o.Live), everyRow: o.Want.EveryRow, gaps: o.Want.Gaps}
	r.Next = d.next
	rows := splitSample(sample, separator, o.Live)
	if len(rows) == 0 {
		if _, err := newSplitter(&lines{file: r.File, unread: sample}, separator, o.Live).next(); fault.IsRow(err) {
			return nil, err
		}
		return nil, fault.Empty(r.File)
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
		above = rows[start].Line - 1
	}
	if o.Want.EveryRow && !named && resembles(splitSample([]line{skipped}, separator, true), rows[start]) {
		return nil, errSkippedRow(r.File, skipped)
	}
	if err := source.dropThrough(above); err != nil {
		return nil, err
	}
	r.Named = named
	if err := d.readHeader(top, start); err != nil {
		return nil, err
	}
	for column, name := range r.Columns {
		if o.isVerbatim(name) {
			d.splitter.verbatim = append(d.splitter.verbatim, column)
		}
	}
	numbers := cell.NewNumbers(len(r.Columns), o.Decimal, separator != ';')
	numbers.Known, r.Numbers = o.Want.Decimal, numbers
	return r, nil
}

// resembles reports whether one of the rows has a model row's width, and a number if that has.
func resembles(rows []Row, model Row) bool {
	return slices.ContainsFunc(rows, func(row Row) bool {
		return len(row.Cells) == len(model.Cells) && (countNumbers(row.Cells) > 0) == (countNumbers(model.Cells) > 0)
	})
}

func (d *delimited) readHeader(t top, start int) error {
	if !d.table.Named {
		width := t.width
		d.first = t.rows[start].Cells
		for !t.options.Live && width > 1 && !holdsValues(t.rows[start:], width-1) {
			width--
		}
		return d.table.setColumns(make([]string, width), nil)
	}
	header, err := d.splitter.next()
	if err != nil {
		return err
	}
	if countNumbers(header.Cells) < filled(header.Cells) {
		d.header = header.Clone().Cells
	}
	body := t.rows[start+1:]
	if len(body) > 0 {
		d.first = body[0].Cells
	}
	if len(body) > 1 && t.isText(body[0]) && wordsAboveNumbers(body[0], body[1]) > 1 {
		d.unitsLine = body[0].Line
	}
	return d.table.setColumns(t.names(start), t.options.Want.Names)
}

func (d *delimited) next() (Row, error) {
	width := len(d.table.Columns)
	for {
		row, err := d.splitter.next()
		failed := Row{Unfinished: row.Unfinished}
		switch {
		case err != nil:
			return failed, err
		case filled(row.Cells) == 0:
			if d.everyRow && d.countsEmpty(row) {
				return Row{Line: row.Line, Cells: make([]string, width), Unfinished: row.Unfinished}, nil
			}
		case slices.Equal(row.Cells, d.header): // files that were joined repeat their header
		case isComment(row) && filled(row.Cells) < width && (len(row.Cells) < width || filled(row.Cells) == 1):
		case row.Line == d.unitsLine:
			return failed, fault.Row(d.table.File, row.Line, "1", "the row holds no numbers, unlike the next; if it gives units or continues the header, delete it")
		case d.isFinalTotal(row):
			d.table.Notes = append(d.table.Notes, fmt.Sprintf("line %d is taken for a row of totals, and left out", row.Line))
		case len(row.Cells) < width:
			return failed, fault.Row(d.table.File, row.Line, d.table.Describe(len(row.Cells)),
				"the row ends after %d of the table's %d columns", len(row.Cells), width)
		case filled(row.Cells[width:]) > 0:
			return failed, fault.Row(d.table.File, row.Line, strconv.Itoa(width+1),
				"the row has %d cells, and the table %d columns; a cell that holds the separator %q needs quotes (or set table.Options.Separator)",
				len(row.Cells), width, string(d.splitter.separator))
		default:
			row.Cells, row.Unfinished = row.Cells[:width], row.Unfinished && !row.closed
			return row, nil
		}
	}
}

// countsEmpty reports whether an empty row is one to answer. Spreadsheets pad a table's end with such rows.
func (d *delimited) countsEmpty(row Row) bool {
	width := len(d.table.Columns)
	if len(row.Cells) >= width && d.gaps {
		return true
	}
	return (len(row.Cells) >= width || width == 1) && !d.onlyPaddingFollows(row)
}

func wordsAboveNumbers(above, below Row) int {
	n := 0
	for i, text := range above.Cells[:min(len(above.Cells), len(below.Cells))] {
		if !cell.IsMissing(text) && text != "?" && cell.IsNumber(below.Cells[i]) {
			n++
		}
	}
	return n
}

// isFinalTotal recognises the sums that a spreadsheet has under its rows. Where the word occurs
// earlier too, it is a category.
func (d *delimited) isFinalTotal(row Row) bool {
	at := slices.IndexFunc(row.Cells, func(text string) bool { return text != "" })
	word := row.Cells[at]
	if d.sawTotal || word[0] < 'A' || !slices.ContainsFunc(totalWords, func(total string) bool { return strings.EqualFold(total, strings.TrimRight(word, ":.")) }) {
		return false
	}
	d.sawTotal = true
	if d.everyRow && filled(row.Cells) >= len(d.table.Columns) && (at >= len(d.first) || !cell.IsNumber(d.first[at])) {
		return false // a full row may be real, as for the brand Total, and then needs its answer
	}
	return d.onlyPaddingFollows(row)
}

var totalWords = []string{"total", "totals", "grand total", "sum", "summe", "gesamt"}

// onlyPaddingFollows reports whether the rest of the file is empty rows, and then passes over them.
// A live table has no end to look to.
func (d *delimited) onlyPaddingFollows(row Row) bool {
	const sheetRows = 1 << 20
	if d.splitter.oneLine || row.Line < d.nextFilled {
		return false
	}
	padding, ends := string(d.splitter.separator)+" \t\"", true
	_, err := d.splitter.lines.peek(func(ahead []line) bool {
		next := ahead[len(ahead)-1]
		d.nextFilled, ends = next.number, len(ahead) <= sheetRows && (next.blank() || strings.Trim(next.text, padding) == "")
		return !ends
	})
	if ends = ends && err == nil; ends {
		d.splitter.lines.unread = nil
	}
	return ends
}
