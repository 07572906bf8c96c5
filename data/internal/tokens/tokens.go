// Package tokens is what package data needs of a tokenizer. Package text supplies it, so that only
// the programs which import that package link one.
package tokens

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// Encoder turns the cells of a row into at most limit tokens.
type Encoder interface {
	// Text encodes one text or a pair, and marks the last token.
	Text(limit int, texts []string) (Sequence, error)
	// Words marks the first token of each word.
	Words(limit int, words []string) (Sequence, error)
	// Script marks the tokens that a language model is to write.
	Script(limit int, texts []string) (Sequence, error)
	// Limit is the most tokens that the model takes, or 0 if that is unknown.
	Limit() int
	PadID() int
}

// Library makes encoders.
type Library interface {
	// Pack reads a tokenizer's files into the text that a schema keeps.
	Pack(path string) (string, error)
	Unpack(packed string) (Encoder, error)
	// Hashing needs no vocabulary. Its ids lie below buckets, and unless signed they leave 0 for padding.
	Hashing(buckets int, signed bool) Encoder
}

// Linked is nil unless the program imports package text.
var Linked Library

// Token is one position of a model's input. Signed hashing keeps a negative sign as the type 1.
type Token struct {
	ID, Type int
	Marked   bool
}

// Sequence is an encoded text.
type Sequence struct {
	Tokens []Token
	// Cut counts the tokens that were over the limit.
	Cut int
}

// Pack stores lists of tokens in about three bytes a token.
func Pack(lists ...[]Token) string {
	var packed []byte
	for _, list := range lists {
		packed = binary.AppendUvarint(packed, uint64(len(list)))
		for _, t := range list {
			kind := uint64(t.Type) << 1
			if t.Marked {
				kind++
			}
			packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(t.ID)), kind)
		}
	}
	return string(packed)
}

// Unpack returns the lists of each row in turn. The rows are what [Pack] made, or empty for one empty list.
func Unpack(rows []string) (lists [][]Token) {
	for _, row := range rows {
		packed := []byte(row)
		next := func() int {
			value, size := binary.Uvarint(packed)
			packed = packed[size:] // an empty row reads as 0
			return int(value)
		}
		for more := true; more; more = len(packed) > 0 {
			list := make([]Token, next())
			for i := range list {
				id, kind := next(), next()
				list[i] = Token{ID: id, Type: kind >> 1, Marked: kind&1 == 1}
			}
			lists = append(lists, list)
		}
	}
	return lists
}

// ErrPythonList is the fault of a cell that pandas has printed a list into.
var ErrPythonList = errors.New(`the list is written as Python prints it; save the table as JSON Lines, in pandas with to_json(orient="records", lines=True)`)

// List reads a cell that holds words or tags: a JSON list, or else text with spaces between them.
func List(cell string) []string {
	var items []any
	if json.Unmarshal([]byte(cell), &items) != nil {
		return strings.Fields(cell)
	}
	words := make([]string, len(items))
	for i, item := range items {
		if item != nil {
			words[i] = fmt.Sprint(item)
		}
	}
	return words
}
