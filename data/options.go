package data

import (
	"io"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/tabular"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Target is the name under which a batch holds its labels or regression targets.
const Target = graph.Target

// Batch holds tensors by the name of the model's input, and the [Target].
type Batch = map[string]*tensor.Tensor

// Error is a fault in the user's data, or in the settings that describe it.
type Error = fault.Error

// Kind says what a target means.
type Kind string

// The kinds of target.
const (
	Classes Kind = "classes" // one of the classes that the output scores
	Binary  Kind = "binary"  // yes or no, for each of the output's values
	Values  Kind = "values"  // numbers
	None    Kind = "none"    // the model computes its own loss from its inputs
)

// KindOf returns the kind of target that a loss takes.
func KindOf(loss graph.LossKind) Kind {
	switch loss {
	case graph.LossCrossEntropy:
		return Classes
	case graph.LossBCE:
		return Binary
	case graph.LossOutput:
		return None
	default:
		return Values
	}
}

// Task describes the model that the data must fit.
type Task struct {
	// Inputs lists what a batch must supply, without the target.
	Inputs []tensor.Spec
	Kind   Kind
	// Output is the output that the loss applies to. Its Shape is nil where that is unknown.
	Output tensor.Spec
	// ClassAxis is the output's axis of classes. Nil lets the output's shape decide.
	ClassAxis *int
	// IgnoreLabel is a label that may lie outside the classes.
	IgnoreLabel *int64
}

// What to do about a missing value.
const (
	MissingError = "error"
	MissingSkip  = "skip"
	MissingFill  = "fill"
)

// Options holds the config's data keys. The zero value works out everything that it can.
//
// A column is given by its name, a glob, its position from 1, "first" or "last".
type Options struct {
	Target      []string            // data.target: columns, or one tensor
	Columns     []string            // data.columns: the input columns, in order; empty means the rest
	Drop        []string            // data.drop
	Inputs      map[string][]string // data.inputs: the columns, or the tensor, of each model input
	Categorical []string            // data.categorical: columns that hold categories, whatever they look like
	Classes     []string            // data.classes: the labels, in the order of the model's outputs
	Time        string              // data.time: a column of timestamps, which is no input

	Separator string // data.separator: one character, "tab" or "space"
	Decimal   string // data.decimal: "." or ","
	Encoding  string // data.encoding, such as "shift_jis"
	Header    *bool  // data.header
	SkipRows  int    // data.skip_rows: lines above the table

	Missing string   // data.missing: MissingError (also ""), MissingSkip or MissingFill
	Fill    *float64 // data.fill: what MissingFill puts in; nil means the column's mean

	ImageSize []int     // data.image.size: height and width, where the model leaves them open
	ImageMean []float64 // data.image.mean: one value, or one per channel, on a scale of 0 to 1
	ImageStd  []float64 // data.image.std

	MemoryMB      int // data.memory_mb: larger data stays on disk; 0 means DefaultMemoryMB
	ShuffleBuffer int // data.shuffle_buffer: rows mixed at once from disk; 0 means what fits MemoryMB

	// Scratch is the folder for temporary files. Empty means the system's.
	Scratch string
	// Input stands in for standard input if it is not nil.
	Input io.Reader
	// Unlabelled reads the inputs alone, for prediction.
	Unlabelled bool
	// GuessArrays lets an array of a customary name, such as x, fill an input that has another.
	GuessArrays bool
	// Inherited is the schema that the model was trained with before. It is kept where the data fits
	// it, so that labels and categories keep their meaning.
	Inherited *Schema
}

// DefaultMemoryMB is the most data that is held in memory unless the options say otherwise.
const DefaultMemoryMB = 256

// Validate checks the values that need no file to be checked.
func (o Options) Validate() error {
	notPositive := func(x float64) bool { return !(x > 0) }
	switch {
	case !slices.Contains([]string{"", MissingError, MissingSkip, MissingFill}, o.Missing):
		return fault.File("", "data.missing is %q; it must be error, skip or fill", o.Missing)
	case o.Fill != nil && !(math.Abs(*o.Fill) <= math.MaxFloat32):
		return fault.File("", "data.fill must be a finite number")
	case o.SkipRows < 0 || o.MemoryMB < 0 || o.ShuffleBuffer < 0:
		return fault.File("", "data.skip_rows, data.memory_mb and data.shuffle_buffer cannot be negative")
	case len(o.ImageSize) > 2 || len(o.ImageSize) > 0 && slices.Min(o.ImageSize) < 1:
		return fault.File("", "data.image.size is %v; it must be a positive height and width", o.ImageSize)
	case slices.ContainsFunc(o.ImageStd, notPositive):
		return fault.File("", "data.image.std is %v; it must be positive", o.ImageStd)
	case len(slices.Compact(slices.Sorted(slices.Values(o.Classes)))) != len(o.Classes):
		return fault.File("", "data.classes lists a label twice")
	}
	return nil
}

func (o Options) tableOptions(schema *Schema) tabular.Options {
	names := slices.Concat(o.Target, o.Columns, o.Drop, o.Categorical, []string{o.Time})
	if schema != nil && !schema.Unnamed {
		names = append(names, schema.Header...)
	}
	if len(o.Target) == 0 {
		names = append(names, without(targetNames, []string{"y"})...) // a lone y is as likely to be a yes
	}
	return tabular.Options{Separator: o.Separator, Decimal: o.Decimal, Encoding: o.Encoding, Header: o.Header, SkipRows: o.SkipRows, Names: names}
}

func (o Options) memoryBytes() int64 {
	if o.MemoryMB == 0 {
		return DefaultMemoryMB << 20
	}
	return int64(min(o.MemoryMB, 1<<30)) << 20
}
