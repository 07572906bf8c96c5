package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// frame is the order of special tokens and texts in an encoding.
type frame []slot

type slot struct {
	text   int // 0 or 1, or -1 for a special token
	id     int
	typeID int
}

// frames is a post-processor.
type frames struct{ single, pair frame }

var unframed = frames{frame{{}}, frame{{}, {text: 1, typeID: 1}}}

type framesSpec struct {
	Type          string
	Processors    []json.RawMessage
	CLS, SEP      namedID
	Single, Pair  []struct{ SpecialToken, Sequence *slotSpec }
	SpecialTokens map[string]struct{ IDs []int } `json:"special_tokens"`
}

type slotSpec struct {
	ID     string
	TypeID int `json:"type_id"`
}

// namedID is written as ["[SEP]", 102].
type namedID int

func (n *namedID) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(data, &[2]any{new(string), (*int)(n)})
}

func parseFrames(raw json.RawMessage) (frames, error) {
	var spec framesSpec
	if err := decodeStage("post-processor", raw, &spec); err != nil || isNull(raw) {
		return unframed, err
	}
	cls, sep := slot{text: -1, id: int(spec.CLS)}, slot{text: -1, id: int(spec.SEP)}
	switch spec.Type {
	case "ByteLevel": // ByteLevel only moves offsets
		return unframed, nil
	case "BertProcessing":
		return frames{frame{cls, {}, sep}, frame{cls, {}, sep, {text: 1, typeID: 1}, {text: -1, id: sep.id, typeID: 1}}}, nil
	case "RobertaProcessing":
		return frames{frame{cls, {}, sep}, frame{cls, {}, sep, sep, {text: 1}, sep}}, nil
	case "TemplateProcessing":
		single, errSingle := spec.template(spec.Single, "A")
		pair, errPair := spec.template(spec.Pair, "A", "B")
		return frames{single, pair}, errors.Join(errSingle, errPair)
	case "Sequence":
		all, err := parseEach(spec.Processors, parseFrames)
		all = slices.DeleteFunc(all, func(f frames) bool { return slices.Equal(f.pair, unframed.pair) && len(f.single) == 1 })
		if len(all) > 1 {
			err = errors.New("its post-processor frames a text twice, which is not supported")
		}
		return append(all, unframed)[0], err
	}
	return frames{}, unknown("post-processor", spec.Type)
}

func (spec *framesSpec) template(items []struct{ SpecialToken, Sequence *slotSpec }, texts ...string) (frame, error) {
	var f frame
	for _, item := range items {
		switch {
		case item.Sequence != nil && slices.Contains(texts, item.Sequence.ID):
			f = append(f, slot{text: slices.Index(texts, item.Sequence.ID), typeID: item.Sequence.TypeID})
		case item.SpecialToken != nil && spec.SpecialTokens[item.SpecialToken.ID].IDs != nil:
			for _, id := range spec.SpecialTokens[item.SpecialToken.ID].IDs {
				f = append(f, slot{text: -1, id: id, typeID: item.SpecialToken.TypeID})
			}
		default:
			return nil, errors.New("its post-processor's template names a text or token that it does not have")
		}
	}
	return f, nil
}

// finish truncates and frames the tokens of one or two texts.
func (t *Tokenizer) finish(f frame, texts ...[]token) (Encoding, error) {
	special := 0
	for _, s := range f {
		if s.text < 0 {
			special++
		}
	}
	if special == len(f) {
		return Encoding{}, fmt.Errorf("the tokenizer has no template for %d texts", len(texts))
	}
	cut, err := t.truncation.apply(texts, special)
	if err != nil {
		return Encoding{}, err
	}
	e := Encoding{Cut: cut}
	for _, s := range f {
		tokens := []token{{id: s.id, word: -1}}
		if s.text >= 0 {
			tokens = texts[s.text]
		}
		for _, tok := range tokens {
			e.IDs, e.TypeIDs, e.Words = append(e.IDs, tok.id), append(e.TypeIDs, s.typeID), append(e.Words, tok.word)
		}
	}
	return e, nil
}
