package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/array"
	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// Stream gives a table's rows in order, in bounded memory.
type Stream struct {
	// Live says that the rows come from a pipe, and cannot be read again.
	Live bool

	input   io.Closer
	encoder *encoder
	notes   []string
	clock   int
	// untried says that every column was taken for numbers, and no row has borne that out yet.
	untried bool
	place   Place
	batch   Batch
	out     [][]byte
}

// Record is one row of a stream.
type Record struct {
	Line int
	// Batch holds the one row. Its target means nothing unless the row is Labelled.
	Batch    Batch
	Labelled bool
	// Time is the timestamp, in seconds if it was a date. It is 0 without data.time.
	Time float64
}

// OpenStream opens a file, a named pipe or [Stdin]. It waits for a pipe's first row, and no longer.
// With a nil schema it fits one. The stream adds to the schema any labels that it meets later.
func OpenStream(ctx context.Context, path string, task Task, o Options, schema *Schema) (*Stream, error) {
	if err := errors.Join(o.Validate(), task.checkInputs(o.Inputs)); err != nil {
		return nil, err
	}
	s := &Stream{Live: isLive(path), clock: -1}
	f := &fitter{task: task, options: o.keeping(schema), streamed: true}
	err := s.openTable(ctx, path, f, schema)
	if err == nil {
		err = s.prepare(f, schema)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Stream) openTable(ctx context.Context, path string, f *fitter, schema *Schema) (err error) {
	options := f.options.tableOptions(schema)
	if options.Live, options.MinColumns = s.Live, f.inputWidth(); f.task.Kind != None {
		options.Optional = f.targetPatterns()
	}
	if schema != nil {
		options.Optional, options.MinColumns = schema.Targets, len(schema.columnNames())
		if s.Live && !schema.Unnamed { // a pipe's first row may be a bad one
			options.Optional = slices.Concat(schema.Header, without(schema.Targets, schema.Header))
		}
		options.Settled = schema.Header
	}
	if s.Live {
		pipe := openLive(ctx, path, f.options.Input)
		if s.input = pipe; path == Stdin {
			path = stdinName
		}
		f.table, err = tabular.Open(path, pipe, options)
		return err
	}
	file, data, err := openFile(path)
	if err != nil {
		return err
	}
	s.input = file
	if info, err := os.Stat(path); err == nil && info.IsDir() || array.Is(path, data) {
		return fault.File(path, "a stream is CSV, TSV or JSON Lines; use trainer train for arrays and pictures")
	}
	src := &source{path: path, data: data, options: options}
	f.scan = func(how scan) (*profile, error) { return src.profile(ctx, how) }
	f.table, err = src.open()
	return err
}

func (s *Stream) prepare(f *fitter, schema *Schema) (err error) {
	if schema == nil || len(schema.Inputs) == 0 {
		schema, err = f.fit()
		s.untried = s.Live
	} else if f.names = newNames(f.table.Columns); f.scan != nil {
		_, err = f.scan(scan{streamed: true}) // to learn the decimal mark
	}
	if err != nil {
		return err
	}
	if b, err := bind(f.table, schema); err == nil && len(schema.Targets) > 0 && len(b.absent(schema.Targets)) == len(schema.Targets) {
		f.options.Unlabelled = true
		f.notef("there is no column %s, so the rows are only predicted", fault.List(schema.Targets))
	}
	for _, note := range slices.Concat(f.table.Notes, f.notes) {
		s.notes = append(s.notes, fault.Printable(f.table.File)+": "+note)
	}
	if n := len(schema.Labels); 0 < n && n < f.task.Classes() && len(f.options.Classes) == 0 {
		schema.OpenLabels = true // the model has classes to spare
	}
	if s.encoder, err = newEncoder(f.table, f.task, f.options, schema); err != nil {
		return err
	}
	if f.options.Time != "" {
		columns, err := f.pick("data.time", []string{f.options.Time})
		if err != nil {
			return err
		}
		s.clock = columns[0]
	}
	s.batch = Batch{}
	for _, form := range s.encoder.forms {
		if s.batch[form.name], err = form.zeros(1); err != nil {
			return err
		}
		s.out = append(s.out, s.batch[form.name].Bytes())
	}
	return nil
}

// Schema returns how the rows are encoded.
func (s *Stream) Schema() *Schema { return s.encoder.schema }

// Notes returns what the user should know about how the data is read.
func (s *Stream) Notes() []string { return s.notes }

// Form returns a batch of one row, for its names, types and shapes.
func (s *Stream) Form() Batch { return s.batch }

// Name returns what messages call the stream.
func (s *Stream) Name() string { return s.encoder.table.File }

// Next returns the next row, whose memory the following call reuses, or io.EOF. After an error for
// which [IsBadRow] holds the stream goes on, unchanged by that row.
func (s *Stream) Next() (Record, error) {
	e := s.encoder
	row, err := s.nextRow()
	if err != nil {
		return Record{}, err
	}
	record := Record{Line: row.Line, Batch: s.batch, Labelled: !e.options.Unlabelled && e.labelled(row)}
	if s.clock >= 0 {
		if record.Time, err = s.readTime(row.Cells[s.clock]); err != nil {
			return Record{}, e.rowFault(row, s.clock, err)
		}
	}
	if err := e.encodeInputs(row, s.out); s.untried && cells.IsWord(err) {
		return Record{}, fmt.Errorf("%w; if the column holds categories: %s", err, liveCategories)
	} else if err != nil {
		return Record{}, err
	}
	if s.untried = false; record.Labelled {
		err = e.encodeTarget(row, s.out)
	}
	return record, err
}

func (s *Stream) readTime(cell string) (float64, error) {
	if cells.IsNumber(cell) {
		return s.encoder.table.Numbers.Parse(s.clock, cell)
	}
	return cells.ParseTime(cell)
}

// Close closes the file.
func (s *Stream) Close() error {
	if s.input == nil {
		return nil
	}
	return s.input.Close()
}

// IsBadRow reports whether an error is confined to one row of a table.
func IsBadRow(err error) bool { return fault.IsRow(err) }
