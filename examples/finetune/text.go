package main

import (
	"context"

	"github.com/sugarme/tokenizer"
	"github.com/sugarme/tokenizer/pretrained"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const maxTokens = 48

// genreTask puts a classifier on MiniLM, in the ONNX file that its publisher offers.
func genreTask(ctx context.Context, brownZip string) (*task, error) {
	t := &task{
		head:    graph.Head{Value: "last_hidden_state", Pool: "mean", Mask: "attention_mask", Outputs: len(genres)},
		adapted: []string{"*/query/*", "*/value/*"},
	}
	var err error
	if t.training, t.heldOut, err = readBrown(brownZip); err != nil {
		return nil, err
	}
	if t.model, err = download(ctx, miniLM); err != nil {
		return nil, err
	}
	path, err := download(ctx, miniLMTokenizer)
	if err != nil {
		return nil, err
	}
	words, err := pretrained.FromFile(path)
	if err != nil {
		return nil, err
	}
	words.WithTruncation(nil)
	words.WithPadding(nil)
	t.encode = func(passages []string) (train.Batch, error) { return tokenize(words, passages) }
	return t, nil
}

// tokenize cuts or pads each passage to maxTokens.
func tokenize(words *tokenizer.Tokenizer, passages []string) (train.Batch, error) {
	size := len(passages) * maxTokens
	ids, mask := make([]int64, size), make([]int64, size)
	for row, passage := range passages {
		encoded, err := words.EncodeSingle(passage, true)
		if err != nil {
			return nil, err
		}
		tokens := encoded.Ids
		if len(tokens) > maxTokens {
			tokens = append(tokens[:maxTokens-1], tokens[len(tokens)-1]) // keeps the closing [SEP]
		}
		for i, token := range tokens {
			ids[row*maxTokens+i], mask[row*maxTokens+i] = int64(token), 1
		}
	}
	matrix := func(values []int64) *tensor.Tensor { return tensor.MustNew(values, len(passages), maxTokens) }
	return train.Batch{"input_ids": matrix(ids), "attention_mask": matrix(mask), "token_type_ids": matrix(make([]int64, size))}, nil
}
