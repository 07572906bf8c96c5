package tabular

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// How much of a file decides its form.
const (
	sampleLines     = 200
	sampleBytes     = 1 << 20
	minSampleLines  = 8
	liveSampleLines = 20
)

// separators are in order of preference: a comma may also be a decimal mark, and a space padding.
var separators = []rune{'\t', ';', '|', ',', runsOfSpace}

// readSample returns the first lines that are not blank, and leaves them unread. From a live source
// it stops at the first row of data.
func readSample(l *lines, o Options) (sample []line, err error) {
	size := 0
	_, err = l.peek(func(ahead []line) bool {
		next := ahead[len(ahead)-1]
		if size += len(next.text) + 1; next.blank() {
			return size > MaxLineBytes
		}
		sample = append(sample, next)
		return len(sample) == sampleLines || size >= sampleBytes && len(sample) >= minSampleLines ||
			o.Live && (len(sample) == liveSampleLines || reachesData(sample, o))
	})
	return sample, err
}

// reachesData reports whether the last line is a row of the table, so that its form is known.
func reachesData(sample []line, o Options) bool {
	if isJSON(sample) {
		layout := keysOf(sample, o).layout()
		found := len(layout.names())
		if !layout.named() {
			return found >= max(o.Want.MinColumns, 1)
		}
		return len(o.Want.Settled) > 0 || len(layout.expect(o.Want.Expected(layout.names())).names()) >= o.Want.MinColumns+len(o.Want.Optional)
	}
	separator := chooseSeparator(sample, o)
	rows := splitSample(sample, separator, true)
	if len(rows) == 0 {
		return false
	}
	last, earlier := rows[len(rows)-1].Cells, rows[:len(rows)-1]
	if o.countKnown(last) > 0 {
		return true
	}
	numbers := countNumbers(last)
	if slices.ContainsFunc(earlier, func(r Row) bool { return len(r.Cells) == len(last) }) {
		return numbers > 0 || separator != runsOfSpace && filled(last) > 1 && filled(earlier[len(earlier)-1].Cells) > 1
	}
	if slices.ContainsFunc(earlier, func(r Row) bool { return holdsAny(r.Cells, o.Want.Names) }) {
		return false // a damaged first row says nothing about the table
	}
	return len(last) >= o.Want.MinColumns && (numbers == filled(last) || numbers >= 2 && separator != runsOfSpace)
}

// declaredSeparator returns what Excel's "sep=;" line names, or 0.
func declaredSeparator(first line) rune {
	named, found := strings.CutPrefix(strings.Trim(first.text, `" `), "sep=")
	if !found || named == "" {
		return 0
	}
	separator, _ := parseSeparator(string([]rune(named)[:1]))
	return separator
}

// parseSeparator returns 0 for none.
func parseSeparator(name string) (rune, error) {
	switch strings.ToLower(name) {
	case "":
		return 0, nil
	case "tab", `\t`:
		return '\t', nil
	case "space":
		return runsOfSpace, nil
	}
	separator, size := utf8.DecodeRuneInString(name)
	if size != len(name) || strings.ContainsRune("\x00\"\r\n\ufffd", separator) {
		return 0, fault.File("", "table.Options.Separator is %q; it must be one character, tab or space", name)
	}
	return separator, nil
}

func chooseSeparator(sample []line, o Options) rune {
	given, _ := parseSeparator(o.Separator) // Open has checked it
	if separator := cmp.Or(given, declaredSeparator(sample[0])); separator != 0 {
		return separator
	}
	for _, l := range sample[:min(len(sample), maxTitleRows)] {
		if separator := o.knownSeparator(l); separator != 0 {
			return separator
		}
	}
	return guessSeparator(sample, o.Live)
}

// guessSeparator picks the one that gives rows of equal width, and the most cells that are numbers.
func guessSeparator(sample []line, live bool) rune {
	best, bestScore := ',', 0.0
	for _, separator := range separators {
		rows := splitSample(sample, separator, live)
		width := commonWidth(rows)
		if width < 2 {
			continue
		}
		var even, numbers, cells float64
		for _, row := range rows {
			if len(row.Cells) == width {
				even++
				numbers += float64(countNumbers(row.Cells))
				cells += float64(filled(row.Cells))
			}
		}
		if separator == runsOfSpace && bestScore > 0 && numbers < cells*0.75 {
			continue // text and dates hold spaces too
		}
		if separator == runsOfSpace && numbers < cells*0.25 && even < float64(len(rows))*0.8 {
			continue // one column of sentences
		}
		if score := even * (0.5 + numbers/cells); score > bestScore {
			best, bestScore = separator, score
		}
	}
	return best
}

// splitSample leaves out empty rows, and damaged ones, which are reported when the file is read.
func splitSample(sample []line, separator rune, live bool) []Row {
	s := newSplitter(&lines{unread: sample}, separator, live)
	var rows []Row
	for {
		row, err := s.next()
		if errors.Is(err, io.EOF) {
			return rows
		}
		if err == nil && filled(row.Cells) > 0 {
			rows = append(rows, row.Clone())
		}
	}
}

// commonWidth returns the most frequent number of cells. Titles come first, so later rows win a tie.
func commonWidth(rows []Row) int {
	counts := map[int]int{}
	width := 0
	for _, row := range rows {
		counts[len(row.Cells)]++
		if counts[len(row.Cells)] >= counts[width] {
			width = len(row.Cells)
		}
	}
	return width
}

func countNumbers(cells []string) int {
	n := 0
	for _, text := range cells {
		if cell.IsNumber(text) {
			n++
		}
	}
	return n
}
