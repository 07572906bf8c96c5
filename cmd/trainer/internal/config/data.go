package config

import (
	"errors"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
)

// Data says where the examples are and how to read them. [data.Options] explains most fields.
type Data struct {
	// The file or folder to learn from. In a stream, `"-"` is standard input.
	Train Path `key:"train"`
	// Held-out data, scored after each epoch. In a stream, the trusted rows.
	Validation Path `key:"validation"`
	// Or the share of `data.train` to hold out.
	ValidationSplit float64 `key:"validation_split" min:"0" max:"0.99"`
	// Scale float inputs and regression targets to mean 0 and deviation 1.
	Standardize bool `key:"standardize"`
	// Rows in a batch. A smaller last batch trains too.
	BatchSize int `key:"batch_size" min:"1"`
	// Draw a new order for each epoch.
	Shuffle bool `key:"shuffle"`

	// The target's columns, or its tensor in an array file. By default `target`.
	Target []string `key:"target"`
	// The input columns, in order. By default all the others.
	Columns []string `key:"columns"`
	// Columns to leave out.
	Drop []string `key:"drop"`
	// Pairs of a model input and its columns or tensor.
	Inputs map[string][]string `key:"inputs"`
	// Columns of categories that look like numbers.
	Categorical []string `key:"categorical"`
	// The labels, in the order of the model's outputs.
	Classes []string `key:"classes"`
	// The column of timestamps.
	Time string `key:"time"`
	// The column that names a row, for late labels.
	ID string `key:"id"`
	// The column of row weights.
	Weight string `key:"weight"`
	// For forecasts: the input is the last so many rows, the target's own past included.
	Window int `key:"window" min:"0"`
	// How many rows ahead a forecast's target lies. By default 1.
	Horizon int `key:"horizon" min:"0"`
	// The column that tells several series apart.
	Series string `key:"series"`
	// Columns of ids to hash.
	Hash []string `key:"hash"`
	// The column of text, or the two of a pair.
	Text []string `key:"text"`
	// Where a text is cut. By default at the model's or tokenizer's limit, or 512.
	MaxTokens int `key:"max_tokens" min:"0"`

	// One character, `tab` or `space`. By default it is detected.
	Separator string `key:"separator" resume:"free"`
	// `.` or `,`. By default it is detected.
	Decimal string `key:"decimal" resume:"free"`
	// The encoding of a table that is not UTF-8 and has no byte-order mark, such as `windows-1252`.
	Encoding string `key:"encoding" resume:"free"`
	// Whether the first row names the columns. By default it is detected.
	Header *bool `key:"header" resume:"free"`
	// Lines above the table in `data.train`.
	SkipRows int `key:"skip_rows" min:"0" resume:"free"`
	// What a missing value does: `error`, `skip` its row, or `fill` it in. By default as in training, or else `error`.
	Missing *string `key:"missing" choices:"error,skip,fill" resume:"free"`
	// The value to fill in. By default the column's mean.
	Fill *float64 `key:"fill"`

	Image Image `key:"image"`

	// Larger data stays on disk.
	MemoryMB int `key:"memory_mb" min:"1"`
	// Rows mixed at once when reading from disk. By default what fits in memory.
	ShuffleBuffer int `key:"shuffle_buffer" min:"0"`
}

// Image says how pictures become tensors.
type Image struct {
	// Height and width, where the model leaves them open.
	Size []int `key:"size" min:"1"`
	// Subtracted from pixels on a scale of 0 to 1: one value, or one for each channel.
	Mean []float64 `key:"mean"`
	// The divisor after that.
	Std []float64 `key:"std"`
	// Random changes to the training pictures: any of `crop`, `flip` and `color`.
	Augment []string `key:"augment"`
}

func defaultData() Data {
	return Data{BatchSize: 32, Shuffle: true, MemoryMB: data.DefaultMemoryMB}
}

// Options returns the settings as the readers take them.
func (d Data) Options() data.Options {
	o := data.Options{
		Target: d.Target, Columns: d.Columns, Drop: d.Drop, Inputs: d.Inputs,
		Categorical: d.Categorical, Classes: d.Classes, Time: d.Time, ID: d.ID,
		Weight: d.Weight, Window: d.Window, Horizon: d.Horizon, Series: d.Series,
		Hash: d.Hash, Text: d.Text, MaxTokens: d.MaxTokens,
		Fill: d.Fill, Standardize: d.Standardize,
		ImageSize: d.Image.Size, ImageMean: d.Image.Mean, ImageStd: d.Image.Std, ImageAugment: append([]string{}, d.Image.Augment...), // nil would keep a stored run's
		MemoryMB: d.MemoryMB, ShuffleBuffer: d.ShuffleBuffer,
	}
	override(&o.Missing, d.Missing)
	return o
}

// Table returns the settings that say how a table is written.
func (d Data) Table() table.Options {
	return table.Options{Separator: d.Separator, Decimal: d.Decimal, Encoding: d.Encoding, Header: d.Header, SkipRows: d.SkipRows}
}

func (d Data) validate() error {
	if d.Validation != "" && d.ValidationSplit > 0 {
		return errors.New("data.validation and data.validation_split are both set: keep one")
	}
	return d.Options().Validate()
}
