package tokenizer

import (
	"encoding/binary"
	"errors"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// charsmap is SentencePiece's precompiled normalizer: a double-array trie whose leaves are offsets
// into a run of NUL-terminated replacements.
type charsmap struct {
	trie         []uint32
	replacements string
}

func parseCharsmap(data []byte) (*charsmap, error) {
	damaged := errors.New("its precompiled_charsmap is damaged")
	if len(data) < 8 {
		return nil, damaged
	}
	size, data := uint64(binary.LittleEndian.Uint32(data)), data[4:]
	if size < 4 || size > uint64(len(data)) || !utf8.Valid(data[size:]) {
		return nil, damaged
	}
	m := &charsmap{trie: make([]uint32, size/4), replacements: string(data[size:])}
	_, err := binary.Decode(data, binary.LittleEndian, m.trie)
	return m, err
}

// normalize follows Python's tokenizers, which differs from SentencePiece itself: a short grapheme
// is replaced whole by the rule for its shortest prefix.
func (m *charsmap) normalize(s string) string {
	const shortGrapheme = 5 // bytes
	var b strings.Builder
	for state := -1; s != ""; {
		var grapheme string
		grapheme, s, _, state = uniseg.FirstGraphemeClusterInString(s, state)
		if replacement, ok := m.lookUp(grapheme); ok && len(grapheme) <= shortGrapheme {
			b.WriteString(replacement)
			continue
		}
		for _, r := range grapheme {
			if replacement, ok := m.lookUp(string(r)); ok {
				b.WriteString(replacement)
			} else {
				b.WriteRune(r)
			}
		}
	}
	return b.String()
}

// lookUp returns the replacement for the shortest prefix of key that has one.
func (m *charsmap) lookUp(key string) (string, bool) {
	const valueBit, leafBit, wideBit = 1 << 31, 1 << 8, 1 << 9
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit & wideBit >> 6) }
	size := uint32(len(m.trie))
	at := offset(m.trie[0])
	for _, c := range []byte(key) {
		if at ^= uint32(c); c == 0 || at >= size || m.trie[at]&(valueBit|0xff) != uint32(c) {
			break
		}
		unit := m.trie[at]
		if at ^= offset(unit); unit&leafBit != 0 && at < size {
			start := min(int(m.trie[at]&^valueBit), len(m.replacements))
			replacement, _, _ := strings.Cut(m.replacements[start:], "\x00")
			return replacement, true
		}
	}
	return "", false
}
