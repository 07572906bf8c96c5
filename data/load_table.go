package data

import (
	"context"
	"errors"
	"io"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// loadTable reads a table twice: once to learn its columns, and once to encode them.
func (s *Set) loadTable(ctx context.Context, src *source, task Task, o Options) error {
	r, err := src.open()
	if err != nil {
		return err
	}
	rows, notes := 0, []string(nil)
	pass := func(how scan) (*profile, error) {
		p, err := src.profile(ctx, how)
		if err == nil {
			rows = p.rows
		}
		return p, err
	}
	if s.schema == nil || len(s.schema.Inputs) == 0 {
		f := &fitter{task: task, options: o.keeping(s.schema), table: r, scan: pass}
		s.schema, err = f.fit()
		notes, s.doubts = f.notes, f.doubts
	} else {
		_, err = pass(scan{})
	}
	if err != nil {
		return err
	}
	for _, note := range notes {
		s.notef("%s", note)
	}
	e, err := newEncoder(r, task, o, s.schema)
	if err != nil {
		return err
	}
	return s.encodeTable(ctx, e, rows)
}

// keeping returns options that hold on to the labels of a run that was trained on another kind of data.
func (o Options) keeping(schema *Schema) Options {
	if schema != nil && len(schema.Inputs) == 0 && len(schema.Labels) > 0 {
		o.Classes = schema.Labels
	}
	return o
}

func (s *Set) encodeTable(ctx context.Context, e *encoder, rows int) error {
	for _, f := range e.forms {
		s.fields = append(s.fields, &field{form: f, stride: f.size()})
	}
	stores, err := s.newStores(rows, e.options)
	if err != nil {
		return err
	}
	out := make([][]byte, len(e.forms))
	for i, f := range e.forms {
		out[i] = make([]byte, f.size())
	}
	skipped := 0
	for ctx.Err() == nil {
		err := e.encodeNext(out)
		if errors.Is(err, ErrSkipped) {
			if e.options.Unlabelled {
				s.skipped = append(s.skipped, s.stored+skipped)
			}
			skipped++
			continue
		} else if errors.Is(err, io.EOF) {
			return errors.Join(flush(stores...), s.finishTable(e, skipped))
		}
		for i := 0; err == nil && i < len(stores); i++ {
			err = stores[i].add(out[i])
		}
		if err != nil {
			return err
		}
		s.stored++
	}
	return ctx.Err()
}

func (e *encoder) encodeNext(out [][]byte) error {
	row, err := e.table.Next()
	if err != nil {
		return err
	}
	if err := e.encodeInputs(row, out); err != nil {
		return err
	}
	return e.encodeTarget(row, out)
}

func (s *Set) finishTable(e *encoder, skipped int) error {
	for _, note := range e.table.Notes {
		s.notef("%s", note)
	}
	if e.unknown > 0 && e.options.Missing != MissingSkip {
		s.notef("%d cells hold a category that the training data lacks; their one-hot values are all 0", e.unknown)
	}
	s.members, s.sorted = fullBitset(s.stored), e.labeller != nil && e.labeller.sorted()
	return s.noteGaps(s.stored, skipped, e.filled)
}

func (s *Set) noteGaps(kept, skipped, filled int) error {
	switch {
	case kept == 0 && skipped > 0:
		return fault.File(s.path, "every row has a missing value, so skipping those leaves none")
	case kept == 0:
		return tabular.ErrEmpty(s.path)
	case skipped > 0:
		s.notef("rows skipped for a missing value: %d", skipped)
	}
	if filled > 0 {
		s.notef("missing values filled in: %d", filled)
	}
	return nil
}
