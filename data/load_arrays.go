package data

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (s *Set) loadArrays(ctx context.Context, all []*array.Array, task Task, o Options) error {
	fitted := s.schema
	if fitted == nil {
		s.schema = &Schema{Version: schemaVersion}
	}
	as := newArrays(all)
	target, err := s.findTarget(as, task, o)
	if err != nil {
		return err
	}
	needsTarget := !o.Unlabelled && task.Kind != None && s.schema.TargetInput == ""
	if len(all) == 1 && target == nil && isMatrix(all[0]) && all[0].Shape[1] != Width(task.Inputs[0]) && (needsTarget || len(s.schema.Inputs) > 0) {
		s.schema = fitted
		return s.loadMatrix(ctx, all[0], task, o)
	}
	if needsTarget && target == nil {
		return fault.File(s.path, "there is no target among %v; name its array in data.target, or keep it in a file beside this one, as y.npy beside x.npy", as)
	}
	inputs, err := s.takeInputs(as, task, o, target)
	if err != nil {
		return err
	}
	l := arrayLoader{set: s, task: task, options: o, fitting: fitted == nil}
	if !needsTarget {
		target = nil
	}
	return l.load(ctx, inputs, target)
}

func isMatrix(a *array.Array) bool { return a.Err == nil && a.Text == nil && len(a.Shape) == 2 }

func (s *Set) findTarget(as *arrays, task Task, o Options) (*array.Array, error) {
	if task.Kind == None {
		return nil, nil
	}
	if len(o.Target) > 0 && task.Kind != Classes {
		if input, ok := task.input(o.Target[0]); ok {
			s.schema.TargetInput = input.Name
			return nil, nil
		}
	}
	if len(as.all) != 1 {
		if len(o.Target) > 1 {
			return nil, fault.File(s.path, "data.target lists %d names, and an array file has one target; it holds %v", len(o.Target), as)
		}
		return as.takeTarget(task, o), nil
	}
	path := s.targetFile(o)
	if path == "" || o.Unlabelled {
		return nil, nil
	}
	found, err := s.readArrays(path)
	if err != nil {
		return nil, err
	} else if len(found) != 1 {
		return nil, fault.File(path, "a file of targets must hold one array, and this holds %d", len(found))
	}
	s.notef("the targets come from %s", fault.Printable(path))
	return found[0], nil
}

// loadMatrix reads a lone array of two dimensions as a table without a header.
func (s *Set) loadMatrix(ctx context.Context, a *array.Array, task Task, o Options) error {
	file, err := s.newScratch(o.Scratch)
	if err != nil {
		return err
	}
	w, columns := bufio.NewWriter(file), a.Shape[1]
	err = s.eachChunk(ctx, a, func(_ int, chunk *tensor.Tensor) error {
		for i := range chunk.Len() {
			end := byte(',')
			if (i+1)%columns == 0 {
				end = '\n'
			}
			_, _ = w.Write(append(strconv.AppendFloat(w.AvailableBuffer(), chunk.At(i), 'f', -1, 64), end)) // Flush reports it
		}
		return nil
	})
	size, seekErr := int64(0), w.Flush()
	if seekErr == nil {
		size, seekErr = file.Seek(0, io.SeekCurrent)
	}
	if err = errors.Join(err, seekErr); err != nil {
		return err
	}
	o.Separator, o.Decimal, o.Encoding, o.Header, o.SkipRows = ",", ".", "", new(false), 0
	return s.loadTable(ctx, &source{path: s.path, data: io.NewSectionReader(file, 0, size), options: o.tableOptions(nil)}, task, o)
}

// eachChunk passes over an array a few rows at a time.
func (s *Set) eachChunk(ctx context.Context, a *array.Array, use func(firstRow int, chunk *tensor.Tensor) error) error {
	const chunkBytes = 1 << 20
	rowBytes := product(a.Shape[1:]) * a.DType.Size()
	if rowBytes == 0 || rowBytes > maxRowBytes {
		return fault.File(s.path, "one row of %v takes %d bytes; it must be between 1 byte and 1 GiB", a, rowBytes)
	}
	buffer, err := tensor.Zeros(a.DType, append([]int{min(max(chunkBytes/rowBytes, 1), a.Shape[0])}, a.Shape[1:]...)...)
	if err != nil {
		return fileFault(s.path, err)
	}
	r, err := a.Open()
	for row := 0; err == nil && row < a.Shape[0]; row += buffer.Shape()[0] {
		chunk, _ := buffer.Slice(0, min(buffer.Shape()[0], a.Shape[0]-row)) // within the buffer
		if _, err = io.ReadFull(r, chunk.Bytes()); err != nil {
			break
		}
		if err := errors.Join(ctx.Err(), use(row, chunk)); err != nil {
			return err
		}
	}
	if err == nil && a.At == nil {
		_, err = io.Copy(io.Discard, io.LimitReader(r, 1)) // an archive compares its checksum at the end
	}
	if err != nil {
		return fault.File(s.path, "%v is damaged: %w", a, err)
	}
	return nil
}

// mirrorTarget makes an input serve as the target too, where the schema says so.
func (s *Set) mirrorTarget(task Task, o Options) {
	i := slices.IndexFunc(s.fields, func(f *field) bool { return f.name == s.schema.TargetInput })
	if i < 0 || o.Unlabelled {
		return
	}
	target := *s.fields[i]
	target.form = task.mirror(target.form)
	s.fields = append(s.fields, &target)
}
