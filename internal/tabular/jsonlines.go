package tabular

import (
	"container/list"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// jsonLayout maps keys to columns. An array takes a column for each value, called key[0], key[1]
// and so on, and a nested object's keys are joined with dots.
type jsonLayout struct {
	names []string
	spans map[string]*span
}

// span is the columns of one key.
type span struct {
	start, length int
	array         bool
	// seenOn is the last line that held the key.
	seenOn int
}

func isJSON(sample []line) bool {
	text := strings.TrimSpace(sample[0].text)
	if strings.HasPrefix(text, "{") || text == "[" || strings.HasPrefix(text, "[{") {
		return true
	}
	var p jsonParser
	for _, l := range sample[:min(len(sample), minSampleLines)] { // the first line may be damaged
		if p.parse(l.text) == nil {
			return true
		}
	}
	return false
}

// jsonColumns lays out every key of the sample, in order of appearance. An array among the settled
// columns keeps its length, whatever the sample holds.
func jsonColumns(sample []line, settled []string) jsonLayout {
	layout := jsonLayout{spans: map[string]*span{}}
	keys, places := list.New(), map[string]*list.Element{}
	var p jsonParser
	for _, l := range sample {
		if p.parse(l.text) != nil {
			continue
		}
		previous := keys.PushFront("") // a new key goes after the one before it in its own row
		for _, m := range p.members {
			if layout.spans[m.key] == nil {
				places[m.key], layout.spans[m.key] = keys.InsertAfter(m.key, previous), &span{}
			}
			previous = places[m.key]
			s := layout.spans[m.key]
			s.length, s.array = max(s.length, m.end-m.start), s.array || m.array
		}
		keys.Remove(keys.Front())
	}
	lengths := arrayLengths(settled)
	for e := keys.Front(); e != nil; e = e.Next() {
		key := e.Value.(string)
		if length := lengths[key]; length > 0 {
			layout.spans[key] = &span{length: length, array: true}
		}
		layout.place(key, layout.spans[key])
	}
	return layout
}

func (l *jsonLayout) place(key string, s *span) {
	s.start, l.spans[key] = len(l.names), s
	for i := range min(s.length, MaxColumns+1-len(l.names)) {
		switch {
		case key == "" && s.array:
			l.names = append(l.names, "")
		case s.array:
			l.names = append(l.names, fmt.Sprintf("%s[%d]", key, i))
		default:
			l.names = append(l.names, key)
		}
	}
}

var arrayColumn = regexp.MustCompile(`^(.+)\[\d+\]$`)

func arrayLengths(columns []string) map[string]int {
	lengths := map[string]int{}
	for _, name := range columns {
		if match := arrayColumn.FindStringSubmatch(name); match != nil {
			lengths[match[1]]++
		}
	}
	return lengths
}

// expect adds those of the named columns that the first rows lack.
func (l *jsonLayout) expect(names []string) {
	present, late := map[string]bool{}, map[string]*span{}
	for key := range l.spans {
		present[Fold(key)] = true
	}
	var keys []string
	for _, key := range names {
		match := arrayColumn.FindStringSubmatch(key)
		if match != nil {
			key = match[1]
		}
		if present[Fold(key)] || IsNumber(key) || strings.ContainsAny(key, "*?") || key == "first" || key == "last" {
			continue
		}
		if late[key] == nil {
			keys, late[key] = append(keys, key), &span{array: match != nil}
		}
		late[key].length++
	}
	for _, key := range keys {
		l.place(key, late[key])
	}
}

// jsonLines reads the rows of a JSON Lines file.
type jsonLines struct {
	jsonLayout
	lines  *lines
	parser jsonParser
	cells  []string
}

func openJSON(source *lines, sample []line, o Options) (*Reader, error) {
	j := &jsonLines{jsonLayout: jsonColumns(sample, o.Settled), lines: source}
	if first := strings.TrimSpace(sample[0].text); first == "[" || first == "{" || strings.HasPrefix(first, "[{") {
		return nil, fault.File(source.file, "this is one JSON document, and not JSON Lines with an object on each line; "+
			`convert it with jq -c '.[]', or in pandas with to_json(orient="records", lines=True)`)
	}
	if err := j.parser.parse(sample[0].text); len(j.names) == 0 && err != nil {
		return nil, fault.Row(source.file, sample[0].number, "", "%w", err)
	} else if len(j.names) == 0 {
		return nil, ErrEmpty(source.file)
	}
	if len(j.names) > MaxColumns {
		return nil, fault.File(source.file, "the rows hold more than the limit of %d values", MaxColumns)
	}
	r := &Reader{File: source.file, Named: slices.ContainsFunc(j.names, func(name string) bool { return name != "" }), next: j.next}
	if r.Named {
		j.expect(o.Optional)
	}
	j.cells, r.Numbers = make([]string, len(j.names)), newNumbers(len(j.names), ".", true)
	source.pushBack(sample)
	return r, r.setColumns(j.names, nil)
}

func (j *jsonLines) next() (Row, error) {
	l, err := j.lines.next()
	for err == nil && (l.blank() || strings.HasPrefix(l.text, "#") || strings.HasPrefix(l.text, "//")) {
		l, err = j.lines.next()
	}
	if err != nil {
		return Row{}, err
	}
	if err := j.parser.parse(l.text); err != nil {
		return Row{}, fault.Row(j.lines.file, l.number, "", "%w", err)
	}
	clear(j.cells)
	for _, m := range j.parser.members {
		s, values := j.spans[m.key], j.parser.values[m.start:m.end]
		switch {
		case s == nil: // a key that the first rows lack is no column
		case s.seenOn == l.number:
			return Row{}, fault.Row(j.lines.file, l.number, fault.Quote(m.key), "the key appears twice")
		case len(values) > s.length:
			return Row{}, fault.Row(j.lines.file, l.number, fault.Quote(m.key), "there are %d values, and at most %d in the first rows", len(values), s.length)
		default:
			s.seenOn = l.number
			copy(j.cells[s.start:], values)
		}
	}
	return Row{Line: l.number, Cells: j.cells}, nil
}
