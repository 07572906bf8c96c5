package profile

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/onnxtrain/onnxtrain/internal/cell"
)

// Sighting says how often a value occurs, and on which line first.
type Sighting struct{ Count, Line int }

// Tally counts the different values of a column.
type Tally map[string]*Sighting

// Add counts one value.
func (t Tally) Add(value string, line int) {
	if t[value] == nil {
		t[strings.Clone(value)] = &Sighting{Line: line}
	}
	t[value].Count++
}

// Where returns the values for which keep holds.
func (t Tally) Where(keep func(value string) bool) Tally {
	kept := maps.Clone(t)
	maps.DeleteFunc(kept, func(value string, _ *Sighting) bool { return !keep(value) })
	return kept
}

// Sorted returns the values as scikit-learn orders them: by size if all are numbers, and else by code point.
func (t Tally) Sorted() []string {
	values, numbers := slices.Sorted(maps.Keys(t)), make(map[string]float64, len(t))
	for _, value := range values {
		number, ok := Number(value)
		if !ok || zeroPadded(value) {
			return values
		}
		numbers[value] = number
	}
	slices.SortStableFunc(values, func(a, b string) int { return cmp.Compare(numbers[a], numbers[b]) })
	return values
}

// ByCount returns the most frequent value first.
func (t Tally) ByCount() []string {
	return slices.SortedFunc(maps.Keys(t), func(a, b string) int { return cmp.Or(t[b].Count-t[a].Count, cmp.Compare(a, b)) })
}

// Merged joins the spellings of one value under the most frequent of them.
func (t Tally) Merged() Tally {
	joined, spelling := Tally{}, map[string]string{}
	for _, value := range t.ByCount() {
		key := Key(value)
		if len(value) == 1 || cell.IsNumber(value) {
			key = value // codes may differ in the case of their one letter, or in a zero
		}
		if first, ok := spelling[key]; ok {
			joined[first].Count += t[value].Count
		} else {
			spelling[key], joined[value] = value, new(*t[value])
		}
	}
	return joined
}

// Key is the same for spellings that differ in letter case, in a final full stop, or in how a number is written.
func Key(value string) string {
	if number, ok := Number(value); ok {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	if truth, ok := cell.Truth(value); ok {
		return strconv.FormatBool(truth == 1)
	}
	return strings.ToLower(norm.NFKC.String(strings.TrimSuffix(strings.Join(strings.Fields(value), " "), ".")))
}

// Number reads a label or category that is a plain number.
func Number(value string) (float64, bool) {
	const exactDigits = 15 // longer codes would collide as floats
	if !cell.IsNumber(value) {
		return 0, false
	}
	number, err := strconv.ParseFloat(strings.Replace(value, ",", ".", 1), 64)
	return number, err == nil && (len(value) <= exactDigits || strings.ContainsAny(value, ".,"))
}

func zeroPadded(value string) bool {
	return len(value) > 1 && value[0] == '0' && '0' <= value[1] && value[1] <= '9'
}

// Vocabulary gives the index of a category or label.
type Vocabulary struct {
	exact, loose map[string]int
	anyZeros     bool
}

// NewVocabulary indexes values. With anyZeros, 42 and 042 are spellings of one value.
func NewVocabulary(values []string, anyZeros bool) Vocabulary {
	v := Vocabulary{exact: make(map[string]int, len(values)), loose: make(map[string]int, len(values)), anyZeros: anyZeros}
	for i, value := range values {
		key := v.key(value)
		if _, taken := v.loose[key]; taken {
			v.exact[value], v.loose[key] = i, -1
		} else {
			v.exact[value], v.loose[key] = i, i
		}
	}
	return v
}

func (v Vocabulary) key(value string) string {
	if zeroPadded(value) && !v.anyZeros && cell.IsNumber(value) {
		return value
	}
	return Key(value)
}

// Has reports whether a value is known in exactly this spelling.
func (v Vocabulary) Has(value string) bool {
	_, ok := v.exact[value]
	return ok
}

// Index finds a value, or the only known one that it can be a spelling of.
func (v Vocabulary) Index(value string) (int, bool) {
	if i, ok := v.exact[value]; ok || len(v.exact) == 0 {
		return i, ok
	}
	i, ok := v.loose[v.key(value)]
	return i, ok && i >= 0
}
