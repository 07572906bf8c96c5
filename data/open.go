// Package data turns the files that people have into batches that fit a model.
//
// [Open] reads and checks a whole table, array file or folder of pictures, and gives a [Set] that
// can be read in any order. [OpenStream] gives a table's rows one by one, as they arrive. Both fit a
// [Schema] to the first data they see, so that later files are read the same way.
package data

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/data/picture"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

const stdinName = "standard input"

// Open reads and checks a file or folder. With a nil schema it fits one to the data.
func Open(ctx context.Context, path string, task Task, o Options, schema *Schema) (*Set, error) {
	if err := errors.Join(o.Validate(), task.checkInputs(o.Inputs)); err != nil {
		return nil, err
	}
	s := &Set{path: path, schema: schema}
	if err := s.load(ctx, task, o); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Set) load(ctx context.Context, task Task, o Options) error {
	if info, err := os.Stat(s.path); err == nil && info.IsDir() {
		return s.loadFolder(ctx, task, o)
	}
	if picture.Is(s.path) {
		s.files = []string{filepath.Base(s.path)}
		return s.loadPictures(ctx, filepath.Dir(s.path), task, o)
	}
	data, err := s.openData(ctx, o)
	if err != nil {
		return err
	}
	if array.Is(s.path, data) {
		arrays, err := array.Read(s.path, data)
		if err != nil {
			return fileFault(s.path, err)
		}
		return s.loadArrays(ctx, arrays, task, o)
	}
	return s.loadTable(ctx, &source{path: s.path, data: data, options: o.tableOptions(s.schema)}, task, o)
}

func (s *Set) loadFolder(ctx context.Context, task Task, o Options) error {
	files, others, err := picture.List(s.path)
	switch paths := arrayFiles(s.path); {
	case err != nil:
		return &Error{File: s.path, Err: err}
	case len(paths) > 0 && !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(file, "/") }):
		arrays, err := s.readArrays(paths...)
		if err != nil {
			return err
		}
		return s.loadArrays(ctx, arrays, task, o)
	case len(files) == 0:
		return fault.File(s.path, "this folder holds no PNG or JPEG pictures and no array files; for a table, give the file itself")
	case others > 0:
		s.notef("files left out because they are not PNG or JPEG: %d", others)
	}
	s.files = files
	return s.loadPictures(ctx, s.path, task, o)
}

// openData makes the set's file readable more than once. A pipe is copied to a temporary file.
func (s *Set) openData(ctx context.Context, o Options) (*io.SectionReader, error) {
	if !isLive(s.path) {
		file, data, err := openFile(s.path)
		if err == nil {
			s.closers = append(s.closers, file)
		}
		return data, err
	}
	pipe := openLive(ctx, s.path, o.Input)
	defer pipe.Close()
	if s.path == Stdin {
		s.path = stdinName
	}
	file, err := s.newScratch(o.Scratch)
	if err != nil {
		return nil, err
	}
	size, err := io.Copy(file, io.LimitReader(pipe, tabular.MaxFileBytes+1))
	if size > tabular.MaxFileBytes {
		return nil, fileFault(s.path, errFileTooLarge)
	}
	return io.NewSectionReader(file, 0, size), err
}

// isLive reports whether a path gives its bytes only once, as a pipe or a device does.
func isLive(path string) bool {
	info, err := os.Stat(path)
	return path == Stdin || err == nil && !info.Mode().IsRegular() && !info.IsDir()
}
