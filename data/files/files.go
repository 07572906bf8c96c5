// Package files picks the format of a path: a table, Parquet, arrays or pictures. It links them all, so a
// program that needs only one is smaller with that format's own package.
package files

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/data/internal/input"
	"github.com/onnxtrain/onnxtrain/data/parquet"
	"github.com/onnxtrain/onnxtrain/data/picture"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Source returns the data in a file, a folder, a named pipe or [Stdin]. The options apply if it is a table.
func Source(path string, o table.Options) data.Source {
	if path == Stdin {
		return Pipe("standard input", os.Stdin, o)
	}
	return source{name: path, options: o}
}

// Pipe returns the table or the arrays that a reader gives once.
func Pipe(name string, r io.Reader, o table.Options) data.Source {
	return source{name: name, pipe: r, options: o}
}

type source struct {
	name    string
	pipe    io.Reader
	options table.Options
}

func (s source) Name() string { return s.name }

func (s source) Open(ctx context.Context, want data.Want, content *data.Content) error {
	chosen, err := s.choose(ctx, want, content)
	if err != nil {
		return err
	}
	return chosen.Open(ctx, want, content)
}

func (s source) choose(ctx context.Context, want data.Want, content *data.Content) (_ data.Source, err error) {
	var file input.File
	switch info, _ := os.Stat(s.name); { // opening it reports the error
	case (s.pipe != nil || input.IsPipe(s.name)) && want.Stream:
		return table.Pipe(s.name, s.pipe, s.options), nil
	case s.pipe != nil || input.IsPipe(s.name):
		file, err = input.Pipe{Name: s.name, Reader: s.pipe}.Spool(ctx, want.Scratch)
	case info != nil && info.IsDir():
		return folder(s.name)
	case want.Lines != "" && strings.EqualFold(filepath.Ext(s.name), ".txt"):
		return table.Lines(s.name, want.Lines), nil
	case picture.Is(s.name):
		return picture.File(s.name), nil
	default:
		file, err = input.Open(s.name)
	}
	if err != nil {
		return nil, err
	}
	if content.Closers = append(content.Closers, file); array.Is(s.name, file.SectionReader) {
		return array.Section(s.name, file.SectionReader), nil
	}
	if parquet.Is(s.name, file) {
		return parquet.Section(s.name, file.SectionReader), nil
	}
	return table.Section(s.name, file.SectionReader, s.options), nil
}

// folder holds arrays, unless it has pictures in folders of their own or no array files.
func folder(path string) (data.Source, error) {
	pictures, err := picture.List(path)
	switch {
	case err != nil:
		return nil, err
	case len(array.List(path)) > 0 && !slices.ContainsFunc(pictures, func(file string) bool { return strings.Contains(file, "/") }):
		return array.Folder(path), nil
	case len(pictures) == 0:
		return nil, fault.File(path, "this folder holds no pictures (PNG, JPEG, WebP, BMP or TIFF) and no array files; for a table, give the file itself")
	}
	return picture.Folder(path), nil
}
