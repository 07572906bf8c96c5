package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// model turns one word into ids.
type model interface {
	appendIDs(ids []int, word string) ([]int, error)
	vocabulary() map[string]int
}

type modelSpec struct {
	Type         string
	Vocab        json.RawMessage
	Merges       []mergeSpec
	UnkToken     *string `json:"unk_token"`
	UnkID        *int    `json:"unk_id"`
	Prefix       string  `json:"continuing_subword_prefix"`
	Suffix       string  `json:"end_of_word_suffix"`
	MaxWordRunes *int    `json:"max_input_chars_per_word"`
	FuseUnk      bool    `json:"fuse_unk"`
	ByteFallback bool    `json:"byte_fallback"`
	IgnoreMerges bool    `json:"ignore_merges"`
	Dropout      float64
}

func parseModel(raw json.RawMessage) (model, error) {
	var spec modelSpec
	if err := decodeStage("model", raw, &spec); err != nil {
		return nil, err
	}
	switch kind := spec.kind(); kind {
	case "Unigram":
		return newUnigram(&spec)
	case "BPE":
		return newBPE(&spec)
	case "WordPiece":
		w, err := spec.words()
		if spec.MaxWordRunes == nil {
			return nil, errors.New("its WordPiece model has no max_input_chars_per_word")
		}
		return &wordPiece{words: w, prefix: spec.Prefix, maxRunes: *spec.MaxWordRunes}, err
	case "WordLevel":
		return spec.words()
	default:
		return nil, unknown("model", kind)
	}
}

// kind is the model's type. Older files, such as GPT-2's and BERT's, leave it to be told from the fields.
func (spec *modelSpec) kind() string {
	switch {
	case spec.Type != "":
		return spec.Type
	case spec.Merges != nil:
		return "BPE"
	case spec.MaxWordRunes != nil:
		return "WordPiece"
	case len(spec.Vocab) > 0 && spec.Vocab[0] == '[':
		return "Unigram"
	}
	return "WordLevel"
}

// words is a vocabulary, and by itself the WordLevel model.
type words struct {
	ids     map[string]int
	unknown int // -1 if there is no token for unknown text
}

func (spec *modelSpec) words() (words, error) {
	w := words{unknown: -1}
	if err := decodeStage("vocabulary", spec.Vocab, &w.ids); err != nil {
		return w, err
	}
	if len(w.ids) == 0 {
		return w, errors.New("its vocabulary is empty")
	}
	for token, id := range w.ids {
		if id < 0 {
			return w, fmt.Errorf("its vocabulary gives %q the id %d", token, id)
		}
		if spec.UnkToken != nil && token == *spec.UnkToken {
			w.unknown = id
		}
	}
	return w, nil
}

func (w words) vocabulary() map[string]int { return w.ids }

func (w words) appendIDs(ids []int, word string) ([]int, error) {
	if id, ok := w.ids[word]; ok {
		return append(ids, id), nil
	}
	return w.appendUnknown(ids, word)
}

func (w words) appendUnknown(ids []int, text string) ([]int, error) {
	if w.unknown < 0 {
		return nil, fmt.Errorf("the tokenizer has no token for %.20q, and none for unknown text", text)
	}
	return append(ids, w.unknown), nil
}

// appendBytes spells text in tokens such as <0x41>, if the vocabulary has all that it needs.
func (w words) appendBytes(ids []int, text string) ([]int, bool) {
	spelled := ids
	for _, b := range []byte(text) {
		id, ok := w.ids[fmt.Sprintf("<0x%02X>", b)]
		if !ok {
			return ids, false
		}
		spelled = append(spelled, id)
	}
	return spelled, true
}

// wordPiece takes the longest known start of a word, again and again.
type wordPiece struct {
	words
	prefix   string // marks a token that continues a word
	maxRunes int
}

func (m *wordPiece) appendIDs(ids []int, word string) ([]int, error) {
	if utf8.RuneCountInString(word) > m.maxRunes {
		return m.appendUnknown(ids, word)
	}
	spelled := ids
	for rest, prefix := word, ""; rest != ""; prefix = m.prefix {
		marked := prefix + rest
		end := len(marked)
		for ; end > len(prefix); end-- {
			if id, ok := m.ids[marked[:end]]; ok {
				spelled = append(spelled, id)
				break
			}
		}
		if end == len(prefix) {
			return m.appendUnknown(ids, word)
		}
		rest = marked[end:]
	}
	return spelled, nil
}
