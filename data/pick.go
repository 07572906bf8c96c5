package data

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// names finds columns or tensors by what people call them.
type names struct {
	all []string
	// Each spelling maps to an index, or to -1 where several names share it.
	exact, lower, folded map[string]int
}

func newNames(all []string) names {
	n := names{all: all, exact: map[string]int{}, lower: map[string]int{}, folded: map[string]int{}}
	for i, name := range all {
		addUnique(n.exact, name, i)
		addUnique(n.lower, strings.ToLower(name), i)
		addUnique(n.folded, cells.Fold(name), i)
	}
	return n
}

func addUnique(index map[string]int, key string, value int) {
	if old, taken := index[key]; taken && old != value {
		value = -1
	}
	index[key] = value
}

func (n names) has(name string) bool {
	_, ok := n.exact[name]
	return ok
}

// find returns the index of one name, or -1.
func (n names) find(name string) int {
	if i, ok := n.exact[name]; ok {
		return i
	}
	if i, ok := n.lower[strings.ToLower(name)]; ok {
		return i
	}
	if i, ok := n.folded[cells.Fold(name)]; ok && cells.Fold(name) != "" {
		return i
	}
	return -1
}

// match takes a name, a position from 1, a range of positions, a glob, or the key of a JSON array.
func (n names) match(pattern string) []int {
	if i, ok := n.exact[pattern]; ok {
		return []int{i}
	}
	if first, last, ok := n.positions(pattern); ok {
		return sequence(first, last+1)
	}
	if strings.ContainsAny(pattern, "*?") {
		if found := n.matching(strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern))); len(found) > 0 {
			return found
		}
	}
	if i := n.find(pattern); i >= 0 {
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

// numbered finds a name's run of columns, such as x_0, x_1 and so on.
func (n names) numbered(name string) []int {
	return n.matching(regexp.QuoteMeta(name) + `([-_. \[]?\d+\]?)*`)
}

// indexWords matches what people add to a folded name to say that it holds indices.
var indexWords = regexp.MustCompile(`^input|(ids?|idx|index|indices|inputs?|s)$`)

// akin finds the names that mean the same thing as name, as userId and user_ids do.
func (n names) akin(name string) []int {
	stem := func(name string) string { return indexWords.ReplaceAllString(cells.Fold(name), "") }
	want := stem(name)
	return slices.DeleteFunc(sequence(0, len(n.all)), func(i int) bool { return want == "" || stem(n.all[i]) != want })
}

func (n names) positions(pattern string) (first, last int, ok bool) {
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

func (n names) matching(expression string) []int {
	re, err := regexp.Compile("(?is)^" + expression + "$")
	if err != nil {
		return nil // the name is not valid UTF-8, and every column's is
	}
	return slices.DeleteFunc(sequence(0, len(n.all)), func(i int) bool { return !re.MatchString(n.all[i]) })
}

// pick resolves the patterns of a config key, in order and without repeats.
func (n names) pick(key string, patterns []string) ([]int, error) {
	var picked []int
	for _, pattern := range patterns {
		found := n.match(pattern)
		if len(found) == 0 {
			return nil, fmt.Errorf("%s names %s, which is not among %s", key, fault.Quote(pattern), fault.List(n.all))
		}
		picked = append(picked, without(found, picked)...)
	}
	return picked, nil
}

func (n names) of(indices []int) []string {
	chosen := make([]string, len(indices))
	for i, index := range indices {
		chosen[i] = n.all[index]
	}
	return chosen
}

func sequence(start, end int) []int {
	indices := make([]int, end-start)
	for i := range indices {
		indices[i] = start + i
	}
	return indices
}

func without[T comparable](items, unwanted []T) []T {
	drop := setOf(unwanted)
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return drop[item] })
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}
