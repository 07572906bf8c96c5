package data

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Load reads and checks a whole source against a schema. With a nil schema it fits one, which keeps
// the labels and categories that the task's model has learned.
func Load(ctx context.Context, source Source, task Task, schema *Schema, o Options) (*Set, error) {
	return load(ctx, source, task, schema, o, o.budget())
}

// Fit returns the schema that [Load] would fit. It checks every row, and keeps none.
func Fit(ctx context.Context, source Source, task Task, o Options) (*Schema, []Note, error) {
	set, err := load(ctx, source, task, nil, o, store.Budget{Discard: true})
	if err != nil {
		return nil, nil, err
	}
	return set.schema, set.notes, set.Close()
}

func load(ctx context.Context, source Source, task Task, schema *Schema, o Options, budget store.Budget) (*Set, error) {
	l := &loader{budget: budget}
	if err := l.open(ctx, source, task, schema, o); err != nil {
		return nil, err
	}
	return l.load(ctx)
}

// loader reads one source under a contract.
type loader struct {
	*contract
	name    string
	content *Content
	notes   []Note
	// streamed says that rows are taken one by one, and partial that not all were seen beforehand.
	streamed, partial bool

	budget store.Budget
	set    *Set
	// To notice sorted data: previous is the latest row's class, runs counts its changes, and met holds each class.
	previous float64
	runs     int
	met      map[float64]bool
}

func (l *loader) notef(format string, args ...any) {
	l.notes = append(l.notes, Note{Source: l.name, Text: fmt.Sprintf(format, args...)})
}

func (l *loader) guessf(format string, args ...any) {
	l.notef(format, args...)
	l.notes[len(l.notes)-1].Guess = true
}

func (l *loader) faultf(format string, args ...any) error { return fault.File(l.name, format, args...) }

// allNotes returns the source's notes, and then the loader's.
func (l *loader) allNotes() (notes []Note) {
	for _, text := range l.content.Notes {
		notes = append(notes, Note{Source: l.name, Text: text})
	}
	return append(notes, l.notes...)
}

// open draws up the contract, and tells the source what is wanted of it.
func (l *loader) open(ctx context.Context, source Source, task Task, schema *Schema, o Options) (err error) {
	if l.contract, err = newContract(task, schema, o); err != nil {
		return err
	}
	l.name, o = source.Name(), l.options // the contract's options hold the schema's id column too
	known := l.schema
	if l.fitting && l.task.Schema != nil {
		known = l.task.Schema
	}
	want := Want{
		Names: o.names(), Decimal: known.Decimal, Scratch: o.Scratch, Stream: l.streamed, Gaps: l.schema.Missing == MissingFill || l.schema.Missing == MissingSkip,
		Widen: !l.streamed || !l.schema.firstRelease(), EveryRow: o.Unlabelled, Labelled: l.labelled(), Verbatim: l.verbatim(),
	}
	if text := l.sequences.text; text != nil && l.sequences.form == scripts && len(text.Columns) == 1 {
		want.Lines = text.Columns[0]
	}
	want.OnlyPNGAndJPEG = l.schema.firstRelease() && !o.Unlabelled
	if !known.Unnamed {
		want.Header, want.Names = l.schema.Header, append(want.Names, known.Header...)
	}
	// The options can name a file of targets for the training data alone.
	if len(o.Target) == 1 && (l.schema.Source == "" || l.schema.Source == filepath.Base(l.name)) {
		want.TargetFile = o.Target[0]
	}
	if l.streamed && len(l.schema.Inputs) > 0 {
		want.Settled, want.Optional, want.MinColumns = known.Header, known.Targets, len(known.columnNames())
	} else if l.streamed {
		if want.MinColumns = l.task.inputWidth(); l.task.Kind != graph.TargetNone && l.schema.Series == nil {
			want.Optional = l.expectedTargets()
		}
		if columns := len(known.columnNames()); columns > 0 { // An export's categories take one column each.
			want.MinColumns = min(want.MinColumns, columns)
		}
		if want.Gaps {
			want.Usual = known.columnNames()
		}
	}
	if l.content, err = open(ctx, source, want); err != nil {
		return err
	}
	if l.schema.Series != nil && l.content.Table == nil {
		return errors.Join(l.faultf("data.Options.Window makes windows of a table's rows, and these are arrays or pictures"), l.content.close())
	}
	if len(o.ImageAugment) > 0 && l.fitting && !o.Unlabelled && !slices.ContainsFunc(l.content.Arrays, func(a *Array) bool { return a.Picture != nil }) {
		return errors.Join(l.faultf("data.Options.ImageAugment changes pictures, and this is a table or arrays"), l.content.close())
	}
	l.findLabels()
	return nil
}

// names returns the columns that the options ask for.
func (o Options) names() []string {
	names := slices.Concat(o.Target, o.Columns, o.Drop, o.Categorical, o.Hash, o.Text, []string{o.Time, o.ID, o.Series, o.Weight})
	if len(o.Target) == 0 {
		names = append(names, pick.Without(targetNames, []string{"y"})...) // a cell that holds y may be a yes, and no header
	}
	return names
}

// load encodes the open content into a set, which then owns it.
func (l *loader) load(ctx context.Context) (set *Set, err error) {
	set = &Set{name: l.name, rows: &store.Rows{}, content: l.content, sequences: l.sequences, purpose: purposeOf(!l.options.Unlabelled)}
	l.set, l.met = set, map[float64]bool{}
	if l.content.Table != nil {
		err = l.loadTable(ctx)
	} else if l.sequences.text != nil {
		err = l.faultf("the model reads text, which needs a table or records, and a schema that was fitted to them")
	} else {
		err = l.loadArrays(ctx)
	}
	if err == nil {
		err = errors.Join(set.rows.Flush(), l.noteGaps())
	}
	if err == nil {
		err = errors.Join(l.refuseCopying(), l.averageWeights())
	}
	if err != nil {
		return nil, errors.Join(err, set.Close())
	}
	const shortestRun = 4
	set.sorted = len(l.met) > 1 && l.runs <= 2*len(l.met) && (set.Len() >= shortestRun*l.runs || l.content.Files != nil)
	if set.stepwise = l.task.State != nil; set.stepwise && set.spans == nil {
		for row := range set.rows.Stored {
			set.spans = append(set.spans, span{float64(row), float64(row + 1)})
		}
	}
	set.schema, set.notes = l.schema, l.allNotes()
	return set, nil
}

// reserve makes room for at most so many rows in the set's fields.
func (l *loader) reserve(rows int) error {
	stored := l.set.rows
	if err := stored.Check(rows); err != nil {
		return l.faultf("%w", err)
	}
	err := stored.Reserve(rows, l.budget)
	if stored.OnDisk() {
		l.notef("its rows exceed data.Options.MemoryMB, so they are read from disk through a shuffle buffer of %d rows", stored.BufferRows)
	}
	return err
}

// follow records the next row's class, to notice data that is sorted by label.
func (l *loader) follow(class float64) {
	const mostClasses = 1 << 18
	if l.runs == 0 || class != l.previous {
		if l.previous, l.runs = class, l.runs+1; len(l.met) < mostClasses {
			l.met[class] = true
		}
	}
}

// skip records that a row, counted among all of the source's, is left out.
func (l *loader) skip(row int) {
	l.set.left, l.set.skipped = l.set.left+1, append(l.set.skipped, row)
}

func (l *loader) noteGaps() error {
	switch kept, skipped := l.set.Len(), l.set.left; {
	case kept == 0 && l.classesToCome > 0:
		return l.faultf("no row has a label that the model has a class for")
	case kept == 0 && skipped > 0:
		return l.faultf("every row has a missing value, so skipping those leaves none: %w", ErrSkipped)
	case kept == 0:
		return fault.Empty(l.name)
	case skipped > l.classesToCome:
		l.notef("rows skipped for a missing value: %d", skipped-l.classesToCome)
	}
	if l.classesToCome > 0 {
		l.notef("rows left out while the model has no class for their label: %d", l.classesToCome)
	}
	if l.filled > 0 {
		l.notef("missing values filled in: %d", l.filled)
	}
	if l.unknown > 0 {
		l.notef("%d cells hold a category that the training data lacks; their one-hot values are all 0", l.unknown)
	}
	return nil
}

// loadTable reads a table at least twice: to learn its columns, and to encode them.
func (l *loader) loadTable(ctx context.Context) error {
	rows, err := l.study(ctx)
	if err != nil {
		return err
	}
	e, err := l.newEncoder(!l.options.Unlabelled)
	if err != nil {
		return err
	}
	if l.schema.Series != nil {
		return l.loadSeries(ctx, e, rows)
	}
	stored := l.set.rows
	stored.Fields = e.fields
	next, err := l.content.Table.Start()
	if err == nil {
		err = l.reserve(rows)
	}
	for err == nil {
		var line Line
		if line, err = next(); err == nil {
			err = errors.Join(l.storeLine(e, line, rows), ctx.Err())
		}
	}
	if errors.Is(err, io.EOF) && !IsBadRow(err) {
		return l.noteText(e.text)
	}
	return err
}

func (l *loader) storeLine(e *encoder, line Line, reserved int) error {
	if e.isLabelOnly(line) {
		return e.rowFault(line, e.id, errLabelOnly)
	}
	stored, err := l.set.rows, e.encodeInputs(line)
	if err == nil {
		err = e.encodeTarget(line)
	}
	switch {
	case errors.Is(err, ErrSkipped) || err != nil && !slices.ContainsFunc(line.Cells, func(text string) bool { return text != "" }) && l.options.Unlabelled:
		l.skip(stored.Stored + l.set.left)
		return nil
	case err != nil:
		return err
	case stored.Stored == reserved:
		return l.faultf("the data changed while it was read")
	case len(e.targets) == 1 && l.task.classifies() && !l.sequences.tagsWords():
		l.follow(e.lastTarget)
	}
	stored.Stored++
	return e.store(line)
}
