package tokenizer

import "slices"

// runeSet holds, in order, the first character of each range and the one after its last.
type runeSet []rune

func (s runeSet) has(r rune) bool {
	i, _ := slices.BinarySearch(s, r+1)
	return i%2 == 1
}

// class writes a set of letters or digits as a regular expression, or as a part of an enclosing class.
func (s runeSet) class(enclosed bool) string {
	var ranges []rune
	for pair := range slices.Chunk(s, 2) {
		ranges = append(ranges, pair[0], '-', pair[1]-1)
	}
	if enclosed {
		return string(ranges)
	}
	return "[" + string(ranges) + "]"
}
