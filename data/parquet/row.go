package parquet

import (
	"slices"
	"strings"

	pq "github.com/parquet-go/parquet-go"
)

// rowWriter puts a row's lists and structs together again. Parquet keeps only their leaves: a value's
// definition level says how much of its path is there, and its repetition level which list it continues.
type rowWriter struct {
	root *pq.Column
	// values holds what is left of the row, for each leaf.
	values [][]pq.Value
	text   []byte
}

// line returns a row as JSON, valid until the next call, and whether the row's columns agreed.
func (w *rowWriter) line(row pq.Row) (line []byte, whole bool) {
	row.Range(func(leaf int, values []pq.Value) bool {
		w.values[leaf] = values
		return true
	})
	if slices.ContainsFunc(w.values, func(values []pq.Value) bool { return len(values) == 0 }) {
		return nil, false
	}
	w.text = w.text[:0]
	w.object(w.root)
	w.text = append(w.text, '\n')
	return w.text, !slices.ContainsFunc(w.values, func(values []pq.Value) bool { return len(values) > 0 })
}

// object writes a struct. One that is null has null in each field, so that it adds no column.
func (w *rowWriter) object(c *pq.Column) {
	w.text = append(w.text, '{')
	start := len(w.text)
	for _, field := range c.Columns() {
		if strings.HasPrefix(field.Name(), "__index_level_") { // pandas' index, where it has no name
			w.skip(field)
			continue
		}
		if len(w.text) > start {
			w.text = append(w.text, ',')
		}
		w.text = append(appendJSON(w.text, field.Name()), ':')
		if field.Repeated() {
			w.list(field, field)
		} else {
			w.value(field)
		}
	}
	w.text = append(w.text, '}')
}

func (w *rowWriter) value(c *pq.Column) {
	switch fields := c.Columns(); {
	case c.Leaf():
		w.text = appendValue(w.text, w.next(c)[0], c.Type())
		w.skip(c)
	case len(fields) != 1 || !fields[0].Repeated():
		w.object(c)
	case len(fields[0].Columns()) == 1 && !fields[0].Columns()[0].Repeated():
		w.list(fields[0], fields[0].Columns()[0])
	default: // a map, or a list as early writers stored it
		w.list(fields[0], fields[0])
	}
}

// list writes the item of each repetition. A null list is an empty one.
func (w *rowWriter) list(repeated, item *pq.Column) {
	if w.next(repeated)[0].DefinitionLevel() < repeated.MaxDefinitionLevel() {
		w.skip(repeated)
		w.text = append(w.text, "[]"...)
		return
	}
	w.text = append(w.text, '[')
	for {
		w.value(item)
		if next := w.next(repeated); len(next) == 0 || next[0].RepetitionLevel() < repeated.MaxRepetitionLevel() {
			break
		}
		w.text = append(w.text, ',')
	}
	w.text = append(w.text, ']')
}

// next returns what is left of a column's first leaf.
func (w *rowWriter) next(c *pq.Column) []pq.Value {
	for !c.Leaf() {
		c = c.Columns()[0]
	}
	return w.values[c.Index()]
}

// skip drops one value of each leaf of a column.
func (w *rowWriter) skip(c *pq.Column) {
	if c.Leaf() {
		w.values[c.Index()] = w.values[c.Index()][1:]
	}
	for _, field := range c.Columns() {
		w.skip(field)
	}
}
