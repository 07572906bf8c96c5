package data

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	cells "github.com/onnxtrain/onnxtrain/internal/cell"
)

// sighting says how often a value occurs, and where first.
type sighting struct{ count, line int }

// tally counts the different values of a column.
type tally map[string]*sighting

func (t tally) add(value string, line int) {
	if t[value] == nil {
		t[strings.Clone(value)] = &sighting{line: line}
	}
	t[value].count++
}

// sorted returns the values in an order that does not depend on the order of the rows.
func (t tally) sorted() []string {
	type entry struct {
		value, key string
		number     float64
		rank       int // numbers come before words
	}
	entries := make([]entry, 0, len(t))
	for value := range t {
		e := entry{value: value, key: looseKey(value), rank: 1}
		if number, ok := plainNumber(value); ok {
			e.number, e.rank = number, 0
		}
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(a.rank-b.rank, cmp.Compare(a.number, b.number), cmp.Compare(a.key, b.key), cmp.Compare(a.value, b.value))
	})
	values := make([]string, len(entries))
	for i, e := range entries {
		values[i] = e.value
	}
	return values
}

// byCount returns the most frequent value first.
func (t tally) byCount() []string {
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b].count-t[a].count, cmp.Compare(a, b)) })
}

// merged joins spellings of one value under the most frequent of them.
func (t tally) merged() tally {
	joined, spelling := tally{}, map[string]string{}
	for _, value := range t.byCount() {
		key := looseKey(value)
		if len(value) == 1 && !cells.IsNumber(value) {
			key = value // one-letter codes may differ in case alone
		}
		if first, ok := spelling[key]; ok {
			joined[first].count += t[value].count
		} else {
			spelling[key], joined[value] = value, &sighting{t[value].count, t[value].line}
		}
	}
	return joined
}

// looseKey is the same for spellings that differ in letter case, in a final full stop, or in how a number is written.
func looseKey(value string) string {
	if number, ok := plainNumber(value); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	if truth, ok := cells.Truth(value); ok {
		return strconv.FormatBool(truth == 1)
	}
	return strings.ToLower(norm.NFKC.String(strings.TrimSuffix(strings.Join(strings.Fields(value), " "), ".")))
}

func plainNumber(value string) (float64, bool) {
	const exactDigits = 15 // longer codes would collide as floats
	number, err := strconv.ParseFloat(strings.Replace(value, ",", ".", 1), 64)
	return number, err == nil && cells.IsNumber(value) && (len(value) <= exactDigits || strings.ContainsAny(value, ".,"))
}

// vocabulary gives the index of a category or label.
type vocabulary struct{ exact, loose map[string]int }

func newVocabulary(values []string) vocabulary {
	v := vocabulary{exact: make(map[string]int, len(values)), loose: make(map[string]int, len(values))}
	for i, value := range values {
		v.exact[value] = i
		addUnique(v.loose, looseKey(value), i)
	}
	return v
}

func (v vocabulary) index(value string) (int, bool) {
	if i, ok := v.exact[value]; ok {
		return i, true
	}
	i, ok := v.loose[looseKey(value)]
	return i, ok && i >= 0
}
