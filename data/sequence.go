package data

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
)

// followLengths returns the schema with each JSON array as long as it is in this table, where the
// model takes any length. Elsewhere a longer array is an error, since its end would go unread.
func followLengths(r *tabular.Reader, task Task, o Options, schema *Schema) (*Schema, error) {
	followed, here := *schema, newNames(r.Columns)
	followed.Inputs = slices.Clone(schema.Inputs)
	// A target for each position would have to change its length too.
	targetStays := o.Unlabelled || len(schema.Targets) == 1
	for i, input := range schema.Inputs {
		spec, _ := task.input(input.Name)
		if key, ok := wholeArray(input.Columns, schema.Header); ok && targetStays && len(spec.Shape) == 2 && Width(spec) == 0 {
			followed.Inputs[i].Columns = resized(input.Columns, key, here)
		}
	}
	known := setOf(slices.Concat(schema.Header, followed.columnNames()))
	for _, name := range slices.Concat(followed.columnNames(), schema.Targets) {
		key, index, ok := splitElement(name)
		if next := element(key, index+1); ok && !known[next] && here.has(next) {
			return nil, fault.File(r.File, "the arrays under %s are longer than the %d values of the training data", fault.Quote(key), index+1)
		}
	}
	return &followed, nil
}

// wholeArray returns the key of the array of numbers that columns make up, if they do.
func wholeArray(columns []Column, header []string) (key string, ok bool) {
	if len(columns) == 0 {
		return "", false
	}
	key, _, _ = splitElement(columns[0].Name)
	for i, c := range columns {
		if c.Name != element(key, i) || c.categorical() {
			return "", false
		}
	}
	return key, !slices.Contains(header, element(key, len(columns)))
}

// resized returns a column for each of the key's values among the names. Further ones are like the last.
func resized(columns []Column, key string, here names) []Column {
	var found []Column
	for i := 0; here.has(element(key, i)); i++ {
		found = append(found, Column{Name: element(key, i), Mean: columns[min(i, len(columns)-1)].Mean})
	}
	if found == nil {
		return columns
	}
	return found
}

func element(key string, index int) string { return fmt.Sprintf("%s[%d]", key, index) }

func splitElement(name string) (key string, index int, ok bool) {
	at := strings.LastIndexByte(name, '[')
	if at < 0 {
		return "", 0, false
	}
	_, err := fmt.Sscanf(name[at:], "[%d]", &index)
	return name[:at], index, err == nil
}
