package tokenizer

import (
	"fmt"
	"slices"
)

type truncation struct {
	MaxLength int `json:"max_length"`
	Strategy  string
	Direction string
}

func (t truncation) check() error {
	switch {
	case !slices.Contains([]string{"", "LongestFirst", "OnlyFirst", "OnlySecond"}, t.Strategy):
		return unknown("truncation strategy", t.Strategy)
	case !slices.Contains([]string{"", "Left", "Right"}, t.Direction):
		return unknown("truncation direction", t.Direction)
	}
	return nil
}

// apply shortens the texts so that they fit beside some special tokens, and returns how many tokens it cut.
func (t truncation) apply(texts [][]token, special int) (int, error) {
	var lengths [2]int
	for i, text := range texts {
		lengths[i] = len(text)
	}
	room := t.MaxLength - special
	excess := lengths[0] + lengths[1] - room
	if t.MaxLength <= 0 || excess <= 0 {
		return 0, nil
	}
	switch {
	case len(texts) == 1 || t.Strategy == "OnlyFirst":
		lengths[0] -= excess
	case t.Strategy == "OnlySecond":
		lengths[1] -= excess
	case lengths[0] > lengths[1]:
		lengths[1] = min(lengths[1], room/2)
		lengths[0] = room - lengths[1]
	default:
		lengths[0] = min(lengths[0], room/2)
		lengths[1] = room - lengths[0]
	}
	for i, text := range texts {
		switch {
		case lengths[i] < min(len(text), 1):
			return 0, fmt.Errorf("a limit of %d tokens leaves no room for the text", t.MaxLength)
		case t.Direction == "Left":
			texts[i] = text[len(text)-lengths[i]:]
		default:
			texts[i] = text[:lengths[i]]
		}
	}
	return excess, nil
}
