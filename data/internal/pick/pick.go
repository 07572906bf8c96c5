// Package pick finds columns and tensors by what people call them.
package pick

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Names is an index of a list of names.
type Names struct {
	all []string
	// Each spelling maps to an index, or to -1 where several names share it.
	exact, lower, folded map[string]int
}

// New indexes names.
func New(all []string) Names {
	n := Names{all: all, exact: map[string]int{}, lower: map[string]int{}, folded: map[string]int{}}
	for i, name := range all {
		addUnique(n.exact, name, i)
		addUnique(n.lower, strings.ToLower(name), i)
		addUnique(n.folded, cell.Fold(name), i)
	}
	return n
}

func addUnique(index map[string]int, key string, value int) {
	if old, taken := index[key]; taken && old != value {
		value = -1
	}
	index[key] = value
}

// Exact returns the index of a name that is spelled exactly so, or -1.
func (n Names) Exact(name string) int {
	if i, ok := n.exact[name]; ok {
		return i
	}
	return -1
}

// Find returns the index of one name, whatever its letter case and punctuation, or -1.
func (n Names) Find(name string) int {
	if i, ok := n.exact[name]; ok {
		return i
	}
	if i, ok := n.lower[strings.ToLower(name)]; ok {
		return i
	}
	if i, ok := n.folded[cell.Fold(name)]; ok && cell.Fold(name) != "" {
		return i
	}
	return -1
}

// match takes a name, a position from 1, a range of positions, a glob, or the key of a JSON array.
func (n Names) match(pattern string) []int {
	if len(n.all) == 0 {
		return nil
	}
	if i, ok := n.exact[pattern]; ok {
		return []int{i}
	}
	if first, last, ok := n.positions(pattern); ok {
		return Range(first, last+1)
	}
	if strings.ContainsAny(pattern, "*?") {
		if found := n.matching(strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))); len(found) > 0 {
			return found
		}
	}
	if i := n.Find(pattern); i >= 0 {
		return []int{i}
	}
	switch pattern {
	case "first":
		return []int{0}
	case "last":
		return []int{len(n.all) - 1}
	}
	return n.matching(regexp.QuoteMeta(pattern) + `\[\d+\]`)
}

// Numbered finds a name's run of columns, such as x_0, x_1 and so on.
func (n Names) Numbered(name string) []int {
	return n.matching(regexp.QuoteMeta(name) + `([-_. \[]?\d+\]?)*`)
}

// indexWords matches what people add to a folded name to say that it holds indices.
var indexWords = regexp.MustCompile(`^input|(ids?|idx|index|indices|inputs?|s)$`)

// Akin finds the names that mean the same thing as name, as userId and user_ids do.
func (n Names) Akin(name string) []int {
	stem := func(name string) string { return indexWords.ReplaceAllString(cell.Fold(name), "") }
	want := stem(name)
	return slices.DeleteFunc(Range(0, len(n.all)), func(i int) bool { return want == "" || stem(n.all[i]) != want })
}

func (n Names) positions(pattern string) (first, last int, ok bool) {
	if back, err := strconv.Atoi(pattern); err == nil && back < 0 {
		return len(n.all) + back, len(n.all) + back, len(n.all)+back >= 0
	}
	from, to, isRange := strings.Cut(pattern, "-")
	if !isRange {
		to = from
	}
	first, errFirst := strconv.Atoi(from)
	last, errLast := strconv.Atoi(to)
	return first - 1, last - 1, errFirst == nil && errLast == nil && 1 <= first && first <= last && last <= len(n.all)
}

func (n Names) matching(expression string) []int {
	re, err := regexp.Compile("(?is)^" + expression + "$")
	if err != nil {
		return nil // the name is not valid UTF-8, and every column's is
	}
	return slices.DeleteFunc(Range(0, len(n.all)), func(i int) bool { return !re.MatchString(n.all[i]) })
}

// Pick resolves patterns, in order and without repeats. Its error is worded to follow a setting's name.
func (n Names) Pick(patterns []string) ([]int, error) {
	var picked []int
	for _, pattern := range patterns {
		found := n.match(pattern)
		if len(found) == 0 {
			return nil, fmt.Errorf("names %s, which is not among %s", fault.Quote(pattern), fault.List(n.all))
		}
		picked = append(picked, Without(found, picked)...)
	}
	return picked, nil
}

// Of returns the names at some indices.
func (n Names) Of(indices []int) []string {
	chosen := make([]string, len(indices))
	for i, index := range indices {
		chosen[i] = n.all[index]
	}
	return chosen
}

// Range returns the integers from start up to end.
func Range(start, end int) []int {
	indices := make([]int, end-start)
	for i := range indices {
		indices[i] = start + i
	}
	return indices
}

// Without returns the items that are not among the unwanted.
func Without[T comparable](items, unwanted []T) []T {
	drop := make(map[T]bool, len(unwanted))
	for _, item := range unwanted {
		drop[item] = true
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return drop[item] })
}

// Among returns the items that are among the wanted.
func Among[T comparable](items, wanted []T) []T { return Without(items, Without(items, wanted)) }

// The words by which people name inputs and targets, for [Respell].
var (
	InputWord  = regexp.MustCompile(`(^|[-_.])([xX]|inputs?|features|images)($|[-_.])`)
	TargetWord = regexp.MustCompile(`(^|[-_.])([yY]|targets?|labels)($|[-_.])`)
)

// Respell swaps the word that pattern finds in name for each of the others, as from x_train to y_train.
func Respell(name string, pattern *regexp.Regexp, words ...string) (spelled []string) {
	if at := pattern.FindStringSubmatchIndex(name); at != nil {
		for _, word := range words {
			spelled = append(spelled, name[:at[4]]+word+name[at[5]:])
		}
	}
	return spelled
}
