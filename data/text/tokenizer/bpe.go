package tokenizer

import (
	"cmp"
	"container/heap"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// bpe starts from a word's characters, and joins neighbours in the order that they were learned.
type bpe struct {
	words
	merges         map[[2]int]merge
	prefix, suffix string // mark the characters after a word's first, and its last
	dropUnknown    bool
	fuseUnknown    bool
	byteFallback   bool
	wholeWords     bool
}

type merge struct{ rank, id int }

// mergeSpec is written as "a b", or in newer files as ["a", "b"].
type mergeSpec [2]string

func (m *mergeSpec) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[2]string)(m))
	}
	var text string
	err := json.Unmarshal(data, &text)
	m[0], m[1], _ = strings.Cut(text, " ")
	return err
}

func newBPE(spec *modelSpec) (*bpe, error) {
	if spec.Dropout != 0 {
		return nil, errors.New("its BPE dropout is not supported, as a text would get other ids each time")
	}
	w, err := spec.words()
	if err != nil {
		return nil, err
	}
	m := &bpe{
		words: w, merges: make(map[[2]int]merge, len(spec.Merges)), prefix: spec.Prefix, suffix: spec.Suffix,
		dropUnknown: spec.UnkToken == nil, fuseUnknown: spec.FuseUnk, byteFallback: spec.ByteFallback, wholeWords: spec.IgnoreMerges,
	}
	for rank, pair := range spec.Merges {
		if pair[0] == "#version:" {
			continue
		}
		left, hasLeft := w.ids[pair[0]]
		right, hasRight := w.ids[pair[1]]
		joined, hasJoined := w.ids[pair[0]+strings.TrimPrefix(pair[1], m.prefix)]
		if !hasLeft || !hasRight || !hasJoined {
			return nil, fmt.Errorf("its merge %q needs a token that its vocabulary lacks", pair)
		}
		m.merges[[2]int{left, right}] = merge{rank, joined}
	}
	return m, nil
}

func (m *bpe) appendIDs(ids []int, word string) ([]int, error) {
	if id, ok := m.ids[word]; ok && m.wholeWords {
		return append(ids, id), nil
	}
	symbols, err := m.spell(word)
	return m.appendMerged(ids, symbols), err
}

// spell returns the id of each character.
func (m *bpe) spell(word string) (ids []int, err error) {
	ids = make([]int, 0, len(word))
	var unknown []int // waits for the next known character, in Python even past those spelled in bytes
	for i, r := range word {
		symbol := string(r)
		last := i+len(symbol) == len(word)
		if i > 0 {
			symbol = m.prefix + symbol
		}
		if last {
			symbol += m.suffix
		}
		id, ok := m.ids[symbol]
		if ok {
			ids, unknown = append(append(ids, unknown...), id), nil
		} else if m.byteFallback {
			ids, ok = m.appendBytes(ids, symbol)
		}
		if ok || m.dropUnknown {
			continue
		}
		if !m.fuseUnknown {
			ids = append(ids, unknown...)
		}
		if unknown, err = m.appendUnknown(nil, string(r)); err != nil {
			return nil, err
		}
	}
	return append(ids, unknown...), nil
}

// appendMerged keeps the symbols in a linked list and the possible merges in a heap, since some
// tokenizers pass a whole document as one word.
func (m *bpe) appendMerged(ids, symbols []int) []int {
	const gone = -1
	n := len(symbols)
	links := make([]struct{ previous, next int }, n)
	queue := make(candidates, 0, n)
	mergeAt := func(i int) (merge, bool) {
		if i < 0 || links[i].next == n {
			return merge{}, false
		}
		found, ok := m.merges[[2]int{symbols[i], symbols[links[i].next]}]
		return found, ok
	}
	consider := func(i int) {
		if found, ok := mergeAt(i); ok {
			queue = append(queue, candidate{found, i})
			heap.Fix(&queue, len(queue)-1)
		}
	}
	for i := range symbols {
		links[i].previous, links[i].next = i-1, i+1
		consider(i)
	}
	for len(queue) > 0 {
		best := queue[0]
		heap.Pop(&queue)
		if now, ok := mergeAt(best.at); !ok || now.id != best.id {
			continue // an earlier merge took one of the two
		}
		right := links[best.at].next
		symbols[best.at], symbols[right] = best.id, gone
		if links[best.at].next = links[right].next; links[right].next < n {
			links[links[right].next].previous = best.at
		}
		consider(links[best.at].previous)
		consider(best.at)
	}
	for i := 0; i < n; i = links[i].next {
		ids = append(ids, symbols[i])
	}
	return ids
}

type candidate struct {
	merge
	at int
}

// candidates is a heap, with the earliest rank and then the leftmost place on top.
type candidates []candidate

func (c candidates) Len() int           { return len(c) }
func (c candidates) Less(i, j int) bool { return cmp.Or(c[i].rank-c[j].rank, c[i].at-c[j].at) < 0 }
func (c candidates) Swap(i, j int)      { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(x any)        { *c = append(*c, x.(candidate)) }

// Pop returns nothing, which saves an allocation: the caller has read the top.
func (c *candidates) Pop() any {
	*c = (*c)[:len(*c)-1]
	return nil
}
