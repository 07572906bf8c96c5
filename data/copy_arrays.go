package data

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (l *loader) arrayFault(a *Array, row int, err error) error {
	if l.content.Files != nil {
		return fault.Path(filepath.Join(l.name, l.content.Files[row]), err)
	}
	return l.faultf("%s[%d]: %w", fault.Printable(a.Name), row, err)
}

// copyValues stores an array's numbers as a type. A row with a gap that is not filled is dropped.
func (l *loader) copyValues(a *Array, field *store.Field, dtype tensor.DType) filler {
	const watched = 4096
	model, width := l.task.preprocessing[field.Name], tensor.Elements(field.Shape)
	if a.DType == dtype && l.schema.Missing != MissingFill {
		field.InPlace = a.At
	}
	var ranges []profile.Range
	if l.options.Standardize && l.fitting && a.DType.Size() > dtype.Size() && !model.Raw && width <= watched {
		ranges = make([]profile.Range, width)
	}
	check := func(chunk *tensor.Tensor, i, row int) (err error) {
		value, column := chunk.At(i), model
		if ranges != nil {
			ranges[i%width].Add(value)
		}
		if model.Raw {
			column = model.Column(i % width)
		}
		switch {
		case math.IsInf(value, 1): // minus infinity is how attention masks are written
			return errors.New("a value is infinite")
		case !math.IsNaN(value):
			return checkNumber(value, &column)
		case field.Name == Target && l.schema.Missing == MissingFill:
			err = ErrSkipped
		default:
			value, err = l.fillNumber("NaN", dtype, &column, nil)
		}
		if errors.Is(err, ErrSkipped) {
			l.set.rows.Drop(row)
			value, err = 0, nil
		}
		return cmp.Or(err, store.Put(chunk.Bytes(), chunk.DType(), i, value))
	}
	return func(ctx context.Context) error {
		plain := ranges == nil && !model.Index && !model.RefusesOthers
		err := l.eachChunk(ctx, a, func(first int, chunk *tensor.Tensor) error {
			for i := 0; (a.DType.IsFloat() || !plain) && i < chunk.Len(); i++ {
				if plain && chunk.At(i) <= math.MaxFloat64 {
					continue
				}
				if err := check(chunk, i, first+i/width); err != nil {
					return l.arrayFault(a, first+i/width, err)
				}
			}
			converted, err := chunk.Convert(dtype)
			if err != nil {
				return l.faultf("%v, counting from row %d: %w", a, first, err)
			}
			return field.Add(converted.Bytes())
		})
		for i := 0; err == nil && i < len(ranges); i++ {
			if err = l.blurred(&ranges[i], dtype); err != nil {
				return l.faultf("%v, at value %d of each row: %w", a, i, err)
			}
		}
		return err
	}
}

func (l *loader) copyLabels(ctx context.Context, a *Array, field *store.Field) error {
	if l.fitting {
		all := profile.Tally{}
		err := l.eachLabel(ctx, a, func(_ int, label string) error {
			if label != "" && len(all) < profile.MaxPerColumn {
				all.Add(label, 0)
			}
			return nil
		})
		if err = cmp.Or(err, fileFault(l.name, l.fitLabels(all, all))); err != nil {
			return err
		}
	}
	out := make([]byte, field.Stride())
	return l.eachLabel(ctx, a, func(row int, label string) error {
		switch class, err := l.putTarget(field, out, 0, label, parsePlain); {
		case errors.Is(err, ErrSkipped):
			l.set.rows.Drop(row)
		case err != nil:
			return l.arrayFault(a, row, err)
		default:
			l.follow(class)
		}
		return field.Add(out)
	})
}

// eachLabel gives an array's labels as text, and NaN as none.
func (l *loader) eachLabel(ctx context.Context, a *Array, use func(row int, label string) error) error {
	return l.eachChunk(ctx, a, func(first int, chunk *tensor.Tensor) error {
		for i, label := range cellsOf(chunk) {
			if label == "NaN" {
				label = ""
			}
			if err := use(first+i, label); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l *loader) eachChunk(ctx context.Context, a *Array, use func(firstRow int, chunk *tensor.Tensor) error) error {
	next := a.chunks(l.name)
	for row := 0; ctx.Err() == nil; {
		chunk, err := next()
		if errors.Is(err, io.EOF) && row == a.Shape[0] {
			return nil
		} else if err != nil {
			return err
		} else if err := use(row, chunk); err != nil {
			return err
		}
		row += chunk.Shape()[0]
	}
	return ctx.Err()
}
