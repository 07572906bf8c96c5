package tabular

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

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
var separators = []string{"\t", ";", "|", ",", runsOfSpace}

// readSample reads the top of the file. From a live source it stops at the first row of data.
func readSample(l *lines, o Options) ([]line, error) {
	var sample []line
	for size := 0; len(sample) < sampleLines && (size < sampleBytes || len(sample) < minSampleLines); {
		next, err := l.next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		if next.number <= o.SkipRows || next.blank() {
			continue
		}
		if len(sample) == 0 && strings.ContainsRune(next.text, 0) {
			return nil, fault.File(l.file, "this is not text; data can be CSV, TSV, JSON Lines, .npy, .npz, .safetensors, .pb or a folder of pictures")
		}
		sample, size = append(sample, next), size+len(next.text)
		if o.Live && (len(sample) == liveSampleLines || reachesData(sample, o)) {
			break
		}
	}
	if len(sample) == 0 {
		return nil, ErrEmpty(l.file)
	}
	return sample, nil
}

// reachesData reports whether the last line is a row of the table, so that its form is known.
func reachesData(sample []line, o Options) bool {
	if isJSON(sample) {
		layout := jsonColumns(sample, nil)
		found := len(layout.names)
		if found > 0 && len(o.Settled) > 0 && layout.spans[""] == nil {
			return true
		}
		layout.expect(o.Optional)
		return found > 0 && len(layout.names) >= o.MinColumns+len(o.Optional) || found >= o.MinColumns && layout.spans[""] != nil
	}
	separator, err := chooseSeparator(sample, o.Separator)
	rows := splitSample(sample, separator)
	if err != nil || len(rows) == 0 {
		return err != nil
	}
	last, earlier := rows[len(rows)-1].Cells, rows[:len(rows)-1]
	numbers := countNumbers(last)
	if slices.ContainsFunc(earlier, func(r Row) bool { return len(r.Cells) == len(last) }) {
		return numbers > 0 || separator != runsOfSpace && filled(last) > 1 && filled(earlier[len(earlier)-1].Cells) > 1
	}
	if slices.ContainsFunc(earlier, func(r Row) bool { return holdsAny(r.Cells, o.Names) }) {
		return false // a damaged first row says nothing about the table
	}
	return len(last) >= o.MinColumns && (numbers == filled(last) || numbers >= 2 && separator != runsOfSpace)
}

// takeSeparatorLine removes Excel's "sep=;" line, and returns what it names.
func takeSeparatorLine(sample []line) ([]line, string) {
	named, found := strings.CutPrefix(strings.Trim(sample[0].text, `" `), "sep=")
	if !found || named == "" {
		return sample, ""
	}
	first, _ := utf8.DecodeRuneInString(named)
	return sample[1:], string(first)
}

func chooseSeparator(sample []line, given string) (string, error) {
	switch strings.ToLower(given) {
	case "tab", `\t`:
		return "\t", nil
	case "space":
		return runsOfSpace, nil
	case "":
		return guessSeparator(sample), nil
	}
	if utf8.RuneCountInString(given) != 1 || strings.ContainsAny(given, "\"\r\n") {
		return "", fault.File("", "data.separator is %q; it must be one character, tab or space", given)
	}
	return given, nil
}

// guessSeparator picks the one that gives rows of equal width, and the most cells that are numbers.
func guessSeparator(sample []line) string {
	best, bestScore := ",", 0.0
	for _, separator := range separators {
		rows := splitSample(sample, separator)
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
		if score := even * (0.5 + numbers/cells); score > bestScore {
			best, bestScore = separator, score
		}
	}
	return best
}

// splitSample leaves out damaged rows. They are reported when the file is read.
func splitSample(sample []line, separator string) []Row {
	s := splitter{lines: &lines{source: bufio.NewReader(strings.NewReader("")), unread: sample}, separator: separator}
	var rows []Row
	for {
		row, err := s.next()
		if errors.Is(err, io.EOF) {
			return rows
		}
		if err == nil {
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
	for _, cell := range cells {
		if IsNumber(cell) {
			n++
		}
	}
	return n
}
