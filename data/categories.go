package data

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// encoding is one of the usual ways to turn categories into numbers. A model does not say which it
// was built for, but the width of its input does.
type encoding struct {
	name string
	// zeros picks the categories that get no value of their own. It is nil for indices.
	zeros func(categories []string) []string
}

var encodings = []encoding{
	{"one-hot", func([]string) []string { return nil }},
	{"numbered in alphabetical order", nil},
	{"one-hot, with no value for a missing one", func(categories []string) []string {
		return slices.DeleteFunc(slices.Clone(categories), func(c string) bool { return !isGap(c) })
	}},
	{"one-hot, with one value for a pair", func(categories []string) []string {
		if len(categories) == 2 {
			return categories[:1]
		}
		return nil
	}},
	{"one-hot without the first", func(categories []string) []string { return categories[:1] }},
}

func (e encoding) encode(c Column) Column {
	if !c.categorical() || e.zeros == nil {
		return c
	}
	if zeros := e.zeros(c.Categories); len(zeros) < len(c.Categories) {
		c.Zeros, c.Categories = zeros, without(c.Categories, zeros)
	}
	c.OneHot = true
	return c
}

func (e encoding) apply(columns []Column) []Column {
	encoded := make([]Column, len(columns))
	for i, c := range columns {
		encoded[i] = e.encode(c)
	}
	return encoded
}

// encodeToFit picks the first encoding that fits. An input of integers takes indices.
func encodeToFit(columns []Column, spec tensor.Spec) (encoded []Column, how string, ok bool) {
	for _, e := range encodings {
		if e.zeros != nil && !spec.DType.IsFloat() {
			continue
		}
		encoded := e.apply(columns)
		if _, ok := fitShape(spec, widthOf(encoded)); ok {
			return encoded, e.name, true
		}
	}
	return nil, "", false
}

func categoricalNames(columns []Column) []string {
	var names []string
	for _, c := range columns {
		if c.categorical() {
			names = append(names, c.Name)
		}
	}
	return names
}
