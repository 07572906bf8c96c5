package tabular

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// maxTitleRows is how far down a header is looked for.
const maxTitleRows = 50

// top is the first rows of a delimited file, among which the table starts.
type top struct {
	file string
	rows []Row
	// width is the number of cells in most rows, and used how many of those columns hold anything.
	width, used int
	options     Options
}

func newTop(file string, rows []Row, o Options) top {
	t := top{file: file, rows: rows, width: commonWidth(rows), options: o}
	for column := range t.width {
		if holdsValues(rows, column) {
			t.used++
		}
	}
	return t
}

// findStart returns the index of the table's first row, and whether that row is a header.
func (t top) findStart() (start int, named bool, err error) {
	if header := t.options.Header; header != nil && !*header {
		return t.firstWide(), false, nil
	}
	if i := t.findKnown(); i >= 0 {
		return i, true, nil
	}
	if i := t.findByName(); i >= 0 {
		return i, true, nil
	}
	if i := t.findByText(); i >= 0 {
		return i, true, nil
	}
	start = t.firstWide()
	if t.options.Header != nil {
		return start, true, nil
	}
	named, err = t.countsColumns(start)
	return start, named, err
}

// findKnown looks for the header that the caller knows, down to the first row of data.
func (t top) findKnown() int {
	for i, row := range t.rows[:min(len(t.rows), maxTitleRows)] {
		if t.options.countKnown(row.Cells) > 0 && filled(row.Cells)*2 > t.used {
			return i
		}
		if t.fits(row) && countNumbers(row.Cells)*2 > len(row.Cells) && i >= t.options.SkipRows {
			break
		}
	}
	return -1
}

// findByName looks for a row that holds a name that the caller asks for.
func (t top) findByName() int {
	for i, row := range t.rows[:min(len(t.rows), maxTitleRows)] {
		if filled(row.Cells)*2 <= t.used || !holdsAny(row.Cells, t.options.Want.Names) {
			continue
		}
		if t.fits(row) || i+1 == len(t.rows) || !t.isText(t.rows[i+1]) {
			// A label may be spelled like the column that the config asks for, but then it recurs.
			if t.isText(row) || !t.nameRecurs(i) {
				return i
			}
		}
	}
	return -1
}

// findByText looks for the fullest row without numbers above the first row of data.
func (t top) findByText() int {
	best := -1
	for i, row := range t.rows[:min(len(t.rows), maxTitleRows)] {
		if !t.fits(row) || filled(row.Cells)*2 <= t.used {
			continue
		}
		if !t.isText(row) {
			if isComment(row) || filled(row.Cells) < t.used && t.textFollows(i) {
				continue
			}
			return best
		}
		if best < 0 || filled(row.Cells) > filled(t.rows[best].Cells) && !t.recurs(i) && t.holdsNumbers() {
			best = i
		}
	}
	if best >= 0 && t.options.Header == nil && t.recurs(best) {
		return -1
	}
	return best
}

func (t top) holdsNumbers() bool { return !t.isText(t.rows[len(t.rows)-1]) }

func (t top) textFollows(i int) bool {
	return i+1 < len(t.rows) && t.isText(t.rows[i+1]) && filled(t.rows[i+1].Cells) >= t.used
}

// firstWide passes over titles. A row that is mostly numbers is data, however damaged.
func (t top) firstWide() int {
	return max(slices.IndexFunc(t.rows, func(row Row) bool {
		wide := t.fits(row) && filled(row.Cells)*2 > t.used
		return !isComment(row) && (wide || countNumbers(row.Cells)*2 > filled(row.Cells))
	}), 0)
}

// fits allows a header to be one cell short, for R's row names and for a separator after each row.
func (t top) fits(row Row) bool {
	extra := len(row.Cells) - t.width
	return extra == 0 || extra == -1 && t.isText(row) || extra > 0 && filled(row.Cells[t.width:]) == 0
}

func (top) isText(row Row) bool {
	return countNumbers(row.Cells) == 0 && slices.ContainsFunc(row.Cells, func(text string) bool { return !cell.IsMissing(text) })
}

// recurs reports whether most of a row's cells appear again in their columns, as categories do.
// One is enough in a table of two columns, which may be a text and its label.
func (t top) recurs(i int) bool {
	again := 0
	for column := range t.rows[i].Cells {
		if t.appearsBelow(i, column) {
			again++
		}
	}
	return again*2 > len(t.rows[i].Cells) || again == 1 && len(t.rows[i].Cells) == 2
}

func (t top) nameRecurs(i int) bool {
	for column, text := range t.rows[i].Cells {
		if holdsAny([]string{text}, t.options.Want.Names) && t.appearsBelow(i, column) {
			return true
		}
	}
	return false
}

func (t top) appearsBelow(i, column int) bool {
	cells := t.rows[i].Cells
	return cells[column] != "" && slices.ContainsFunc(t.rows[i+1:], func(row Row) bool {
		return column < len(row.Cells) && row.Cells[column] == cells[column] && !slices.Equal(row.Cells, cells)
	})
}

// countsColumns recognises 0, 1, 2 and so on, which pandas writes for columns that have no names.
func (t top) countsColumns(start int) (bool, error) {
	const enough, certain = 3, 8
	cells := slices.DeleteFunc(slices.Clone(t.rows[start].Cells), func(text string) bool { return !cell.IsNumber(text) })
	for i, text := range cells {
		if text != strconv.Itoa(i) {
			return false, nil
		}
	}
	fractions := slices.ContainsFunc(t.rows[start+1:], func(row Row) bool {
		return slices.ContainsFunc(row.Cells, func(text string) bool { return cell.IsNumber(text) && strings.ContainsAny(text, ".,") })
	})
	if len(cells) < enough || len(cells) >= certain || fractions {
		return len(cells) >= enough, nil
	}
	return false, &fault.Error{File: t.file, Line: t.rows[start].Line,
		Err: errors.New("this row counts from 0, so it may be a header that pandas wrote, or data; set table.Options.Header to true or false")}
}

// names returns the header's names for the rows below it. An empty name marks an unnamed column.
func (t top) names(start int) []string {
	names, body := slices.Clone(t.rows[start].Cells), t.rows[start+1:]
	if name, found := strings.CutPrefix(names[0], "#"); found && name != "" { // as numpy.savetxt writes it
		names[0] = strings.TrimSpace(name)
	} else if found && len(body) > 0 && len(names) == commonWidth(body)+1 {
		names = names[1:]
	}
	if len(names) == commonWidth(body)-1 && holdsValues(body, len(names)) && areRowNames(body) {
		return append([]string{""}, names...)
	}
	for len(names) > 1 && names[len(names)-1] == "" && !holdsValues(body, len(names)-1) {
		names = names[:len(names)-1]
	}
	return names
}

// areRowNames reports whether the first column looks like R's: all different, and text or counts from 1.
func areRowNames(rows []Row) bool {
	seen := map[string]bool{}
	counting, numbers := true, 0
	for i, row := range rows {
		if seen[row.Cells[0]] {
			return false
		}
		seen[row.Cells[0]] = true
		counting = counting && row.Cells[0] == strconv.Itoa(i+1)
		numbers += countNumbers(row.Cells[:1])
	}
	return counting || numbers == 0
}

func holdsValues(rows []Row, column int) bool {
	return slices.ContainsFunc(rows, func(row Row) bool { return column < len(row.Cells) && row.Cells[column] != "" })
}

func holdsAny(cells, names []string) bool {
	wanted := map[string]bool{}
	for _, name := range names {
		if key := cell.Fold(name); key != "" && !cell.IsNumber(name) {
			wanted[key] = true
		}
	}
	return len(wanted) > 0 && slices.ContainsFunc(cells, func(text string) bool { return wanted[cell.Fold(text)] })
}

func isComment(row Row) bool {
	return strings.HasPrefix(row.Cells[0], "#") && !cell.IsMissing(row.Cells[0]) && countNumbers(row.Cells)*2 <= len(row.Cells)
}
