package tokenizer

import (
	"encoding/json"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

type normalizer func(string) (string, error)

type normalizerSpec struct {
	Type        string
	Normalizers []json.RawMessage
	Pattern     patternSpec
	Content     string
	Prepend     string
	StripLeft   bool   `json:"strip_left"`
	StripRight  bool   `json:"strip_right"`
	Charsmap    []byte `json:"precompiled_charsmap"`

	CleanText    bool  `json:"clean_text"`
	SpaceChinese bool  `json:"handle_chinese_chars"`
	StripAccents *bool `json:"strip_accents"`
	Lowercase    bool
}

var plainNormalizers = map[string]func(string) string{
	"NFC":          unicodeForm(norm.NFC),
	"NFD":          decompose,
	"NFKC":         unicodeForm(norm.NFKC),
	"NFKD":         unicodeForm(norm.NFKD),
	"Lowercase":    lowercase,
	"StripAccents": func(s string) string { return without(s, marks) },
	"ByteLevel":    visibleBytes,
	"Nmt":          func(s string) string { return strings.Map(nmtRune, s) },
}

func parseNormalizer(raw json.RawMessage) (normalizer, error) {
	if isNull(raw) {
		return chain(nil), nil
	}
	var spec normalizerSpec
	if err := decodeStage("normalizer", raw, &spec); err != nil {
		return nil, err
	}
	if plain, ok := plainNormalizers[spec.Type]; ok {
		return infallible(plain), nil
	}
	switch spec.Type {
	case "Sequence":
		steps, err := parseEach(spec.Normalizers, parseNormalizer)
		return chain(steps), err
	case "BertNormalizer":
		return infallible(spec.bert), nil
	case "Strip":
		return infallible(spec.strip), nil
	case "Prepend":
		return infallible(spec.prepend), nil
	case "Replace":
		find, err := spec.Pattern.compile()
		return replacer(find, spec.Content), err
	case "Precompiled":
		table, err := parseCharsmap(spec.Charsmap)
		return infallible(table.normalize), err
	}
	return nil, unknown("normalizer", spec.Type)
}

func infallible(f func(string) string) normalizer {
	return func(s string) (string, error) { return f(s), nil }
}

func chain(steps []normalizer) normalizer {
	return func(s string) (_ string, err error) {
		for _, step := range steps {
			if s, err = step(s); err != nil {
				return "", err
			}
		}
		return s, nil
	}
}

func replacer(find pattern, content string) normalizer {
	return func(s string) (string, error) {
		matches, err := find(s)
		var b strings.Builder
		done := 0
		for _, m := range matches {
			b.WriteString(s[done:m.start])
			b.WriteString(content)
			done = m.end
		}
		return b.String() + s[done:], err
	}
}

func (spec *normalizerSpec) strip(s string) string {
	if spec.StripLeft {
		s = strings.TrimLeftFunc(s, unicode.IsSpace)
	}
	if spec.StripRight {
		s = strings.TrimRightFunc(s, unicode.IsSpace)
	}
	return s
}

func (spec *normalizerSpec) prepend(s string) string {
	if s == "" {
		return ""
	}
	return spec.Prepend + s
}

func (spec *normalizerSpec) bert(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for _, r := range s {
		switch {
		case spec.CleanText && (r == '\t' || r == '\n' || r == '\r'):
			b.WriteByte(' ')
		case spec.CleanText && invisible.has(r):
		case spec.CleanText && unicode.IsSpace(r):
			b.WriteByte(' ')
		case spec.SpaceChinese && chinese.has(r):
			b.WriteString(" " + string(r) + " ")
		default:
			b.WriteRune(r)
		}
	}
	s = b.String()
	if spec.StripAccents == nil && spec.Lowercase || spec.StripAccents != nil && *spec.StripAccents {
		s = without(decompose(s), nonspacingMarks)
	}
	if spec.Lowercase {
		s = lowercase(s)
	}
	return s
}

// lowercase maps each character alone, so a final sigma gets no form of its own.
func lowercase(s string) string { return strings.ToLower(strings.ReplaceAll(s, "İ", "i\u0307")) }

func without(s string, unwanted runeSet) string {
	return strings.Map(func(r rune) rune {
		if unwanted.has(r) {
			return -1
		}
		return r
	}, s)
}

var decompose = unicodeForm(norm.NFD)

// unicodeForm normalizes as Unicode 9 did: the characters added since then stay as they are.
func unicodeForm(form norm.Form) func(string) string {
	// Go breaks a run of over 30 marks with a grapheme joiner, which Python does not add.
	apply := func(s string) string { return strings.ReplaceAll(form.String(s), norm.GraphemeJoiner, "") }
	return func(s string) string {
		var b strings.Builder
		done := 0
		for i, r := range s {
			if r == '\u034f' || unnormalized.has(r) {
				b.WriteString(apply(s[done:i]) + string(r))
				done = i + len(string(r))
			}
		}
		return b.String() + apply(s[done:])
	}
}

func nmtRune(r rune) rune {
	switch {
	case nmtRemoved.has(r):
		return -1
	case nmtSpaces.has(r):
		return ' '
	}
	return r
}
