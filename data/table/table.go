// Package table reads CSV, TSV and JSON Lines, also gzipped, as people and their programs save them.
package table

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/internal/input"
	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/tabular"
)

// Options settles what a file leaves open. The zero value works everything out.
type Options struct {
	// Separator is one character, "tab" or "space".
	Separator string
	// Decimal is "." or ",".
	Decimal string
	// Encoding names one other than UTF-8, such as "windows-1252". A byte-order mark outranks it.
	Encoding string
	// Header says whether the first row names the columns.
	Header *bool
	// SkipRows counts the lines above the table.
	SkipRows int
}

// Validate checks the values that need no file to be checked.
func (o Options) Validate() error { return o.with(data.Want{}).Validate() }

func (o Options) with(want data.Want) tabular.Options {
	return tabular.Options{Separator: o.Separator, Decimal: o.Decimal, Encoding: o.Encoding, Header: o.Header, SkipRows: o.SkipRows, Want: want}
}

// File returns the table in a file or a named pipe.
func File(path string, o Options) data.Source { return source{name: path, options: o} }

// Pipe returns the table that a reader gives once. A stream takes each row as it arrives.
func Pipe(name string, r io.Reader, o Options) data.Source {
	return source{name: name, pipe: r, options: o}
}

// Section returns the table in bytes that can be read again.
func Section(name string, r *io.SectionReader, o Options) data.Source {
	return source{name: name, section: r, options: o}
}

type source struct {
	name    string
	pipe    io.Reader
	section *io.SectionReader
	options Options
}

func (s source) Name() string { return s.name }

func (s source) Open(ctx context.Context, want data.Want, content *data.Content) (err error) {
	p := &passes{name: s.name, options: s.options.with(want), content: content}
	content.Table = &data.Table{}
	var file input.File
	switch pipe := (input.Pipe{Name: s.name, Reader: s.pipe}); {
	case s.section != nil:
		return p.open(s.section)
	case s.pipe == nil && !input.IsPipe(s.name):
		file, err = input.Open(s.name)
	case !want.Stream:
		file, err = pipe.Spool(ctx, want.Scratch)
	default:
		live := pipe.Open(ctx)
		content.Closers, p.options.Live, p.options.Want.Widen = append(content.Closers, live), true, false
		if want.Settled != nil { // the first row may lack keys, so expect all that training had
			p.options.Want.Optional = slices.Concat(want.Header, pick.Without(want.Optional, want.Header))
		}
		return p.read(live)
	}
	if err != nil {
		return err
	}
	content.Closers = append(content.Closers, file)
	return p.open(file.SectionReader)
}

// passes reads one table again and again.
type passes struct {
	name    string
	file    *io.SectionReader
	options tabular.Options
	content *data.Content
	// unread is a reader that is still at its first row.
	unread *tabular.Reader
}

func (p *passes) open(file *io.SectionReader) error {
	p.file = file
	return p.read(io.NewSectionReader(file, 0, file.Size()))
}

// read fills in the content's table. Its Numbers serve every pass, and so remember the decimal mark.
func (p *passes) read(from io.Reader) error {
	r, err := tabular.Open(p.name, from, p.options)
	if err != nil {
		return err
	}
	r.Live, r.Start = p.options.Live, p.start
	p.unread, p.content.Notes, p.options.Want.Widen = r, r.Notes, false
	*p.content.Table = r.Table
	return nil
}

func (p *passes) start() (next func() (data.Line, error), err error) {
	r := p.unread
	if p.unread = nil; r == nil {
		if r, err = tabular.Open(p.name, io.NewSectionReader(p.file, 0, p.file.Size()), p.options); err != nil {
			return nil, err
		}
	}
	return func() (data.Line, error) {
		row, err := r.Next()
		if p.content.Notes = r.Notes; err != nil && errors.Is(err, data.ErrWider) {
			p.options.Layout = r.Wider
			if err = p.open(p.file); err == nil {
				err = data.ErrWider
			}
		}
		return data.Line{Number: row.Line, Cells: row.Cells, Unfinished: row.Unfinished}, err
	}, nil
}
