package data

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (c Column) hashed() bool { return c.Buckets > 0 }

// sizeBuckets gives each hashed column the whole of the table that the model looks it up in. In an input
// of plain floats, the hashed columns share the room that the others leave.
func (f *fitter) sizeBuckets(group []Column, spec tensor.Spec) error {
	if !slices.ContainsFunc(group, Column.hashed) {
		return nil
	}
	model, room, sharers := f.task.preprocessing[spec.Name], Width(spec), 0
	for _, c := range group {
		if c.hashed() {
			sharers++
		} else {
			room -= codings[0].encode(c).width()
		}
	}
	for i := range group {
		c := &group[i]
		switch table := model.Column(i).Lookup; {
		case !c.hashed():
		case table > 0 && (Width(spec) == 0 || Width(spec) == len(group)):
			c.Buckets = table
		case spec.DType.IsFloat() && room >= 2*sharers:
			c.Buckets, c.OneHot = room/sharers, true
			room, sharers = room-c.Buckets, sharers-1
		default:
			return f.faultf("data.Options.Hash names %q, but %v neither looks it up in a table nor has values to spare for it", c.Name, spec)
		}
		if c.hashed() {
			f.notef("column %q is hashed into %d buckets", c.Name, c.Buckets)
		}
	}
	return nil
}

func (f *fitter) isHashed(column int) bool { return slices.Contains(f.hashed, column) }

// putHashed stores the bucket of a cell's text. A missing value that is filled in is one more id.
func (e *encoder) putHashed(s *slot, text string, dtype tensor.DType, out []byte) error {
	if text == "" && e.schema.Missing != MissingFill {
		return e.missing(text, "skip, or to fill, which makes it an id of its own")
	}
	bucket := xxhash.Sum64String(text) % uint64(s.Buckets)
	if s.OneHot {
		binary.LittleEndian.PutUint32(out, uint32(bucket+1))
		return nil
	}
	if err := store.Put(out, dtype, 0, float64(bucket)); err != nil {
		return fmt.Errorf("its bucket does not fit the input: %w", err)
	}
	return nil
}
