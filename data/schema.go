package data

import (
	"encoding/json"
	"strconv"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// SchemaKey is the name under which checkpoints and exported models keep a [Schema].
const SchemaKey = "onnxtrain.data"

// schemaVersion is that of new schemas. Under version 1, data is read as the first release read it, so
// that a run finds its rows unchanged: 042 spells 42, pictures have 8 bits, and one-hot rows count as dense.
const schemaVersion = 2

// Schema records how the training data became tensors, so that other data is read the same way.
// This package never changes a schema that it has been given or has returned.
type Schema struct {
	Version int `json:"version"`
	// Header lists all the training table's columns. Unnamed says that they are only positions.
	Header  []string `json:"header,omitempty"`
	Unnamed bool     `json:"unnamed,omitempty"`
	// Inputs says which columns fill each model input. It is empty unless the data was a table.
	Inputs []Input `json:"inputs,omitempty"`
	// Decimal is the training table's decimal mark, if its numbers showed one.
	Decimal string `json:"decimal,omitempty"`
	// Missing is the rule for missing values, and Fill what [MissingFill] puts in place of the mean.
	Missing string   `json:"missing,omitempty"`
	Fill    *float64 `json:"fill,omitempty"`
	// Arrays names the array that fills a model input, where their names differ.
	Arrays map[string]string `json:"arrays,omitempty"`
	// ID names the column that identifies a row.
	ID string `json:"id,omitempty"`
	// Weight names the column of the rows' weights. Data without it weighs every row as 1.
	Weight string `json:"weight,omitempty"`
	// Targets names the target's columns, or its array.
	Targets []string `json:"targets,omitempty"`
	// TargetInput names the model input that is its own target, as in an autoencoder.
	TargetInput string `json:"target_input,omitempty"`
	// Labels holds the user's label for each class. It is empty if labels are class numbers.
	Labels []string `json:"labels,omitempty"`
	// Spellings holds class numbers as the user wrote them, where that is not plainly, as in 01 or 1.0.
	Spellings []string `json:"spellings,omitempty"`
	// OpenLabels says that later rows may still bring new labels.
	OpenLabels bool `json:"open_labels,omitempty"`
	// Classes is the number of classes, once a stream or a caller has added to those of the model.
	Classes int `json:"classes,omitempty"`
	// Source is the training file's name, where the target came from a file of its own.
	Source string `json:"source,omitempty"`
	// Series says how rows become forecasts. Inputs then describes one row of the window.
	Series *Series `json:"series,omitempty"`
	// Image says how pictures were prepared.
	Image *Image `json:"image,omitempty"`
	// Text says how text becomes tokens. Its columns are those of the first of Inputs.
	Text *Text `json:"text,omitempty"`
}

// Input lists the columns that fill one model input, in order.
type Input struct {
	Name    string   `json:"name"`
	Columns []Column `json:"columns"`
}

// Column says how a table's column becomes numbers.
type Column struct {
	Name string `json:"name"`
	// Categories is empty for a column of numbers, or of text that the model takes as it is.
	// The empty category stands for a missing value.
	Categories []string `json:"categories,omitempty"`
	// OneHot gives each category a value of its own. Otherwise the one value is the category's index.
	OneHot bool `json:"one_hot,omitempty"`
	// Zeros lists further categories, for which every one-hot value is 0.
	Zeros []string `json:"zeros,omitempty"`
	// Buckets is the number of categories that the column's ids are hashed into, or 0.
	Buckets int `json:"buckets,omitempty"`
	// Mean fills in for a missing number. It is kept only if the run fills missing values.
	Mean *float64 `json:"mean,omitempty"`
}

// ParseSchema reads what [Schema.String] wrote.
func ParseSchema(text string) (*Schema, error) {
	var s Schema
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return nil, fault.File("", "the saved description of the data (%s) is damaged: %w", SchemaKey, err)
	}
	if s.Version < 1 || s.Version > schemaVersion {
		return nil, fault.File("", "the saved description of the data (%s) has version %d, and this release reads up to version %d",
			SchemaKey, s.Version, schemaVersion)
	}
	return &s, nil
}

// String returns the schema as JSON.
func (s *Schema) String() string {
	text, err := json.Marshal(s)
	if err != nil {
		return err.Error() // only for a number that is not finite, and readers refuse those
	}
	return string(text)
}

// Label returns the user's own label for a class.
func (s *Schema) Label(class int) string {
	for _, labels := range [][]string{s.Labels, s.Spellings} {
		if class >= 0 && class < len(labels) && labels[class] != "" {
			return labels[class]
		}
	}
	return strconv.Itoa(class)
}

func (s *Schema) firstRelease() bool { return s.Version == 1 }

// columnNames lists the input columns.
func (s *Schema) columnNames() []string {
	var names []string
	for _, input := range s.Inputs {
		for _, c := range input.Columns {
			names = append(names, c.Name)
		}
	}
	return names
}

func (c Column) categorical() bool { return len(c.Categories) > 0 }

func (c Column) width() int {
	if c.OneHot {
		return max(len(c.Categories), c.Buckets)
	}
	return 1
}

func widthOf(columns []Column) int {
	width := 0
	for _, c := range columns {
		width += c.width()
	}
	return width
}
