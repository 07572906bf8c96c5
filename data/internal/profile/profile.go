// Package profile learns what a table's columns hold: numbers or words, which ones, and where none.
package profile

import (
	"math"
	"regexp"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Limits on the different values that are kept.
const (
	MaxPerColumn = 1 << 18
	MaxPerTable  = 1 << 21
	maxBytes     = 1 << 28
)

// Times is what [Column.Unfit] says of a column of timestamps.
const Times = "dates or times"

// IsGap reports whether a cell stands for no value, unless it is known as a category.
func IsGap(text string) bool { return cell.IsMissing(text) || cell.IsPlaceholder(text) }

// Range describes numbers.
type Range struct {
	Count          int
	Sum, Low, High float64
	Fractions      bool
}

// Add takes in a number that a float32 has room for, and ignores any other.
func (r *Range) Add(value float64) {
	if !(math.Abs(value) <= math.MaxFloat32) {
		return
	}
	if r.Count++; r.Count == 1 || value < r.Low {
		r.Low = value
	}
	if r.Count == 1 || value > r.High {
		r.High = value
	}
	r.Sum += value
	r.Fractions = r.Fractions || value != math.Trunc(value)
}

// Blurred reports whether a float of the given precision would round the numbers, and leave fewer
// than fewSteps different values between the lowest and the highest.
func (r *Range) Blurred(bits int, fewSteps float64) bool {
	_, exponent := math.Frexp(max(-r.Low, r.High))
	step := math.Ldexp(1, exponent-bits)
	// A spread below 1e-12 of the size is the rounding error of a constant.
	return (r.Fractions || step > 1) && r.High-r.Low < fewSteps*step && r.High-r.Low > math.Ldexp(1e-12, exponent)
}

// Column is what one pass over a table learns about a column.
type Column struct {
	Numbers, Words, Placeholders, Missing int
	// FirstGap is the first line on which the value is missing or a placeholder.
	FirstGap int
	// Values holds every cell that is not empty, but numbers only up to KeepNumbers different ones.
	Values      Tally
	KeepNumbers int
	Overflowed  bool
	// CodeNA says that NA is one of the words.
	CodeNA bool
	Range
}

// Textual reports whether the column holds categories. A few words among numbers are damage.
func (c *Column) Textual() bool { return c.Words > c.Numbers }

// Empty reports whether no row has a value.
func (c *Column) Empty() bool { return c.Numbers+c.Words+c.Placeholders == 0 }

// Present returns the values that are no gaps. With placeholders, those such as "?" count too.
func (c *Column) Present(placeholders bool) Tally {
	return c.Values.Where(func(value string) bool {
		return !IsGap(value) || placeholders && cell.IsPlaceholder(value) || c.CodeNA && value == "NA"
	})
}

var shortCode = regexp.MustCompile(`^[A-Z]{2}$`)

// AdmitNA takes NA for a word if all the others are codes of two capitals, as for North America or Namibia.
func (c *Column) AdmitNA() {
	if na := c.Values["NA"]; na != nil && c.Textual() && len(c.Present(false).Where(shortCode.MatchString)) == len(c.Present(false)) {
		c.CodeNA, c.Missing, c.Words = true, c.Missing-na.Count, c.Words+na.Count
	}
}

// Unfit says why a column of words cannot be meant as categories, or nothing if it can.
func (c *Column) Unfit() string {
	const fewRows = 20
	times, units, present := 0, map[string]int{}, c.Present(false)
	for value, s := range present {
		if cell.LooksLikeTime(value) {
			times += s.Count
		} else if unit := cell.Unit(value); unit != "" {
			units[unit]++
		}
	}
	for unit, values := range units {
		if values == len(present) && values > 2 && unit != "th" {
			return "numbers with the unit " + fault.Quote(unit)
		}
	}
	switch {
	case times*2 > c.Words:
		return Times
	case c.Overflowed || c.Words >= fewRows && len(present)*10 > c.Words*9:
		return "a different text in nearly every row"
	}
	return ""
}

// Table is what one pass learns about all columns.
type Table struct {
	Columns []Column
	Rows    int

	values, bytes int
}

// Add takes in a row. Parse reads one of its cells as a number. Empty cells count as gaps, unless the
// row only brings the label of an earlier one.
func (t *Table) Add(line int, cells []string, labelOnly bool, parse func(column int, cell string) (float64, error)) {
	t.Rows++
	for i, text := range cells {
		if text == "" && labelOnly {
			continue
		}
		c := &t.Columns[i]
		value, err := parse(i, text)
		if err == nil {
			c.Add(value)
		}
		switch {
		case err == nil || cell.IsNumber(text):
			if c.Numbers++; len(c.Values) >= c.KeepNumbers {
				continue
			}
		case cell.IsMissing(text):
			c.addGap(&c.Missing, line)
		case cell.IsPlaceholder(text):
			c.addGap(&c.Placeholders, line)
		default:
			c.Words++
		}
		if text != "" {
			t.tally(c, text, line)
		}
	}
}

func (c *Column) addGap(count *int, line int) {
	if *count++; c.FirstGap == 0 {
		c.FirstGap = line
	}
}

func (t *Table) tally(c *Column, text string, line int) {
	if c.Values[text] == nil {
		if len(c.Values) == MaxPerColumn || t.values == MaxPerTable || t.bytes > maxBytes {
			c.Overflowed = true
			return
		}
		t.values, t.bytes = t.values+1, t.bytes+len(text)
	}
	if c.Values == nil {
		c.Values = Tally{}
	}
	c.Values.Add(text, line)
}
