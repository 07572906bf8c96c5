// Package input opens the files and pipes that formats read.
package input

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

const maxBytes = 1 << 40

var errTooLarge = errors.New("the file is larger than the limit of 1 TiB")

// File is bytes that can be read more than once.
type File struct {
	*io.SectionReader
	io.Closer
}

// Open opens a regular file, and refuses one beyond the limit.
func Open(path string) (File, error) {
	file, err := os.Open(path)
	if err != nil {
		return File{}, fault.Path(path, err)
	}
	info, err := file.Stat()
	if err == nil && info.Size() > maxBytes {
		err = errTooLarge
	}
	if err != nil {
		return File{}, errors.Join(fault.Path(path, err), file.Close())
	}
	return File{io.NewSectionReader(file, 0, info.Size()), file}, nil
}

// IsPipe reports whether a path gives its bytes only once, as a named pipe or a device does.
func IsPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular() && !info.IsDir()
}

// Pipe is bytes that can be read once. With a nil Reader, Name is the path of a named pipe.
type Pipe struct {
	Name   string
	Reader io.Reader
}

// Open reads in the background, so that the end of ctx ends a read that would block. It returns at
// once, although opening a named pipe waits for its writer.
func (p Pipe) Open(ctx context.Context) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(p.copyTo(w)) }()
	return live{r, context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })}
}

func (p Pipe) copyTo(w io.Writer) error {
	if p.Reader == nil {
		file, err := os.Open(p.Name)
		if err != nil {
			return fault.Path("", err)
		}
		defer file.Close()
		p.Reader = file
	}
	_, err := io.Copy(w, p.Reader)
	return err
}

type live struct {
	*io.PipeReader
	stop func() bool
}

func (l live) Close() error {
	l.stop()
	return l.PipeReader.Close()
}

// Spool copies all of the pipe to a temporary file in a folder.
func (p Pipe) Spool(ctx context.Context, folder string) (File, error) {
	file, err := store.NewScratch(folder)
	if err != nil {
		return File{}, err
	}
	r := p.Open(ctx)
	defer r.Close()
	size, err := io.Copy(file, io.LimitReader(r, maxBytes+1))
	if size > maxBytes {
		err = fault.Path(p.Name, errTooLarge)
	}
	if err != nil {
		return File{}, errors.Join(err, file.Close())
	}
	return File{io.NewSectionReader(file, 0, size), file}, nil
}
