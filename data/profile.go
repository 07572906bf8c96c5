package data

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"

	cells "github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// Limits on the different values that are kept while a table is read.
const (
	maxValuesPerColumn = 1 << 18
	maxValuesPerTable  = 1 << 21
	maxValueBytes      = 1 << 28
)

// columnProfile is what one pass over a table learns about a column.
type columnProfile struct {
	numbers, words, placeholders, missing int
	// firstGap is the first line on which the value is missing or a placeholder.
	firstGap int
	// values holds the words and placeholders, and the numbers if keepsNumbers.
	values       tally
	keepsNumbers bool
	overflowed   bool

	parsed         int
	sum, low, high float64
	fractions      bool
}

// textual reports whether the column holds categories. A few words among numbers are damage.
func (c *columnProfile) textual() bool { return c.words > c.numbers }

func (c *columnProfile) empty() bool { return c.numbers+c.words+c.placeholders == 0 }

// scan says how to pass over a table.
type scan struct {
	// keep lists the columns whose numbers are tallied like words.
	keep []int
	// fewNumbers tallies no more numbers than could be labels.
	fewNumbers bool
	// complete lists the columns in which a missing value makes the row count for nothing.
	complete []int
	// streamed passes over damaged rows, and reads no more than the top of a long file.
	streamed bool
}

const (
	streamProfileRows = 200_000
	fewNumbers        = 1024
)

// profile is what one pass over a table learns.
type profile struct {
	columns []columnProfile
	rows    int
	// partial says that there may be more rows, with values that were not seen.
	partial bool

	fewNumbers         bool
	values, valueBytes int
}

func newProfile(columns int, keep []int) *profile {
	p := &profile{columns: make([]columnProfile, columns)}
	for _, column := range keep {
		p.columns[column].keepsNumbers = true
	}
	return p
}

func (s scan) run(ctx context.Context, r *tabular.Reader) (*profile, error) {
	p := newProfile(len(r.Columns), s.keep)
	p.fewNumbers = s.fewNumbers
	for !p.partial {
		row, err := r.Next()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, io.EOF):
			return p, nil
		case s.streamed && fault.IsRow(err):
		case s.streamed && err != nil: // the rows before the damage are still to be learned from
			return p, nil
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(s.complete, func(column int) bool { return isGap(row.Cells[column]) }):
			p.add(row, r.Numbers)
			p.partial = s.streamed && p.rows == streamProfileRows
		}
	}
	return p, nil
}

func isGap(cell string) bool { return cells.IsMissing(cell) || cells.IsPlaceholder(cell) }

func (p *profile) add(row tabular.Row, numbers *cells.Numbers) {
	p.rows++
	for i, cell := range row.Cells {
		c := &p.columns[i]
		value, err := numbers.Parse(i, cell)
		switch {
		case err == nil || cells.IsNumber(cell):
			c.addNumber(value, err == nil)
			if !c.keepsNumbers || p.fewNumbers && len(c.values) > fewNumbers {
				continue
			}
		case cells.IsMissing(cell):
			c.addGap(&c.missing, row.Line)
			continue
		case cells.IsPlaceholder(cell):
			c.addGap(&c.placeholders, row.Line)
		default:
			c.words++
		}
		p.tally(c, cell, row.Line)
	}
}

func (c *columnProfile) addGap(count *int, line int) {
	if *count++; c.firstGap == 0 {
		c.firstGap = line
	}
}

func (c *columnProfile) addNumber(value float64, known bool) {
	if c.numbers++; !known || math.Abs(value) > math.MaxFloat32 {
		return
	}
	if c.parsed == 0 {
		c.low, c.high = value, value
	}
	c.parsed++
	c.sum, c.low, c.high = c.sum+value, min(c.low, value), max(c.high, value)
	c.fractions = c.fractions || value != math.Trunc(value)
}

func (p *profile) tally(c *columnProfile, cell string, line int) {
	if c.values[cell] == nil {
		if len(c.values) == maxValuesPerColumn || p.values == maxValuesPerTable || p.valueBytes > maxValueBytes {
			c.overflowed = true
			return
		}
		p.values, p.valueBytes = p.values+1, p.valueBytes+len(cell)
	}
	if c.values == nil {
		c.values = tally{}
	}
	c.values.add(cell, line)
}

// present returns the column's values without its placeholders.
func (c *columnProfile) present() tally {
	values := tally{}
	for value, s := range c.values {
		if !cells.IsPlaceholder(value) {
			values[value] = s
		}
	}
	return values
}

// unfit says why a column of words cannot be meant as categories, or nothing if it can.
func (c *columnProfile) unfit() string {
	const fewRows = 20
	times, units := 0, map[string]int{}
	for value, s := range c.values {
		if cells.LooksLikeTime(value) {
			times += s.count
		} else if unit := cells.Unit(value); unit != "" {
			units[unit]++
		}
	}
	for unit, values := range units {
		if values == len(c.present()) && values > 2 && unit != "th" {
			return "numbers with the unit " + fault.Quote(unit)
		}
	}
	switch {
	case times*2 > c.words:
		return "dates or times"
	case c.overflowed || c.words >= fewRows && len(c.values)*10 > c.words*9:
		return "a different text in nearly every row"
	}
	return ""
}
