package scaffold

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/internal/cell"
)

const (
	// mostLabels bounds the different cells and words that are kept of a column.
	mostLabels = 5000
	// comparedRows is how many rows must have as many tags as words.
	comparedRows = 200
)

// field is a column, or a whole list, as a text model would read it.
type field struct {
	name string
	// rows counts the cells that are not empty. Of those, some are numbers, lists or conversations.
	rows, numbers, fractions, lists, chats int
	bytes, words, unspaced                 int
	// lengths has the number of words in each of the first rows.
	lengths []int
	// cells and items hold the different cells, and the different words within them.
	cells, items map[string]bool
}

var listElement = regexp.MustCompile(`\[\d+\]$`)

// surveyFields passes over a table again, with its lists kept whole.
func (p *planner) surveyFields(ctx context.Context, survey *data.Survey) (fields []*field, err error) {
	want, content := data.Want{Widen: true, Names: slices.Concat(p.given.Data.Text, p.given.Data.Target, []string{data.Target, "label"})}, &data.Content{}
	for _, c := range survey.Columns {
		want.Verbatim = append(want.Verbatim, listElement.ReplaceAllString(c.Name, ""))
	}
	want.Verbatim = slices.Compact(want.Verbatim)
	defer func() {
		for _, closer := range content.Closers {
			err = errors.Join(err, closer.Close())
		}
	}()
	if err := files.Source(string(p.given.Data.Train), p.given.Data.Table()).Open(ctx, want, content); err != nil {
		return nil, err
	}
	for err = data.ErrWider; errors.Is(err, data.ErrWider); {
		fields, err = scanFields(ctx, content.Table)
	}
	return fields, err
}

func scanFields(ctx context.Context, table *data.Table) (fields []*field, err error) {
	for _, name := range table.Columns {
		fields = append(fields, &field{name: name, cells: map[string]bool{}, items: map[string]bool{}})
	}
	next, err := table.Start()
	for ; err == nil; err = errors.Join(err, ctx.Err()) {
		var line data.Line
		if line, err = next(); errors.Is(err, io.EOF) && !data.IsBadRow(err) {
			return fields, nil
		}
		for i, text := range line.Cells {
			fields[i].add(strings.TrimSpace(text))
		}
	}
	return nil, err
}

func (f *field) add(text string) {
	words := strings.Fields(text)
	var list []json.RawMessage
	if json.Unmarshal([]byte(text), &list) == nil && len(list) > 0 {
		f.lists, words = f.lists+1, nil
		for _, item := range list {
			words = append(words, strings.Trim(string(item), `"`))
		}
		if list[0][0] == '{' {
			f.chats++
		}
	}
	if len(f.lengths) < comparedRows {
		f.lengths = append(f.lengths, len(words))
	}
	if text == "" {
		return
	}
	f.rows, f.bytes, f.words = f.rows+1, f.bytes+len(text), f.words+len(words)
	if cell.IsNumber(text) {
		if f.numbers++; strings.ContainsAny(strings.TrimSuffix(text, ".0"), ".,") {
			f.fractions++
		}
	} else if len(text) > 2*utf8.RuneCountInString(text) {
		f.unspaced++
	}
	if len(f.cells) < mostLabels {
		f.cells[strings.Clone(text)] = true
	}
	for i := 0; i < len(words) && len(f.items) < mostLabels; i++ {
		f.items[strings.Clone(words[i])] = true
	}
}

func (f *field) isNumeric() bool { return 2*f.numbers > f.rows }
func (f *field) isChat() bool    { return 2*f.chats > f.rows }

// isProse reports whether the cells are sentences. Scripts such as Chinese put no spaces between their words.
func (f *field) isProse() bool {
	const fewWords, fewBytes = 3, 18
	return f.rows > 0 && !f.isNumeric() && (f.words >= fewWords*f.rows || 2*f.unspaced > f.rows && f.bytes >= fewBytes*f.rows)
}

// repeats reports whether the cells could be labels.
func (f *field) repeats() bool {
	return len(f.cells) > 1 && len(f.cells) < mostLabels && 2*len(f.cells) <= f.rows && f.lists == 0
}

// tags reports whether the field has one of a few labels for each word of another. A few rows may be damaged.
func (f *field) tags(words *field) bool {
	matching := 0
	for row, length := range f.lengths {
		if length == words.lengths[row] {
			matching++
		}
	}
	return f.words > f.rows && 2*len(f.items) <= len(words.items) && 10*matching >= 9*len(f.lengths)
}

// labels returns the different cells without those for a gap, or else the different tags.
func (f *field) labels(tagged bool) []string {
	if tagged {
		return slices.DeleteFunc(slices.Collect(maps.Keys(f.items)), func(tag string) bool { return tag == "-100" })
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(f.cells)), func(label string) bool { return cell.IsMissing(label) || cell.IsPlaceholder(label) })
}

// countClasses returns how many classes some labels need.
func countClasses(labels []string) int {
	folded, largest := map[string]bool{}, 0
	for _, label := range labels {
		folded[strings.ToLower(label)] = true
		if number, err := strconv.Atoi(label); err == nil && number >= 0 && largest >= 0 {
			largest = max(largest, number)
		} else {
			largest = -1
		}
	}
	if countsFromOne := largest == len(folded); largest < 0 || countsFromOne || largest > 2*len(folded) {
		return len(folded)
	}
	return largest + 1 // class numbers, of which the data may lack a few
}
