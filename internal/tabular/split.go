package tabular

import (
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// runsOfSpace is the separator of tables that are aligned with spaces and tabs.
const runsOfSpace = " "

// maxLinesPerCell keeps a stray quote from swallowing a file.
const maxLinesPerCell = 1000

// splitter cuts lines into cells. Unlike encoding/csv it allows padding around quotes, and after a
// stray quote it gives back the rows that followed.
type splitter struct {
	lines     *lines
	separator string
	// oneLine refuses line breaks in cells, so that a stray quote cannot hold up a live stream.
	oneLine bool

	cells     []string
	continued []line
}

// next returns the next row that is not empty. The cells are valid until the following call.
func (s *splitter) next() (Row, error) {
	for {
		first, err := s.lines.next()
		if err != nil {
			return Row{}, err
		}
		s.cells, s.continued = s.cells[:0], nil
		if err := s.split(first); err != nil {
			s.lines.pushBack(s.continued)
			return Row{}, err
		}
		if filled(s.cells) > 0 && !first.blank() {
			return Row{Line: first.number, Cells: s.cells}, nil
		}
	}
}

func (s *splitter) split(first line) error {
	for rest, more := first.text, true; more; {
		if len(s.cells) == MaxColumns {
			return fault.Row(s.lines.file, first.number, "", "the row has more than the limit of %d columns", MaxColumns)
		}
		var cell string
		if rest = s.skipPadding(rest); strings.HasPrefix(rest, `"`) {
			var err error
			if cell, rest, err = s.unquote(rest[1:], first.number); err != nil {
				return err
			}
			_, rest, more = s.cut(rest)
		} else {
			cell, rest, more = s.cut(rest)
		}
		s.cells = append(s.cells, trim(cell))
	}
	return nil
}

func (s *splitter) skipPadding(text string) string {
	for text != "" && (text[0] == ' ' || text[0] == '\t' && s.separator != "\t") {
		text = text[1:]
	}
	return text
}

func (s *splitter) cut(text string) (cell, rest string, more bool) {
	if len(s.separator) > 1 {
		return strings.Cut(text, s.separator)
	}
	if separator := s.separator[0]; separator != ' ' {
		for i := range len(text) { // cells are too short for a vector search to pay
			if text[i] == separator {
				return text[:i], text[i+1:], true
			}
		}
		return text, "", false
	}
	end := strings.IndexAny(text, " \t")
	if end < 0 {
		return text, "", false
	}
	rest = s.skipPadding(text[end:])
	return text[:end], rest, rest != ""
}

// endsCell reports whether only padding stands between here and the next cell.
func (s *splitter) endsCell(text string) bool {
	before, _, _ := s.cut(text)
	return strings.TrimSpace(before) == ""
}

// unquote reads up to the closing quote. A quote inside is doubled, or as R writes it, follows a backslash.
func (s *splitter) unquote(text string, number int) (cell, rest string, err error) {
	var built strings.Builder
	for {
		before, after, found := strings.Cut(text, `"`)
		escaped := strings.HasSuffix(before, `\`)
		switch {
		case !found:
			built.WriteString(before + "\n")
			if text, err = s.continueCell(number, built.Len()); err != nil {
				return "", "", err
			}
		case s.endsCell(after) && built.Len() == 0:
			return before, after, nil
		case s.endsCell(after):
			return built.String() + before, after, nil
		case strings.HasPrefix(after, `"`) && (!escaped || !s.endsCell(after[1:])):
			built.WriteString(before + `"`)
			text = after[1:]
		case escaped:
			built.WriteString(before[:len(before)-1] + `"`)
			text = after
		default:
			return "", "", s.strayQuote(number)
		}
	}
}

func (s *splitter) continueCell(number, size int) (string, error) {
	if s.oneLine || len(s.continued) == maxLinesPerCell || size > MaxLineBytes {
		return "", s.strayQuote(number)
	}
	next, err := s.lines.next()
	if errors.Is(err, io.EOF) {
		return "", s.strayQuote(number)
	} else if err != nil {
		return "", err
	}
	s.continued = append(s.continued, next)
	return next.text, nil
}

func (s *splitter) strayQuote(number int) error {
	return fault.Row(s.lines.file, number, strconv.Itoa(len(s.cells)+1), "a quote opens here and does not close at the end of the cell")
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
