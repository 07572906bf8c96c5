// Package tokenizer turns text into the ids that a published model expects. It reads the tokenizer.json
// of Hugging Face's tokenizers library, and gives that library's ids.
//
//	t, err := tokenizer.Open("tokenizer.json")
//	encoding, err := t.Encode("The parcel came late.")
//
// Text passes through the stages that the file names: added tokens are cut out, the rest is normalized
// and split into words, a model (WordPiece, BPE, Unigram or WordLevel) turns each word into ids, and a
// post-processor frames them with special tokens. A stage that this package lacks is refused by name.
package tokenizer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/ardanlabs/jinja"
)

// Tokenizer is safe for concurrent use.
type Tokenizer struct {
	settings   Settings
	added      addedTokens
	normalize  normalizer
	split      splitter
	model      model
	frames     frames
	truncation truncation
	padID      int
	spaceWords bool // a word's first token includes the space before it
	chat       func() (*jinja.Template, error)
}

// Encoding is a text as a model takes it. It is never padded.
type Encoding struct {
	IDs     []int
	TypeIDs []int
	// Words gives, for each id, the index of its word within its text. It is -1 for the framing tokens.
	Words []int
	// Cut is how many tokens were left out to keep to the limit.
	Cut int
}

type file struct {
	AddedTokens   []addedToken    `json:"added_tokens"`
	Normalizer    json.RawMessage `json:"normalizer"`
	PreTokenizer  json.RawMessage `json:"pre_tokenizer"`
	Model         json.RawMessage `json:"model"`
	PostProcessor json.RawMessage `json:"post_processor"`
	Truncation    truncation      `json:"truncation"`
	Padding       *struct {
		PadID int `json:"pad_id"`
	} `json:"padding"`
}

// Parse reads the content of a tokenizer.json. The zero Settings serve for everything but chats.
func Parse(data []byte, settings Settings) (*Tokenizer, error) {
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return nil, fmt.Errorf("it is not a tokenizer.json: %w", err)
	}
	if isNull(f.Model) {
		return nil, errors.New(`it is not a tokenizer.json: it has no "model"`)
	}
	t := &Tokenizer{settings: settings, truncation: f.Truncation, chat: compileChat(settings.ChatTemplate)}
	var errs [5]error
	t.normalize, errs[0] = parseNormalizer(f.Normalizer)
	t.split, errs[1] = t.parseSplitter(f.PreTokenizer)
	t.model, errs[2] = parseModel(f.Model)
	t.frames, errs[3] = parseFrames(f.PostProcessor)
	errs[4] = t.truncation.check()
	err := errors.Join(errs[:]...)
	if err == nil {
		t.added, err = newAddedTokens(f.AddedTokens, t.model.vocabulary(), t.normalize)
	}
	if err != nil {
		return nil, err
	}
	t.truncation.MaxLength = cmp.Or(t.truncation.MaxLength, settings.MaxTokens)
	t.padID = t.firstID(settings.Tokens["pad_token"], "[PAD]", "<pad>", settings.Tokens["eos_token"])
	if f.Padding != nil {
		t.padID = f.Padding.PadID
	}
	return t, nil
}

// ID returns the id of a whole token, such as "[SEP]".
func (t *Tokenizer) ID(token string) (int, bool) {
	if id, ok := t.added.ids[token]; ok {
		return id, true
	}
	id, ok := t.model.vocabulary()[token]
	return id, ok
}

func (t *Tokenizer) firstID(tokens ...string) int {
	for _, token := range tokens {
		if id, ok := t.ID(token); ok {
			return id
		}
	}
	return 0
}

// PadID is the id that fills the shorter rows of a batch.
func (t *Tokenizer) PadID() int { return t.padID }

// Size is one more than the largest id.
func (t *Tokenizer) Size() int {
	size := 0
	for _, ids := range []map[string]int{t.model.vocabulary(), t.added.ids} {
		for _, id := range ids {
			size = max(size, id+1)
		}
	}
	return size
}

// Limit is the most ids that an encoding may have, or 0 if there is no limit. It is the truncation of
// tokenizer.json, or else [Settings.MaxTokens].
func (t *Tokenizer) Limit() int { return t.truncation.MaxLength }

// WithLimit returns a tokenizer with another [Tokenizer.Limit].
func (t *Tokenizer) WithLimit(limit int) *Tokenizer {
	other := *t
	other.truncation.MaxLength = limit
	return &other
}

// Encode encodes one text.
func (t *Tokenizer) Encode(text string) (Encoding, error) {
	tokens, err := t.tokenize(text)
	if err != nil {
		return Encoding{}, err
	}
	return t.finish(t.frames.single, tokens)
}

// EncodePair encodes two texts as one input, such as a question and a passage.
func (t *Tokenizer) EncodePair(first, second string) (Encoding, error) {
	a, errA := t.tokenize(first)
	b, errB := t.tokenize(second)
	if err := cmp.Or(errA, errB); err != nil {
		return Encoding{}, err
	}
	return t.finish(t.frames.pair, a, b)
}

// EncodeWords encodes a text that is split into words already, so that [Encoding.Words] indexes words.
// A byte-level tokenizer sees a space before each word, as with Python's add_prefix_space.
func (t *Tokenizer) EncodeWords(words []string) (Encoding, error) {
	var all []token
	for i, word := range words {
		if t.spaceWords && word != "" {
			word = withPrefix(word, " ")
		}
		tokens, err := t.tokenize(word)
		if err != nil {
			return Encoding{}, err
		}
		for _, tok := range tokens {
			all = append(all, token{id: tok.id, word: i})
		}
	}
	return t.finish(t.frames.single, all)
}

type token struct{ id, word int }

// piece is a part of the text on its way to the model.
type piece struct {
	text  string
	first bool        // the piece starts the text
	added *addedToken // set if the piece is that token, which no later stage touches
}

func (t *Tokenizer) tokenize(text string) ([]token, error) {
	if !utf8.ValidString(text) {
		return nil, errors.New("the text is not valid UTF-8")
	}
	pieces, err := refine([]piece{{text: text, first: true}}, t.added.raw.split, t.normalized, t.added.normalized.split, t.split)
	if err != nil {
		return nil, err
	}
	tokens := make([]token, 0, 2*len(pieces))
	var ids []int
	for word, p := range pieces {
		if p.added != nil {
			ids = append(ids[:0], p.added.id)
		} else if ids, err = t.model.appendIDs(ids[:0], p.text); err != nil {
			return nil, err
		}
		for _, id := range ids {
			tokens = append(tokens, token{id, word})
		}
	}
	return tokens, nil
}

func (t *Tokenizer) normalized(out []piece, p piece) (_ []piece, err error) {
	p.text, err = t.normalize(p.text)
	return p.appendPart(out, 0, len(p.text)), err
}

// refine passes the pieces through each stage in turn.
func refine(pieces []piece, stages ...splitter) (_ []piece, err error) {
	for _, stage := range stages {
		next := make([]piece, 0, len(pieces))
		for _, p := range pieces {
			if p.added != nil {
				next = append(next, p)
			} else if next, err = stage(next, p); err != nil {
				return nil, err
			}
		}
		pieces = next
	}
	return pieces, nil
}

func isNull(raw json.RawMessage) bool { return len(raw) == 0 || string(raw) == "null" }

func unknown(stage, name string) error {
	return fmt.Errorf("its %s %q is not supported", stage, name)
}

// parseEach parses the members of a Sequence.
func parseEach[T any](members []json.RawMessage, parse func(json.RawMessage) (T, error)) ([]T, error) {
	stages := make([]T, len(members))
	for i, member := range members {
		var err error
		if stages[i], err = parse(member); err != nil {
			return nil, err
		}
	}
	return stages, nil
}

// decodeStage reads a stage's settings into spec, which holds the defaults. An absent stage leaves them all.
func decodeStage(stage string, raw json.RawMessage, spec any) error {
	if isNull(raw) {
		return nil
	}
	if err := json.Unmarshal(raw, spec); err != nil {
		return fmt.Errorf("its %s is damaged: %w", stage, err)
	}
	return nil
}
