package tabular

import (
	"bytes"
	"encoding/csv"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// runsOfSpace is the separator of tables that are aligned with spaces and tabs.
const runsOfSpace = ' '

// maxLinesPerRow keeps a stray quote from swallowing a file.
const maxLinesPerRow = 1000

// splitter cuts lines into cells. It hands encoding/csv one line at a time, so that after a stray
// quote it can give back the rows that followed.
type splitter struct {
	lines     *lines
	separator rune
	// oneLine refuses line breaks in cells, so that a stray quote cannot hold up a live stream.
	oneLine bool
	// verbatim lists the columns that keep their spaces.
	verbatim []int

	parser *csv.Reader
	// padded matches a quoted cell with the spaces that align it.
	padded *regexp.Regexp
	// pending is what the parser has yet to read.
	pending bytes.Buffer
	// continued holds the row's lines after its first, and size counts the bytes of them all.
	continued []line
	size      int
}

func newSplitter(source *lines, separator rune, oneLine bool) *splitter {
	s := &splitter{lines: source, separator: separator, oneLine: oneLine}
	s.parser = csv.NewReader(s)
	s.parser.Comma, s.parser.FieldsPerRecord, s.parser.ReuseRecord = separator, -1, true
	return s
}

// next returns the next row, which has no cells if the line is blank. They are valid until the following call.
func (s *splitter) next() (Row, error) {
	first, err := s.lines.next()
	row := Row{Line: first.number, Unfinished: first.unfinished}
	if err != nil || first.blank() && (s.separator != '\t' || !strings.Contains(first.text, "\t")) {
		return row, err
	}
	text := first.text
	if s.separator == runsOfSpace {
		text = strings.Trim(strings.ReplaceAll(text, "\t", " "), " ")
	}
	if len(text) >= MaxColumns && s.countSeparators(text) >= MaxColumns {
		return row, fault.Row(s.lines.file, first.number, "", "the row has more than the limit of %d columns", MaxColumns)
	}
	cells, err := s.split(text)
	if isQuoteError(err) {
		return row, fault.Row(s.lines.file, first.number, strconv.Itoa(len(cells)+1),
			`a quote opens here and does not close at the end of the cell; a quote within a cell is written twice, as "" and not as \"`)
	} else if err != nil {
		return row, err
	}
	for column, text := range cells {
		if !slices.Contains(s.verbatim, column) {
			cells[column] = trim(text)
		}
	}
	last := first
	if len(s.continued) > 0 {
		last = s.continued[len(s.continued)-1]
	}
	row.Cells, row.Unfinished, row.closed = cells, last.unfinished, strings.HasSuffix(last.text, `"`)
	return row, nil
}

func (s *splitter) countSeparators(text string) (n int) {
	if s.separator != runsOfSpace {
		return strings.Count(text, string(s.separator))
	}
	for range strings.FieldsSeq(text) {
		n++
	}
	return n - 1
}

// split follows RFC 4180. Where that fails it allows spaces before a quoted cell, then after one,
// and last a quote within a plain cell, as in 5" nail.
func (s *splitter) split(text string) ([]string, error) {
	s.parser.TrimLeadingSpace = s.separator == runsOfSpace
	s.parser.LazyQuotes = !strings.Contains(text, `"`) // saves the parser a search of each cell for quotes
	cells, err := s.parse(text)
	if errors.Is(err, csv.ErrBareQuote) && s.separator != '\t' {
		s.parser.TrimLeadingSpace = true
		cells, err = s.parse(text)
	}
	if isQuoteError(err) && s.separator != runsOfSpace && (strings.Contains(text, `" `) || strings.Contains(text, ` "`)) {
		if s.padded == nil {
			s.padded = regexp.MustCompile(` *("(?:[^"]|"")*") *(` + regexp.QuoteMeta(string(s.separator)) + `|$)`)
		}
		s.parser.TrimLeadingSpace = s.separator != '\t'
		cells, err = s.parse(s.padded.ReplaceAllString(text, "$1$2"))
	}
	if errors.Is(err, csv.ErrBareQuote) {
		s.parser.LazyQuotes = true
		return s.parse(text)
	}
	return cells, err
}

func isQuoteError(err error) bool {
	return errors.Is(err, csv.ErrQuote) || errors.Is(err, csv.ErrBareQuote)
}

// parse reads the row that starts with text. If that fails, the lines after it are left unread.
func (s *splitter) parse(text string) ([]string, error) {
	s.continued, s.size = nil, 0
	s.feed(text)
	cells, err := s.parser.Read()
	if err != nil {
		s.lines.pushBack(s.continued)
	}
	return cells, err
}

func (s *splitter) feed(text string) {
	s.pending.WriteString(text)
	s.pending.WriteByte('\n')
	s.size += len(text)
}

// Read serves the parser, which asks for a further line only while a quote is open.
func (s *splitter) Read(p []byte) (int, error) {
	if s.pending.Len() == 0 {
		if s.oneLine || s.parser.LazyQuotes || len(s.continued) == maxLinesPerRow || s.size > MaxLineBytes {
			return 0, csv.ErrQuote
		}
		next, err := s.lines.next()
		if err != nil {
			return 0, err
		}
		s.continued = append(s.continued, next)
		s.feed(next.text)
	}
	return s.pending.Read(p)
}

// trim removes padding, which includes NULs from fixed-width exports and spaces of no width.
func trim(cell string) string {
	plain := func(c byte) bool { return ' ' < c && c < utf8.RuneSelf }
	if cell == "" || plain(cell[0]) && plain(cell[len(cell)-1]) {
		return cell
	}
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || r == 0 || r == '\u200b' || r == '\ufeff' })
}

func filled(cells []string) int {
	n := 0
	for _, cell := range cells {
		if cell != "" {
			n++
		}
	}
	return n
}
