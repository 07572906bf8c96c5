package tabular

import (
	"encoding/json"
	"fmt"
	"strings"
)

// jsonParser flattens one line of JSON. Unlike encoding/json it keeps the keys' order and the
// numbers' text, and it takes the NaN that Python writes.
type jsonParser struct {
	members []member
	values  []string

	text string
	at   int
}

// member is a key, and where its values lie. A line that is an array has one, with an empty key.
type member struct {
	key        string
	start, end int
	array      bool
}

func (p *jsonParser) parse(text string) error {
	p.text, p.at, p.members, p.values = text, 0, p.members[:0], p.values[:0]
	if c := p.peek(); c != '{' && c != '[' {
		return p.expected("an object")
	}
	if err := p.member("", 0); err != nil {
		return err
	}
	if p.take(','); p.peek() != 0 || p.at < len(p.text) {
		return p.expected("the end of the line")
	}
	return nil
}

func (p *jsonParser) member(key string, depth int) error {
	if p.peek() == '{' {
		return p.list('}', depth, func() error { return p.keyed(key, depth) })
	}
	m := member{key: key, start: len(p.values), array: p.peek() == '['}
	err := p.value(depth)
	m.end = len(p.values)
	p.members = append(p.members, m)
	return err
}

func (p *jsonParser) keyed(parent string, depth int) error {
	key, err := p.quoted()
	if err != nil {
		return err
	}
	if !p.take(':') {
		return p.expected("a colon")
	}
	if depth > 0 {
		key = parent + "." + key
	}
	const maxKeyBytes = 4096
	if len(key) > maxKeyBytes {
		return fmt.Errorf("a key is longer than the limit of %d bytes", maxKeyBytes)
	}
	return p.member(key, depth+1)
}

func (p *jsonParser) value(depth int) error {
	if len(p.values) == MaxColumns {
		return fmt.Errorf("the row holds more than the limit of %d values", MaxColumns)
	}
	switch p.peek() {
	case '[':
		return p.list(']', depth, func() error { return p.value(depth + 1) })
	case '{': // objects within an array have no columns of their own, and count as one piece of text
		start, members, values := p.at, len(p.members), len(p.values)
		err := p.member("", depth+1)
		p.members, p.values = p.members[:members], append(p.values[:values], p.text[start:p.at])
		return err
	case '"':
		text, err := p.quoted()
		p.values = append(p.values, text)
		return err
	}
	start := p.at
	for p.at < len(p.text) && strings.IndexByte(",]} \t", p.text[p.at]) < 0 {
		p.at++
	}
	word := p.text[start:p.at]
	if word == "null" {
		word = ""
	} else if word == "" || !IsNumber(word) && !IsMissing(word) && !isTruth(word) {
		p.at = start
		return p.expected("a value")
	}
	p.values = append(p.values, word)
	return nil
}

// list reads items between the bracket at hand and the closing one.
func (p *jsonParser) list(closing byte, depth int, item func() error) error {
	if depth >= MaxNesting {
		return fmt.Errorf("the JSON is nested deeper than the limit of %d", MaxNesting)
	}
	for p.at++; !p.take(closing); {
		if err := item(); err != nil {
			return err
		}
		if !p.take(',') && p.peek() != closing {
			return p.expected(fmt.Sprintf("a comma or %c", closing))
		}
	}
	return nil
}

func (p *jsonParser) quoted() (string, error) {
	if p.peek() != '"' {
		return "", p.expected("a key in double quotes")
	}
	for end := p.at + 1; end < len(p.text); end++ {
		switch p.text[end] {
		case '\\':
			end++
		case '"':
			return p.unescape(end + 1)
		}
	}
	return "", p.expected("a string that ends")
}

func (p *jsonParser) unescape(end int) (string, error) {
	text := p.text[p.at+1 : end-1]
	if strings.Contains(text, `\`) {
		var plain string
		if json.Unmarshal([]byte(p.text[p.at:end]), &plain) != nil {
			return "", p.expected("a string with valid escapes")
		}
		text = plain
	}
	p.at = end
	return trim(text), nil
}

// peek passes over white space, and returns the next byte or 0.
func (p *jsonParser) peek() byte {
	for ; p.at < len(p.text); p.at++ {
		if c := p.text[p.at]; c != ' ' && c != '\t' {
			return c
		}
	}
	return 0
}

func (p *jsonParser) take(c byte) bool {
	found := p.peek() == c
	if found {
		p.at++
	}
	return found
}

func (p *jsonParser) expected(what string) error {
	return fmt.Errorf("the JSON is damaged at column %d: expected %s", p.at+1, what)
}
