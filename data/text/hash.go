package text

import (
	"errors"
	"regexp"
	"strings"

	"github.com/twmb/murmur3"

	"github.com/onnxtrain/onnxtrain/data/internal/tokens"
)

// hasher gives each word the id that its hash falls on. Signed, it is scikit-learn's HashingVectorizer.
type hasher struct {
	buckets int
	signed  bool
}

var hashedWord = regexp.MustCompile(`[\pL\pN_]{2,}`)

func (h hasher) Limit() int { return 0 }
func (h hasher) PadID() int { return 0 }

func (h hasher) Text(limit int, texts []string) (tokens.Sequence, error) {
	return h.Words(limit, hashedWord.FindAllString(strings.ToLower(strings.Join(texts, " ")), -1))
}

func (h hasher) Words(limit int, words []string) (s tokens.Sequence, _ error) {
	if !h.signed && len(words) > limit {
		words, s.Cut = words[:limit], len(words)-limit
	}
	for _, word := range words {
		hash := int64(int32(murmur3.StringSum32(strings.ToLower(word))))
		token := tokens.Token{ID: 1 + int(max(hash, -hash)%int64(h.buckets-1)), Marked: true}
		if h.signed {
			if token.ID = int(max(hash, -hash) % int64(h.buckets)); hash < 0 {
				token.Type = 1
			}
		}
		s.Tokens = append(s.Tokens, token)
	}
	return s, nil
}

func (h hasher) Script(int, []string) (tokens.Sequence, error) {
	return tokens.Sequence{}, errors.New("a language model needs a tokenizer, since hashed words cannot be told apart")
}
