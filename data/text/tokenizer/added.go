package tokenizer

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// addedToken is text that is one token wherever it stands, such as "[SEP]".
type addedToken struct {
	Content    string
	SingleWord bool `json:"single_word"`
	LStrip     bool
	RStrip     bool
	Normalized bool
	id         int
}

type addedTokens struct {
	ids             map[string]int
	raw, normalized finder // the tokens sought before and after normalizing
}

func newAddedTokens(tokens []addedToken, vocabulary map[string]int, normalize normalizer) (addedTokens, error) {
	a := addedTokens{ids: map[string]int{}}
	// Python numbers new tokens in order, whatever ids the file claims for them.
	next := len(vocabulary)
	for _, token := range tokens {
		if _, seen := a.ids[token.Content]; seen || token.Content == "" {
			continue
		}
		var known bool
		if token.id, known = vocabulary[token.Content]; !known {
			token.id = next
			next++
		}
		a.ids[token.Content] = token.id
		if !token.Normalized {
			a.raw.add(token.Content, &token)
			continue
		}
		content, err := normalize(token.Content)
		if err != nil {
			return a, err
		}
		a.normalized.add(content, &token)
	}
	return a, nil
}

// finder finds the leftmost and then longest of some tokens.
type finder struct {
	tokens  map[string]*addedToken
	lengths map[byte][]int // of the tokens that start with a byte, ascending
}

func (f *finder) add(content string, token *addedToken) {
	if f.tokens == nil {
		f.tokens, f.lengths = map[string]*addedToken{}, map[byte][]int{}
	}
	if content == "" || f.tokens[content] != nil {
		return
	}
	f.tokens[content] = token
	lengths := f.lengths[content[0]]
	if i, found := slices.BinarySearch(lengths, len(content)); !found {
		f.lengths[content[0]] = slices.Insert(lengths, i, len(content))
	}
}

// atStart returns the token that a text starts with, and its length. The text must not be empty.
func (f *finder) atStart(text string) (*addedToken, int) {
	for _, n := range slices.Backward(f.lengths[text[0]]) {
		if n <= len(text) && f.tokens[text[:n]] != nil {
			return f.tokens[text[:n]], n
		}
	}
	return nil, 0
}

func (f *finder) split(out []piece, p piece) ([]piece, error) {
	text, done := p.text, 0
	for at := 0; at < len(text) && f.tokens != nil; {
		token, n := f.atStart(text[at:])
		start, end := at, at+n
		at += max(n, 1)
		if token == nil || token.SingleWord && touchesWord(text[:start], text[end:]) {
			continue
		}
		if token.LStrip {
			start = len(strings.TrimRightFunc(text[:start], unicode.IsSpace))
		}
		if token.RStrip {
			end = len(text) - len(strings.TrimLeftFunc(text[end:], unicode.IsSpace))
		}
		out = append(p.appendPart(out, done, start), piece{added: token})
		done = end
	}
	return p.appendPart(out, done, len(text)), nil
}

func touchesWord(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	first, _ := utf8.DecodeRuneInString(after)
	return wordRunes.has(last) || wordRunes.has(first)
}
