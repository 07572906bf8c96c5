package data

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// source is a table that can be read more than once.
type source struct {
	path    string
	data    *io.SectionReader
	options tabular.Options
	// numbers carries what earlier passes learned about decimal marks.
	numbers *cells.Numbers
}

func (s *source) open() (*tabular.Reader, error) {
	r, err := tabular.Open(s.path, io.NewSectionReader(s.data, 0, s.data.Size()), s.options)
	if err != nil {
		return nil, err
	}
	if s.numbers == nil {
		s.numbers = r.Numbers
	}
	r.Numbers = s.numbers
	return r, nil
}

func (s *source) profile(ctx context.Context, how scan) (*profile, error) {
	r, err := s.open()
	if err != nil {
		return nil, err
	}
	return how.run(ctx, r)
}

// openFile opens a regular file, and refuses one beyond the limit.
func openFile(path string) (*os.File, *io.SectionReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, fileFault(path, err)
	}
	info, err := file.Stat()
	if err == nil && info.Size() > tabular.MaxFileBytes {
		err = errFileTooLarge
	}
	if err != nil {
		return nil, nil, errors.Join(fileFault(path, err), file.Close())
	}
	return file, io.NewSectionReader(file, 0, info.Size()), nil
}

var errFileTooLarge = errors.New("the file is larger than the limit of 1 TiB")

func fileFault(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return &fault.Error{File: path, Err: err}
}
