package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// splitter is a pre-tokenizer. It appends the parts of a piece to out.
type splitter func(out []piece, p piece) ([]piece, error)

// The ways in which a split treats what its pattern matches.
const (
	removed            = "Removed"
	isolated           = "Isolated"
	contiguous         = "Contiguous"
	mergedWithPrevious = "MergedWithPrevious"
	mergedWithNext     = "MergedWithNext"
)

type splitterSpec struct {
	Type             string
	Pretokenizers    []json.RawMessage
	Pattern          patternSpec
	Behavior         string
	Invert           bool
	Delimiter        string
	IndividualDigits bool `json:"individual_digits"`
	AddPrefixSpace   bool `json:"add_prefix_space"`
	UseRegex         bool `json:"use_regex"`
	Replacement      string
	PrependScheme    string `json:"prepend_scheme"`
	Split            bool
}

func (t *Tokenizer) parseSplitter(raw json.RawMessage) (splitter, error) {
	if isNull(raw) {
		return inTurn(), nil
	}
	spec := splitterSpec{Behavior: isolated, AddPrefixSpace: true, UseRegex: true, Split: true}
	if err := decodeStage("pre-tokenizer", raw, &spec); err != nil {
		return nil, err
	}
	if !slices.Contains([]string{removed, isolated, contiguous, mergedWithPrevious, mergedWithNext}, spec.Behavior) {
		return nil, unknown("pre-tokenizer's behavior", spec.Behavior)
	}
	atSpaces := splitOn(eachRune(unicode.IsSpace), removed, false)
	switch spec.Type {
	case "Sequence":
		stages, err := parseEach(spec.Pretokenizers, t.parseSplitter)
		return inTurn(stages...), err
	case "WhitespaceSplit":
		return atSpaces, nil
	case "Whitespace":
		return inTurn(atSpaces, splitOn(eachRune(wordRunes.has), contiguous, false)), nil
	case "BertPreTokenizer":
		return inTurn(atSpaces, splitOn(eachRune(punctuation.has), isolated, false)), nil
	case "Punctuation":
		return splitOn(eachRune(punctuation.has), spec.Behavior, false), nil
	case "Digits":
		if !spec.IndividualDigits {
			spec.Behavior = contiguous
		}
		return splitOn(eachRune(numeric.has), spec.Behavior, false), nil
	case "CharDelimiterSplit":
		return splitOn(literal(spec.Delimiter), removed, false), nil
	case "Split":
		find, err := spec.Pattern.compile()
		return splitOn(find, spec.Behavior, spec.Invert), err
	case "Metaspace":
		return spec.metaspace()
	case "ByteLevel":
		t.spaceWords = !spec.AddPrefixSpace
		return spec.byteLevel()
	}
	return nil, unknown("pre-tokenizer", spec.Type)
}

func inTurn(stages ...splitter) splitter {
	return func(out []piece, p piece) ([]piece, error) {
		parts, err := refine([]piece{p}, stages...)
		return append(out, parts...), err
	}
}

// appendPart appends a range of p's bytes, unless it is empty.
func (p piece) appendPart(out []piece, start, end int) []piece {
	if start >= end {
		return out
	}
	return append(out, piece{text: p.text[start:end], first: p.first && start == 0})
}

// segment is a match of a pattern, or the text between two.
type segment struct {
	span
	matched bool
}

func segments(matches []span, length int, invert bool) []segment {
	all := make([]segment, 0, 2*len(matches)+1)
	done := 0
	for _, m := range matches {
		if done < m.start {
			all = append(all, segment{span{done, m.start}, invert})
		}
		all, done = append(all, segment{m, !invert}), m.end
	}
	if done < length {
		all = append(all, segment{span{done, length}, invert})
	}
	return all
}

func splitOn(find pattern, behavior string, invert bool) splitter {
	joined := func(a, b segment) bool {
		return behavior == contiguous && a.matched == b.matched ||
			behavior == mergedWithPrevious && !a.matched && b.matched ||
			behavior == mergedWithNext && a.matched && !b.matched
	}
	return func(out []piece, p piece) ([]piece, error) {
		matches, err := find(p.text)
		all, start := segments(matches, len(p.text), invert), 0
		for i, s := range all {
			if i+1 < len(all) && joined(s, all[i+1]) {
				continue
			}
			if behavior != removed || !s.matched {
				out = p.appendPart(out, start, s.end)
			}
			start = s.end
		}
		return out, err
	}
}

func rewrite(change func(p piece) string) splitter {
	return func(out []piece, p piece) ([]piece, error) {
		p.text = change(p)
		return append(out, p), nil
	}
}

func withPrefix(text, prefix string) string {
	if strings.HasPrefix(text, prefix) {
		return text
	}
	return prefix + text
}

// metaspace shows spaces as a visible character, as SentencePiece does.
func (spec *splitterSpec) metaspace() (splitter, error) {
	scheme := cmp.Or(spec.PrependScheme, "always")
	switch {
	case !slices.Contains([]string{"always", "first", "never"}, scheme):
		return nil, unknown("prepend_scheme", scheme)
	case spec.Replacement == "":
		return nil, errors.New("its Metaspace has no replacement")
	}
	mark := rewrite(func(p piece) string {
		text := strings.ReplaceAll(p.text, " ", spec.Replacement)
		if spec.AddPrefixSpace && (scheme == "always" || scheme == "first" && p.first) {
			return withPrefix(text, spec.Replacement)
		}
		return text
	})
	if !spec.Split {
		return mark, nil
	}
	return inTurn(mark, splitOn(literal(spec.Replacement), mergedWithNext, false)), nil
}

var gpt2Words = sync.OnceValues(func() (pattern, error) {
	return compileRegex(`'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+`)
})

// byteLevel is GPT-2's split, which spells each word in bytes.
func (spec *splitterSpec) byteLevel() (splitter, error) {
	var stages []splitter
	if spec.AddPrefixSpace {
		stages = append(stages, rewrite(func(p piece) string { return withPrefix(p.text, " ") }))
	}
	if spec.UseRegex {
		words, err := gpt2Words()
		if err != nil {
			return nil, err
		}
		stages = append(stages, splitOn(words, isolated, false))
	}
	return inTurn(append(stages, rewrite(func(p piece) string { return visibleBytes(p.text) }))...), nil
}

// byteRunes gives each byte a printable character: its own in Latin-1, or else the next one from U+0100.
var byteRunes = func() (runes [256]rune) {
	spare := rune(256)
	for b := range rune(256) {
		if runes[b] = b; b <= ' ' || b >= 0x7f && b <= 0xa0 || b == 0xad {
			runes[b] = spare
			spare++
		}
	}
	return runes
}()

func visibleBytes(text string) string {
	var b strings.Builder
	b.Grow(2 * len(text))
	for _, c := range []byte(text) {
		b.WriteRune(byteRunes[c])
	}
	return b.String()
}
