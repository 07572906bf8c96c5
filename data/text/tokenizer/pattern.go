package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// matchTimeout stops an expression that backtracks without end.
const matchTimeout = 10 * time.Second

// span is a range of bytes or of tokens.
type span struct{ start, end int }

// pattern returns its matches in a text, in order.
type pattern func(text string) ([]span, error)

type patternSpec struct{ String, Regex *string }

func (spec patternSpec) compile() (pattern, error) {
	switch {
	case spec.String != nil:
		return literal(*spec.String), nil
	case spec.Regex == nil:
		return nil, errors.New("it has a pattern that is neither a String nor a Regex")
	}
	find, err := compileRegex(*spec.Regex)
	if err != nil {
		return nil, fmt.Errorf("its regular expression %q is not supported: %w", *spec.Regex, err)
	}
	return find, nil
}

func literal(wanted string) pattern {
	return func(text string) (matches []span, _ error) {
		for at := 0; wanted != ""; {
			i := strings.Index(text[at:], wanted)
			if i < 0 {
				break
			}
			matches = append(matches, span{at + i, at + i + len(wanted)})
			at += i + len(wanted)
		}
		return matches, nil
	}
}

// eachRune matches single characters.
func eachRune(wanted func(rune) bool) pattern {
	return func(text string) (matches []span, _ error) {
		for i, r := range text {
			if wanted(r) {
				matches = append(matches, span{i, i + utf8.RuneLen(r)})
			}
		}
		return matches, nil
	}
}

// compileRegex uses regexp2, because published tokenizers look ahead and the standard library cannot.
func compileRegex(expression string) (pattern, error) {
	translated, err := fromOniguruma(expression)
	if err != nil {
		return nil, err
	}
	re, err := regexp2.Compile(translated, regexp2.Multiline)
	if err != nil {
		return nil, err
	}
	re.MatchTimeout = matchTimeout
	return func(text string) ([]span, error) {
		found, err := re.FindAllStringIndex(text, -1)
		if err != nil { // the engine's message would quote the whole text
			return nil, fmt.Errorf("the tokenizer's regular expression %q is too slow for this text", expression)
		}
		matches := make([]span, len(found))
		for i, m := range found {
			matches[i] = span{m[0], m[1]}
		}
		return matches, nil
	}, nil
}

var pinnedClasses = map[string]runeSet{`\p{L}`: letters, `\p{N}`: numbers}

// fromOniguruma spells out letters and numbers, flattens nested character classes, and refuses the rest
// of the syntax that regexp2 would silently read in another way.
func fromOniguruma(expression string) (string, error) {
	var b strings.Builder
	depth := 0
	for i := 0; i < len(expression); i++ {
		rest := expression[i:]
		foreign := []string{`\h`, `\H`, `(?m`}
		if depth > 0 {
			foreign = []string{`\h`, `\H`, `&&`, `[^`, `[:`}
		}
		for _, syntax := range foreign {
			if strings.HasPrefix(rest, syntax) {
				return "", fmt.Errorf("it uses %s", syntax)
			}
		}
		name := rest[:min(len(rest), len(`\p{L}`))]
		switch set := pinnedClasses[name]; {
		case set != nil:
			b.WriteString(set.class(depth > 0))
			i += len(name) - 1
			continue
		case rest[0] == '\\' && len(rest) > 1:
			b.WriteString(rest[:2])
			i++
			continue
		case rest[0] == '[':
			if depth++; depth > 1 {
				continue
			}
		case rest[0] == ']' && depth > 0:
			if depth--; depth > 0 {
				continue
			}
		}
		b.WriteByte(rest[0])
	}
	return b.String(), nil
}
