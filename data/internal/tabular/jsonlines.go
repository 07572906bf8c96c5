package tabular

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

func isJSON(sample []line) bool {
	text := strings.TrimSpace(sample[0].text)
	if strings.HasPrefix(text, "{") || text == "[" || strings.HasPrefix(text, "[{") {
		return true
	}
	var row jsonRow
	return slices.ContainsFunc(sample[:min(len(sample), minSampleLines)], func(l line) bool { // the first line may be damaged
		return row.parse(l.text) == nil
	})
}

// jsonLines reads the rows of a JSON Lines file.
type jsonLines struct {
	table *Reader
	lines *lines
	spans map[string]*span
	row   jsonRow
	cells []string
	// seen holds the keys of the first rows if the table may widen, and is otherwise nil.
	seen *keyList
}

func openJSON(source *lines, sample []line, o Options) (*Reader, error) {
	if first := strings.TrimSpace(sample[0].text); first == "[" || first == "{" || strings.HasPrefix(first, "[{") {
		return nil, fault.File(source.file, "this is one JSON document, and not JSON Lines with an object on each line; "+
			`convert it with jq -c '.[]', or in pandas with to_json(orient="records", lines=True)`)
	}
	j, layout := &jsonLines{lines: source, spans: map[string]*span{}, row: jsonRow{options: o}}, o.Layout
	if layout == nil {
		keys := keysOf(sample, o)
		if layout = keys.layout(); o.Want.Widen {
			j.seen = keys
		}
	}
	if len(layout.names()) == 0 {
		if err := j.row.parse(sample[0].text); err != nil {
			return nil, fault.Row(source.file, sample[0].number, "", "%w", err)
		}
		return nil, fault.Empty(source.file)
	}
	r := &Reader{Table: data.Table{Named: layout.named(), Nested: map[string]int{}}, File: source.file, Next: j.next}
	j.table, layout = r, layout.settle(o.Want.Settled).expect(o.Want.Expected(layout.names()))
	names, start := layout.names(), 0
	if len(names) > MaxColumns {
		return nil, fault.File(source.file, "the rows hold more than the limit of %d values", MaxColumns)
	}
	for _, s := range layout.spans {
		s.start, j.spans[s.key] = start, &s
		if start += s.length; s.inner > 0 {
			r.Nested[s.key] = s.inner
		}
	}
	j.cells, r.Numbers = make([]string, len(names)), cell.NewNumbers(len(names), ".", true)
	return r, r.setColumns(names, nil)
}

func (j *jsonLines) next() (Row, error) {
	l, err := j.lines.next()
	for err == nil && (l.blank() || strings.HasPrefix(l.text, "#") || strings.HasPrefix(l.text, "//")) {
		l, err = j.lines.next()
	}
	if err != nil {
		return Row{Unfinished: l.unfinished}, err
	}
	if err := j.row.parse(l.text); err != nil {
		return Row{Unfinished: l.unfinished}, fault.Row(j.lines.file, l.number, "", "%w", err)
	}
	clear(j.cells)
	for _, m := range j.row.members {
		switch s := j.spans[m.key]; {
		case j.seen != nil && (s == nil || m.count > s.length):
			return Row{}, j.widen()
		case s == nil: // a key that the layout lacks is no column
		case s.seenOn == l.number:
			return Row{}, fault.Row(j.lines.file, l.number, fault.Quote(m.key), "the key appears twice")
		case m.count > s.length:
			return Row{}, fault.Row(j.lines.file, l.number, fault.Quote(m.key), "there are %d values, and at most %d in the earlier rows", m.count, s.length)
		default:
			s.seenOn = l.number
			j.row.fill(j.cells[s.start:s.start+m.count], m, s.inner)
		}
	}
	return Row{Line: l.number, Cells: j.cells}, nil
}

// widen lays out the row at hand and all that follow it.
func (j *jsonLines) widen() error {
	j.seen.fit(&j.row)
	for {
		switch l, err := j.lines.next(); {
		case errors.Is(err, io.EOF):
			j.table.Wider = j.seen.layout()
			return data.ErrWider
		case err != nil && !fault.IsRow(err):
			return err
		case err == nil && j.row.parse(l.text) == nil: // the next reading reports the bad rows
			j.seen.fit(&j.row)
		}
	}
}
