package tabular

import (
	"container/list"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/cell"
)

// Layout maps the keys of JSON Lines to columns. An array takes a column for each value, called
// key[0], key[1] and so on, and a nested object's keys are joined with dots. A Layout never changes.
type Layout struct{ spans []span }

// span is the columns of one key. Rows that are arrays have one span, with an empty key.
type span struct {
	key    string
	length int
	array  bool
	// inner is the length of the innermost lists, in the first row that has lists of lists.
	inner int

	// While rows are read, start is the first column, and seenOn the last line that held the key.
	start, seenOn int
}

// keyList gathers the keys of rows. A new key goes after the one before it in its own row.
type keyList struct {
	order  list.List
	places map[string]*list.Element
}

func (k *keyList) fit(row *jsonRow) {
	var previous *list.Element
	for _, m := range row.members {
		place := k.places[m.key]
		if place == nil && len(k.places) > MaxColumns {
			return
		} else if place == nil {
			key := strings.Clone(m.key)
			if place = k.order.PushFront(&span{key: key}); previous != nil {
				k.order.MoveAfter(place, previous)
			}
			k.places[key] = place
		}
		s := place.Value.(*span)
		if s.inner == 0 && m.inner > 1 {
			s.inner = m.inner
		}
		previous, s.length, s.array = place, max(s.length, m.count), s.array || m.array
	}
}

func (k *keyList) layout() *Layout {
	var spans []span
	for e := k.order.Front(); e != nil; e = e.Next() {
		spans = append(spans, *e.Value.(*span))
	}
	return &Layout{spans}
}

func keysOf(sample []line, o Options) *keyList {
	keys, row := &keyList{places: map[string]*list.Element{}}, jsonRow{options: o}
	for _, l := range sample {
		if row.parse(l.text) == nil {
			keys.fit(&row)
		}
	}
	return keys
}

func (l *Layout) named() bool {
	return slices.ContainsFunc(l.spans, func(s span) bool { return s.key != "" })
}

// names returns the columns, and stops at one more than the limit.
func (l *Layout) names() (names []string) {
	for _, s := range l.spans {
		for i := range min(s.length, MaxColumns+1-len(names)) {
			if s.array && s.key != "" {
				names = append(names, fmt.Sprintf("%s[%d]", s.key, i))
			} else {
				names = append(names, s.key)
			}
		}
	}
	return names
}

var arrayColumn = regexp.MustCompile(`^(.+)\[\d+\]$`)

// spansOf is the reverse of [Layout.names]. It returns the keys in order, too.
func spansOf(columns []string) (keys []string, spans map[string]span) {
	spans = map[string]span{}
	for _, key := range columns {
		match := arrayColumn.FindStringSubmatch(key)
		if match != nil {
			key = match[1]
		}
		if spans[key].length == 0 {
			keys = append(keys, key)
		}
		spans[key] = span{key: key, length: spans[key].length + 1, array: match != nil}
	}
	return keys, spans
}

// settle gives each array the length that it had among earlier columns.
func (l *Layout) settle(columns []string) *Layout {
	_, earlier := spansOf(columns)
	spans := slices.Clone(l.spans)
	for i, s := range spans {
		if earlier[s.key].array {
			spans[i].length, spans[i].array = earlier[s.key].length, true
		}
	}
	return &Layout{spans}
}

// expect adds those of the named columns that the layout lacks.
func (l *Layout) expect(columns []string) *Layout {
	if !l.named() {
		return l
	}
	spans, present := slices.Clone(l.spans), map[string]bool{}
	for _, s := range spans {
		present[cell.Fold(s.key)] = true
	}
	keys, late := spansOf(columns)
	for _, key := range keys {
		isPattern := cell.IsNumber(key) || strings.ContainsAny(key, "*?") || key == "first" || key == "last"
		if !present[cell.Fold(key)] && !isPattern {
			spans = append(spans, late[key])
		}
	}
	return &Layout{spans}
}
