package tokenizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/ardanlabs/jinja"
)

// Assistant is the role of the messages that the model writes.
const Assistant = "assistant"

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Chat is an encoded conversation.
type Chat struct {
	Encoding
	// Replies says, for each id, whether the model writes it: the text of the assistant's messages, and
	// the special token that ends each one.
	Replies []bool
}

// RenderChat lays out a conversation as the model was trained to see it. Unless the assistant spoke
// last, the text ends with the opening of its reply.
func (t *Tokenizer) RenderChat(messages []Message) (text string, err error) {
	template, err := t.chat()
	if err != nil {
		return "", err
	}
	if len(messages) == 0 {
		return "", errors.New("the conversation has no messages")
	}
	turns := make([]jinja.Value, len(messages))
	for i, m := range messages {
		turns[i] = jinja.NewDict()
		turns[i].AsDict().Set("role", jinja.NewString(m.Role))
		turns[i].AsDict().Set("content", jinja.NewString(m.Content))
	}
	values := map[string]jinja.Value{
		"messages":              jinja.NewList(turns),
		"add_generation_prompt": jinja.NewBool(messages[len(messages)-1].Role != Assistant),
		"tools":                 jinja.None(),
		"documents":             jinja.None(),
		"strftime_now":          strftime(t.settings.Today),
	}
	for role, token := range t.settings.Tokens {
		values[role] = jinja.NewString(token)
	}
	defer reportPanic(&err)
	if text, err = template.RenderValues(values); err != nil {
		return "", fmt.Errorf("the chat template refuses the conversation: %w", err)
	}
	return text, nil
}

// EncodeChat encodes what [Tokenizer.RenderChat] gives. The template supplies the special tokens, so
// none are added. A conversation over the limit loses its end.
func (t *Tokenizer) EncodeChat(messages []Message) (Chat, error) {
	text, err := t.RenderChat(messages)
	if err != nil {
		return Chat{}, err
	}
	tokens, err := t.tokenize(text)
	if err != nil {
		return Chat{}, err
	}
	fromTheRight := *t
	fromTheRight.truncation.Direction = "Right"
	encoding, err := fromTheRight.finish(unframed.single, tokens)
	if err != nil {
		return Chat{}, err
	}
	chat := Chat{Encoding: encoding, Replies: make([]bool, len(encoding.IDs))}
	for i, m := range messages {
		if m.Role != Assistant {
			continue
		}
		reply, err := t.replyTokens(messages, i, text, tokens)
		if err != nil {
			return Chat{}, err
		}
		if reply.start >= len(chat.Replies) {
			break
		}
		for at := reply.start; at < min(reply.end, len(chat.Replies)); at++ {
			chat.Replies[at] = true
		}
	}
	return chat, nil
}

// replyTokens finds message i in the rendered text, by what changes when it says something else. That
// needs no marks in the template, and holds where a template lays out the last turn in its own way.
func (t *Tokenizer) replyTokens(messages []Message, i int, text string, tokens []token) (span, error) {
	altered := slices.Clone(messages)
	altered[i].Content = "\U0010fffd"
	other, err := t.RenderChat(altered)
	if err != nil || other == text {
		return span{}, err
	}
	a, b := []rune(text), []rune(other)
	start, end := sharedStart(a, b), len(a)
	for n := len(b); min(end, n) > start && a[end-1] == b[n-1]; n-- {
		end--
	}
	before, errBefore := t.tokenize(string(a[:start]))
	through, errThrough := t.tokenize(string(a[:end]) + t.endOfTurn(string(a[end:])))
	return span{sharedStart(before, tokens), len(through)}, errors.Join(errBefore, errThrough)
}

// endOfTurn returns the start of rest through the added token that comes next, if one does.
func (t *Tokenizer) endOfTurn(rest string) string {
	next := strings.TrimLeftFunc(rest, unicode.IsSpace)
	if next == "" {
		return ""
	}
	_, raw := t.added.raw.atStart(next)
	_, normalized := t.added.normalized.atStart(next)
	if raw == 0 && normalized == 0 {
		return ""
	}
	return rest[:len(rest)-len(next)+max(raw, normalized)]
}

func sharedStart[T comparable](a, b []T) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
