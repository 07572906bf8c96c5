package tokenizer

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// unknownPenalty is how far an unknown character scores below the rarest token.
const unknownPenalty = 10

// unigram finds the likeliest way to spell a word in its tokens.
type unigram struct {
	words
	scores       []float64
	unknownScore float64
	longest      int // bytes in a token
	byteFallback bool
}

type scoredToken struct {
	token string
	score json.Number
}

func (s *scoredToken) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[2]any{&s.token, &s.score})
}

func newUnigram(spec *modelSpec) (*unigram, error) {
	var tokens []scoredToken
	if err := decodeStage("vocabulary", spec.Vocab, &tokens); err != nil {
		return nil, err
	}
	m := &unigram{words: words{ids: make(map[string]int, len(tokens)), unknown: -1}, byteFallback: spec.ByteFallback}
	if spec.UnkID != nil {
		m.unknown = *spec.UnkID
	}
	if len(tokens) == 0 || m.unknown >= len(tokens) {
		return nil, errors.New("its vocabulary is empty, or ends before its unk_id")
	}
	for id, t := range tokens {
		m.ids[t.token] = id
		m.scores = append(m.scores, parseScore(t.score))
		m.longest = max(m.longest, len(t.token))
	}
	m.unknownScore = slices.Min(m.scores) - unknownPenalty
	return m, nil
}

// parseScore divides the digits by a power of ten, as Python's JSON reader does. That can be off in the
// last bit, and the last bit decides between spellings that tie, such as those of a row of dots.
func parseScore(number json.Number) float64 {
	exact, _ := number.Float64()
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(number.String(), "-"), ".")
	digits, err := strconv.ParseUint(whole+fraction, 10, 64)
	if err != nil {
		return exact
	}
	return math.Copysign(float64(digits)/math.Pow10(len(fraction)), exact)
}

// step is the last token on the best path to some byte of a word.
type step struct {
	id, length int // length is 0 until a path is found
	score      float64
}

func (m *unigram) appendIDs(ids []int, word string) (_ []int, err error) {
	best := m.bestPaths(word)
	var path []span // from the end, with neighbouring unknowns fused
	for end := len(word); end > 0; end -= best[end].length {
		if n := len(path); n > 0 && best[end].id == m.unknown && best[path[n-1].end].id == m.unknown {
			path[n-1].start = end - best[end].length
		} else {
			path = append(path, span{end - best[end].length, end})
		}
	}
	for _, s := range slices.Backward(path) {
		text := word[s.start:s.end]
		if _, known := m.ids[text]; !known && m.byteFallback {
			if ids, known = m.appendBytes(ids, text); known {
				continue
			}
		}
		if ids, err = m.words.appendIDs(ids, text); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

func (m *unigram) bestPaths(word string) []step {
	best := make([]step, len(word)+1)
	offer := func(start, length, id int, score float64) {
		if to := &best[start+length]; to.length == 0 || best[start].score+score > to.score {
			*to = step{id, length, best[start].score + score}
		}
	}
	for start, r := range word {
		for length := utf8.RuneLen(r); length <= min(m.longest, len(word)-start); length++ {
			if start+length < len(word) && !utf8.RuneStart(word[start+length]) {
				continue
			}
			if id, ok := m.ids[word[start:start+length]]; ok {
				offer(start, length, id, m.scores[id])
			}
		}
		if _, known := m.ids[string(r)]; !known {
			offer(start, utf8.RuneLen(r), m.unknown, m.unknownScore)
		}
	}
	return best
}
