package tabular

import (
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
	// pending is what the parser has yet to read. It asked for the continued lines, of size bytes in all.
	pending   string
	continued []line
	size      int
	cells     []string
}

func newSplitter(source *lines, separator rune, oneLine bool) *splitter {
	s := &splitter{lines: source, separator: separator, oneLine: oneLine}
	s.parser = csv.NewReader(s)
	s.parser.Comma, s.parser.TrimLeadingSpace = separator, separator != '\t'
	s.parser.FieldsPerRecord, s.parser.ReuseRecord = -1, true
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
	if s.splitSimple(text) {
		row.Cells, row.closed = s.cells, strings.HasSuffix(text, `"`)
		return row, nil
	}
	cells, err := s.splitQuoted(text)
	if isQuoteError(err) {
		return row, fault.Row(s.lines.file, first.number, strconv.Itoa(len(cells)+1),
			`a quote opens here and does not close at the end of the cell; a quote within a cell is written twice, as "" and not as \"`)
	}
	for i, text := range cells {
		cells[i] = s.trim(i, text)
	}
	row.Cells = cells
	last := first
	if err == nil && len(s.continued) > 0 {
		last = s.continued[len(s.continued)-1]
	}
	row.Unfinished, row.closed = last.unfinished, strings.HasSuffix(last.text, `"`)
	return row, err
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

// splitSimple cuts a line into s.cells, unless a quote does more than enclose a cell. Nearly all
// lines are that simple, and encoding/csv takes twice as long over them.
func (s *splitter) splitSimple(text string) bool {
	if s.separator >= utf8.RuneSelf || s.separator == runsOfSpace {
		return false
	}
	cells, start, separator := s.cells[:0], 0, byte(s.separator)
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case separator:
			cells, start = append(cells, s.trim(len(cells), text[start:i])), i+1
		case '"':
			inside, rest, closed := strings.Cut(text[i+1:], `"`)
			if i > start || !closed || rest != "" && rest[0] != separator {
				return false
			}
			i = len(text) - len(rest)
			cells, start = append(cells, s.trim(len(cells), inside)), i+1
		}
	}
	if s.cells = cells; start <= len(text) {
		s.cells = append(cells, s.trim(len(cells), text[start:]))
	}
	return true
}

// splitQuoted follows RFC 4180. It also takes padding around quotes, and a quote within a plain cell, as in 5" nail.
func (s *splitter) splitQuoted(text string) ([]string, error) {
	cells, err := s.parse(text, false)
	if isQuoteError(err) && s.separator != runsOfSpace && (strings.Contains(text, `" `) || strings.Contains(text, ` "`)) {
		if s.padded == nil {
			s.padded = regexp.MustCompile(` *("(?:[^"]|"")*") *(` + regexp.QuoteMeta(string(s.separator)) + `|$)`)
		}
		cells, err = s.parse(s.padded.ReplaceAllString(text, "$1$2"), false)
	}
	if errors.Is(err, csv.ErrBareQuote) {
		return s.parse(text, true)
	}
	return cells, err
}

func isQuoteError(err error) bool {
	return errors.Is(err, csv.ErrQuote) || errors.Is(err, csv.ErrBareQuote)
}

func (s *splitter) parse(text string, lazy bool) ([]string, error) {
	s.pending, s.continued, s.size, s.parser.LazyQuotes = text+"\n", nil, len(text), lazy
	cells, err := s.parser.Read()
	if err != nil {
		s.lines.pushBack(s.continued)
	}
	return cells, err
}

// Read feeds the parser, which asks for a further line only while a quote is open.
func (s *splitter) Read(p []byte) (int, error) {
	if len(s.pending) == 0 {
		if s.oneLine || s.parser.LazyQuotes || len(s.continued) == maxLinesPerRow || s.size > MaxLineBytes {
			return 0, csv.ErrQuote
		}
		next, err := s.lines.next()
		if err != nil {
			return 0, err
		}
		s.pending, s.continued, s.size = next.text+"\n", append(s.continued, next), s.size+len(next.text)
	}
	n := copy(p, s.pending)
	s.pending = s.pending[n:]
	return n, nil
}

func (s *splitter) trim(column int, cell string) string {
	if s.verbatim != nil && slices.Contains(s.verbatim, column) {
		return cell
	}
	return trim(cell)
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
