package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"unicode/utf8"
)

// jsonText returns a body's text without the mark that some editors put first.
func jsonText(body []byte) ([]byte, error) {
	text := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	if len(text) == 0 {
		return nil, badRequest("the body is empty, and should be JSON")
	} else if !utf8.Valid(text) { // The decoder would replace such bytes, and so make two labels one.
		return nil, badRequest("the body is not JSON in UTF-8")
	}
	return text, nil
}

// decode reads a body that is one object.
func decode(body []byte, into any) error {
	text, err := jsonText(body)
	if err != nil {
		return err
	}
	return explainJSON(json.Unmarshal(text, into))
}

// explainJSON words a decoder's error for a client, who knows no Go types. It returns nil for nil.
func explainJSON(err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		return badRequest("%q cannot be a JSON %s", wrong.Field, wrong.Value)
	} else if ok {
		return badRequest("the body should be a JSON object, and is a JSON %s", wrong.Value)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return badRequest("the body is not valid JSON: %w, near byte %d", err, syntax.Offset)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return badRequest("the body's JSON is cut short")
	}
	return err
}

// id is a request's name. A number counts as its digits, as it does in a record.
type id string

func (i *id) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, (*string)(i)) != nil && json.Unmarshal(text, (*json.Number)(i)) != nil {
		return badRequest(`"id" must be a string or a number`)
	}
	return nil
}

// firstKeys returns, in their order, the keys of the valid object with which a text starts.
func firstKeys(text []byte) (keys []string) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		token, _ := decoder.Token() // After an error, decoding the value fails too.
		key, _ := token.(string)
		keys = append(keys, key)
	}
	return keys
}
