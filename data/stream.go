package data

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/onnxtrain/onnxtrain/internal/cell"
)

// Row is one encoded row.
type Row struct {
	// Line is its line in a file, or 0.
	Line int
	// ID is the text under [Options.ID], if any. LabelOnly says that the row has a label and no inputs.
	ID        string
	LabelOnly bool
	// Series is the text under [Options.Series]. The rows of a series still need [Series.Add].
	Series string
	// Batch holds the one row. Its target means nothing unless the row is Labelled.
	Batch    Batch
	Labelled bool
	// Time is the timestamp, in seconds if it was a date. It is 0 without [Options.Time].
	Time float64
}

// Stream gives a table's rows in order, in bounded memory.
type Stream struct {
	loader  *loader
	encoder *encoder
	next    func() (Line, error)
	// batch is a row as it is stored, and form the same as the model takes it.
	batch, form Batch
	place       Place
	// untried says that a pipe's columns were taken for numbers unseen, and no row has been read yet.
	untried bool
	// decimals is how many the last column has had in every row, or -1.
	decimals int
	// hasCut says that a text has been over the limit.
	hasCut bool
}

// OpenStream opens a table. It waits for a pipe's first row, and no longer. With a nil schema it fits
// one. While the model has classes to spare, a new label takes the next.
func OpenStream(ctx context.Context, source Source, task Task, schema *Schema, o Options) (*Stream, error) {
	s := &Stream{loader: &loader{streamed: true}}
	if err := s.loader.open(ctx, source, task, schema, o); err != nil {
		return nil, err
	}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stream) start(ctx context.Context) (err error) {
	l := s.loader
	if l.content.Table == nil {
		return l.faultf("a stream is a table; arrays and pictures can only be trained on by epochs")
	}
	if _, err := l.study(ctx); err != nil {
		return err
	}
	l.expectLabels()
	if s.encoder, err = l.newEncoder(!l.options.Unlabelled); err != nil {
		return err
	}
	if s.batch, err = newBatch(s.encoder.fields, 1); err != nil {
		return err
	}
	if s.form, err = l.sequences.finish(s.batch, forLoss); err != nil {
		return err
	}
	s.untried = l.fitting && s.Live()
	s.next, err = l.content.Table.Start()
	return err
}

// Name returns what messages call the stream.
func (s *Stream) Name() string { return s.loader.name }

// Live reports whether the rows come from a pipe, and cannot be read again.
func (s *Stream) Live() bool { return s.loader.content.Table.Live }

// Schema returns how the rows are encoded. It is a new value whenever a row has added to it.
func (s *Stream) Schema() *Schema { return s.loader.schema }

// Notes returns what the user should know about how the data is read. The end of a file may add one.
func (s *Stream) Notes() []Note { return s.loader.allNotes() }

// Form returns a batch of one row, for its names, types and shapes.
func (s *Stream) Form() Batch { return s.form }

// Place returns how far the stream has been read.
func (s *Stream) Place() Place { return s.place }

// Close closes the source.
func (s *Stream) Close() error { return s.loader.content.close() }

// Next returns the next row, whose memory the following call reuses, or io.EOF. After an error for
// which [IsBadRow] holds the stream goes on, unchanged by that row.
//
// A file's last line is left for a later start if it has no line ending and could still grow.
func (s *Stream) Next() (Row, error) {
	line, err := s.next()
	if line.Unfinished && !s.Live() && (err != nil || !s.isWhole(line.Cells)) {
		s.loader.notef("its last line has no line ending and may be half written, so it is not read yet; if it is complete, end it with a newline")
		return Row{}, io.EOF
	}
	if s.count(line, err); err != nil {
		return Row{}, err
	}
	row, err := s.encoder.row(line, s.batch)
	if s.untried && cell.IsWord(err) {
		return Row{}, fmt.Errorf("%w; if the column holds categories: %s", err, liveCategories)
	}
	if s.encoder.text.cut > 0 && !s.hasCut {
		s.hasCut = true
		s.loader.notef("line %d is cut to %d tokens (data.Options.MaxTokens), as any longer text will be", line.Number, s.loader.sequences.limit)
	}
	s.untried = s.untried && err != nil
	if l := s.loader; l.schema.Decimal == "" && s.encoder.table.Numbers.Mark() != "" && !l.schema.firstRelease() {
		l.schema = new(*l.schema) // a pipe shows its decimal mark only as its rows come
		l.schema.Decimal = s.encoder.table.Numbers.Mark()
	}
	return row, err
}
