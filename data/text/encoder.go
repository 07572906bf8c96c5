package text

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/tokens"
	"github.com/onnxtrain/onnxtrain/data/text/tokenizer"
)

// encoder reads cells through a tokenizer.json.
type encoder struct{ *tokenizer.Tokenizer }

func sequence(e tokenizer.Encoding, marked func(i int) bool) tokens.Sequence {
	s := tokens.Sequence{Tokens: make([]tokens.Token, len(e.IDs)), Cut: e.Cut}
	for i, id := range e.IDs {
		s.Tokens[i] = tokens.Token{ID: id, Type: e.TypeIDs[i], Marked: marked(i)}
	}
	return s
}

// Text joins a list of words with spaces.
func (e encoder) Text(limit int, texts []string) (tokens.Sequence, error) {
	var chat tokenizer.Chat
	texts = slices.Clone(texts)
	for i, text := range texts {
		if words := []string(nil); strings.HasPrefix(text, `["`) && json.Unmarshal([]byte(text), &words) == nil {
			texts[i] = strings.Join(words, " ")
		}
	}
	messages, err := parseChat(texts[0])
	switch t := e.WithLimit(limit); {
	case err != nil:
	case len(texts) == 2:
		chat.Encoding, err = t.EncodePair(texts[0], texts[1])
	case messages != nil:
		chat, err = t.EncodeChat(messages)
	default:
		chat.Encoding, err = t.Encode(texts[0])
	}
	return sequence(chat.Encoding, func(i int) bool { return i == len(chat.IDs)-1 }), err
}

func (e encoder) Words(limit int, words []string) (tokens.Sequence, error) {
	words = slices.Clone(words)
	for i, word := range words {
		// A word that the tokenizer drops, such as a lone soft hyphen, still needs a place for its tag.
		if alone, err := e.WithLimit(0).EncodeWords([]string{word}); err == nil && !slices.Contains(alone.Words, 0) {
			words[i] = "-"
		}
	}
	encoding, err := e.WithLimit(limit).EncodeWords(words)
	if i := slices.IndexFunc(encoding.Words, func(word int) bool { return word >= 0 }); i >= 0 && encoding.Words[i] > 0 {
		err = errors.New("the tokenizer cuts long text from the left, which does not suit tags; raise data.Options.MaxTokens")
	}
	return sequence(encoding, func(i int) bool {
		return encoding.Words[i] >= 0 && (i == 0 || encoding.Words[i-1] != encoding.Words[i])
	}), err
}

// Script takes a conversation, plain text, or a prompt and its reply. An empty reply is left to the model.
func (e encoder) Script(limit int, texts []string) (tokens.Sequence, error) {
	messages, err := parseChat(texts[0])
	switch {
	case err != nil:
		return tokens.Sequence{}, err
	case messages == nil && len(texts) == 1:
		encoding, err := e.WithLimit(limit).Encode(texts[0])
		return sequence(encoding, func(int) bool { return true }), err
	case messages == nil:
		messages = []tokenizer.Message{{Role: "user", Content: texts[0]}}
	}
	if reply := texts[len(texts)-1]; len(texts) == 2 && reply != "" {
		replies, err := parseChat(reply)
		if err != nil {
			return tokens.Sequence{}, err
		} else if replies == nil {
			replies = []tokenizer.Message{{Role: tokenizer.Assistant, Content: reply}}
		}
		messages = append(messages, replies...)
	}
	chat, err := e.WithLimit(limit).EncodeChat(messages)
	return sequence(chat.Encoding, func(i int) bool { return chat.Replies[i] }), err
}

// shareGPTRoles are the other names that sets of conversations give their speakers.
var shareGPTRoles = map[string]string{"human": "user", "gpt": tokenizer.Assistant}

// parseChat reads a JSON list of messages. It returns nil for any other text.
func parseChat(cell string) ([]tokenizer.Message, error) {
	var turns []struct {
		Role, From     string
		Content, Value any
		ToolCalls      []any `json:"tool_calls"`
	}
	if json.Unmarshal([]byte(cell), &turns) != nil || len(turns) == 0 || turns[0].Role+turns[0].From == "" {
		if strings.HasPrefix(cell, "[{'") {
			return nil, tokens.ErrPythonList
		}
		return nil, nil
	}
	messages := make([]tokenizer.Message, len(turns))
	for i, turn := range turns {
		if turn.Role == "" {
			turn.Role, turn.Content = turn.From, turn.Value
		}
		if usual, ok := shareGPTRoles[turn.Role]; ok {
			turn.Role = usual
		}
		content, isText := turn.Content.(string)
		if !isText || turn.Role == "" || len(turn.ToolCalls) > 0 {
			return nil, fmt.Errorf(`message %d needs a "role", and text as its "content"; tool calls and pictures are not supported`, i+1)
		}
		messages[i] = tokenizer.Message{Role: strings.ToLower(turn.Role), Content: content}
	}
	return messages, nil
}
