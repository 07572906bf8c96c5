// Package text lets package data read text, through a model's tokenizer or by feature hashing. A program
// imports it for that effect, as it would an image format:
//
//	import _ "github.com/onnxtrain/onnxtrain/data/text"
//
//	options := data.Options{Text: []string{"body"}, Tokenizer: "tokenizer.json", Target: []string{"team"}}
//
// The tokenizer becomes part of the schema, so a checkpoint or an export needs no other file. To use one
// directly, see [github.com/onnxtrain/onnxtrain/data/text/tokenizer].
package text

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/tokens"
	"github.com/onnxtrain/onnxtrain/data/text/tokenizer"
)

// maxBytes bounds what a stored tokenizer unpacks to. The largest published ones have about 35 MB.
const maxBytes = 256 << 20

func init() { tokens.Linked = library{} }

type library struct{}

// bundle is what a schema keeps, as gzipped JSON in base64.
type bundle struct {
	Tokenizer json.RawMessage    `json:"tokenizer"`
	Settings  tokenizer.Settings `json:"settings"`
}

func (library) Pack(path string) (_ string, err error) {
	var b bundle
	if b.Tokenizer, b.Settings, err = tokenizer.Read(path); err != nil {
		return "", err
	}
	if !json.Valid(b.Tokenizer) {
		return "", fmt.Errorf("%s is not a tokenizer.json; for a vocab.txt or a SentencePiece model, save_pretrained in transformers writes one", path)
	}
	var packed bytes.Buffer
	zipper := gzip.NewWriter(&packed)
	err = errors.Join(json.NewEncoder(zipper).Encode(b), zipper.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}

func (library) Unpack(packed string) (tokens.Encoder, error) {
	var b bundle
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxBytes)).Decode(&b)
	}
	if err != nil {
		return nil, fmt.Errorf("its saved copy is damaged: %w", err)
	}
	t, err := tokenizer.Parse(b.Tokenizer, b.Settings)
	return encoder{t}, err
}

func (library) Hashing(buckets int, signed bool) tokens.Encoder { return hasher{buckets, signed} }
