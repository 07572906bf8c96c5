package data

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// fill checks every value and stores it. Labelled says that the last field is one label a row.
func (l *arrayLoader) fill(ctx context.Context, labelled bool) error {
	s := l.set
	inMemory, err := s.plan(s.stored, l.options)
	if err != nil {
		return err
	}
	s.members = fullBitset(s.stored)
	for i, f := range s.fields {
		a, copyRows := l.sources[i], l.copyValues
		isLabels := labelled && i == len(s.fields)-1
		if isLabels {
			copyRows = l.copyLabels
		}
		to := &store{field: f}
		if !inMemory && !isLabels && a.At != nil && a.DType == storedType(f) && l.options.Missing != MissingFill {
			f.disk = a.At // the user's own file serves
		} else if to, err = s.newStore(f, s.stored, inMemory, l.options.Scratch); err != nil {
			return err
		}
		if err := errors.Join(copyRows(ctx, a, to), flush(to)); err != nil {
			return err
		}
	}
	for row := 0; l.options.Unlabelled && row < s.stored; row++ {
		if !s.members.has(row) {
			s.skipped = append(s.skipped, row)
		}
	}
	return s.noteGaps(s.Len(), s.stored-s.Len(), l.filled)
}

func storedType(f *field) tensor.DType {
	if f.expand != nil {
		return tensor.Uint8
	}
	return f.dtype
}

func widenBytes(dst, src []byte) {
	for i, b := range src {
		binary.LittleEndian.PutUint32(dst[4*i:], math.Float32bits(float32(b)))
	}
}

func (l *arrayLoader) copyValues(ctx context.Context, a *array.Array, to *store) error {
	dtype, width := storedType(to.field), product(a.Shape[1:])
	return l.set.eachChunk(ctx, a, func(first int, chunk *tensor.Tensor) error {
		for i := 0; a.DType.IsFloat() && i < chunk.Len(); i++ {
			if math.IsNaN(chunk.At(i)) {
				if err := l.replaceMissing(chunk, i, first+i/width, to.field.name == Target); err != nil {
					return l.rowFault(a, first+i/width, err)
				}
			} else if math.IsInf(chunk.At(i), 1) { // minus infinity is how attention masks are written
				return l.rowFault(a, first+i/width, errors.New("a value is infinite"))
			}
		}
		converted, err := chunk.Convert(dtype)
		if err != nil {
			return fault.File(l.set.path, "%v, counting from row %d: %w", a, first, err)
		}
		return to.add(converted.Bytes())
	})
}

func (l *arrayLoader) replaceMissing(chunk *tensor.Tensor, i, row int, isTarget bool) error {
	switch o := l.options; {
	case o.Missing == MissingSkip || o.Missing == MissingFill && isTarget:
		l.set.members.remove(row)
		return put(chunk.Bytes(), chunk.DType(), i, 0)
	case o.Missing == MissingFill && o.Fill != nil:
		l.filled++
		return put(chunk.Bytes(), chunk.DType(), i, *o.Fill)
	}
	return errors.New("a value is missing (NaN); set data.missing to skip, or to fill with a number in data.fill")
}

func (l *arrayLoader) copyLabels(ctx context.Context, a *array.Array, to *store) error {
	if l.fitting {
		if err := l.fitLabels(ctx, a); err != nil {
			return err
		}
	}
	labels, out := newLabeller(l.set.schema, l.task), make([]byte, to.field.stride)
	err := l.eachLabel(ctx, a, func(row int, label string) error {
		class, err := labels.class(label, parseLabel)
		if label == "NaN" && (l.options.Missing == MissingSkip || l.options.Missing == MissingFill) {
			l.set.members.remove(row)
			return to.add(out)
		}
		if err == nil {
			err = put(out, to.field.dtype, 0, class)
		}
		if err != nil {
			return l.rowFault(a, row, err)
		}
		labels.follow(class)
		return to.add(out)
	})
	l.set.sorted = labels.sorted()
	return err
}

func parseLabel(label string) (float64, error) {
	if number, err := strconv.ParseFloat(label, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
		return number, nil
	}
	return 0, fmt.Errorf("%s is not a number", fault.Quote(label))
}

func (l *arrayLoader) fitLabels(ctx context.Context, a *array.Array) (err error) {
	seen := tally{}
	err = l.eachLabel(ctx, a, func(_ int, label string) error {
		if label != "NaN" && len(seen) < maxValuesPerColumn {
			seen.add(label, 0)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return l.set.fitLabels(seen, l.task, l.options)
}

func (s *Set) fitLabels(seen tally, task Task, o Options) (err error) {
	if s.schema.Labels, err = fitLabels(seen, task, o, false); err != nil {
		return fileFault(s.path, err)
	}
	if len(s.schema.Labels) > 0 {
		s.notef("the classes are %s", describeLabels(s.schema.Labels))
	}
	return nil
}

func (l *arrayLoader) eachLabel(ctx context.Context, a *array.Array, use func(row int, label string) error) error {
	for row, label := range a.Text {
		if err := use(row, strings.TrimSpace(label)); err != nil {
			return err
		}
	}
	if a.Text != nil {
		return nil
	}
	return l.set.eachChunk(ctx, a, func(first int, chunk *tensor.Tensor) error {
		for i := range chunk.Len() {
			if err := use(first+i, strconv.FormatFloat(chunk.At(i), 'f', -1, 64)); err != nil {
				return err
			}
		}
		return nil
	})
}
