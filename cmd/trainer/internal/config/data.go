package config

import (
	"errors"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
)

// Data says where the examples are and how to read them. [data.Options] explains most fields.
type Data struct {
	Train           Path    `key:"train"`
	Validation      Path    `key:"validation"`
	ValidationSplit float64 `key:"validation_split" min:"0" max:"0.99"`
	Standardize     bool    `key:"standardize"`
	BatchSize       int     `key:"batch_size" min:"1"`
	Shuffle         bool    `key:"shuffle"`

	Target      []string            `key:"target"`
	Columns     []string            `key:"columns"`
	Drop        []string            `key:"drop"`
	Inputs      map[string][]string `key:"inputs"`
	Categorical []string            `key:"categorical"`
	Classes     []string            `key:"classes"`
	Time        string              `key:"time"`
	ID          string              `key:"id"`
	Weight      string              `key:"weight"`
	Window      int                 `key:"window" min:"0"`
	Horizon     int                 `key:"horizon" min:"0"`
	Series      string              `key:"series"`
	Hash        []string            `key:"hash"`
	Text        []string            `key:"text"`
	MaxTokens   int                 `key:"max_tokens" min:"0"`

	Separator string   `key:"separator" resume:"free"`
	Decimal   string   `key:"decimal" resume:"free"`
	Encoding  string   `key:"encoding" resume:"free"`
	Header    *bool    `key:"header" resume:"free"`
	SkipRows  int      `key:"skip_rows" min:"0" resume:"free"`
	Missing   *string  `key:"missing" choices:"error,skip,fill" resume:"free"`
	Fill      *float64 `key:"fill"`

	Image Image `key:"image"`

	MemoryMB      int `key:"memory_mb" min:"1"`
	ShuffleBuffer int `key:"shuffle_buffer" min:"0"`
}

// Image says how pictures become tensors.
type Image struct {
	Size    []int     `key:"size" min:"1"`
	Mean    []float64 `key:"mean"`
	Std     []float64 `key:"std"`
	Augment []string  `key:"augment"`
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

// Stream holds the settings that only "trainer stream" reads.
type Stream struct {
	Predictions  Path     `key:"predictions"`
	BatchSize    int      `key:"batch_size" min:"1"`
	Window       int      `key:"window" min:"1" resume:"free"`
	Warmup       int      `key:"warmup" min:"0"`
	Replay       int      `key:"replay" min:"0"`
	ReplayData   Path     `key:"replay_data"`
	LabelDelay   int      `key:"label_delay" min:"0"`
	NewClasses   int      `key:"new_classes" min:"0" max:"10000" resume:"free"`
	MaxWaiting   int      `key:"max_waiting" min:"1" max:"1e7" resume:"free"`
	MaxWaitHours float64  `key:"max_wait_hours" min:"0.001" max:"1e6" resume:"free"`
	MaxBadRows   int64    `key:"max_bad_rows" min:"-1" resume:"free"`
	OutlierRatio float64  `key:"outlier_ratio" min:"0" resume:"free"`
	TimeUnit     *float64 `key:"time_unit" min:"0"`
	ReportEvery  int64    `key:"report_every" min:"1" resume:"free"`
}

func defaultStream() Stream {
	return Stream{
		BatchSize: 1, Window: 1000, Warmup: 30, MaxWaiting: 100_000, MaxWaitHours: 168,
		MaxBadRows: 100, OutlierRatio: 1e6, ReportEvery: 1000,
	}
}

func (s Stream) validate() error {
	if s.TimeUnit != nil && *s.TimeUnit == 0 {
		return errors.New("stream.time_unit must be above 0")
	}
	return nil
}
