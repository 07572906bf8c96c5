package data

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// What to do about a missing value.
const (
	MissingError = "error" // stop at the first
	MissingSkip  = "skip"  // leave its row out
	MissingFill  = "fill"  // put in a number, or a category of its own
)

// DefaultMemoryMB is the most data that is held in memory unless the options say otherwise.
const DefaultMemoryMB = 256

// Limits on a picture's side: any, and one in the options, where a large number is likely a typing error.
const maxImageSide, maxGivenSide = 1 << 14, 1 << 12

// Options says how to read data. The zero value works out what it can, and otherwise follows the schema.
//
// A column is given by its name, a glob, its position from 1, a range of positions, "first" or "last".
type Options struct {
	// Target names the columns to predict, or one array, or the input that is its own target.
	Target []string
	// Columns lists the input columns in order. Without it they are all that Drop leaves.
	Columns, Drop []string
	// Inputs gives the columns, or the array, of each of the model's inputs.
	Inputs map[string][]string
	// Categorical lists columns that hold categories, whatever they look like.
	Categorical []string
	// Hash lists columns of ids, which are hashed into as many categories as the model has room for.
	Hash []string
	// Classes lists the labels in the order of the model's scores. It must agree with any that the
	// model or the schema has.
	Classes []string
	// MaxClasses, if above the model's number of classes, lets a stream or a codec give further labels
	// classes of their own, which [Schema.Classes] then counts. A set leaves the rows of such labels out.
	MaxClasses int
	// OnUnseen is called for each cell in which a stream or a codec meets a category that the schema lacks.
	OnUnseen func(column string)
	// Time names a column of timestamps, which is no input.
	Time string
	// ID names the column that identifies a row, which is no input. In a stream, a row with only an
	// id and a label labels the earlier row of that id.
	ID string

	// Weight names a column that says how much each row counts in the loss. It is no input.
	Weight string

	// Window makes each row's input the last so many rows, with the target's own past, and its target
	// that of the row Horizon later, which defaults to 1. Series names the column that tells several series apart.
	Window, Horizon int
	Series          string

	// Text names the column of text, or the two of a pair. The program must import package text.
	Text []string
	// Tokenizer is the path of the model's tokenizer.json, or [Hashing]. A schema keeps a copy, so it is
	// read only to fit one. An input of floats needs none, and takes hashed words.
	Tokenizer string
	// MaxTokens is where a text is cut. 0 means the schema's, the model's or the tokenizer's limit, or
	// else DefaultMaxTokens.
	MaxTokens int
	// PadToLimit gives every batch of text that length, so that rows of several batches can be mixed.
	PadToLimit bool

	// Missing is the rule for missing values. Empty means the schema's, or else MissingError.
	Missing string
	// Fill is the number that MissingFill puts in. Nil means the schema's, or else the column's mean.
	Fill *float64
	// Standardize says that the numbers will be standardised. A column is then refused if the model's
	// type would round away its differences first.
	Standardize bool

	// ImageSize is the height and width of pictures, where the model leaves them open.
	ImageSize []int
	// ImageMean and ImageStd have one value, or one for each channel, on a scale of 0 to 1.
	ImageMean, ImageStd []float64
	// ImageConfig is the path of the model's preprocessor_config.json, or of timm's config.json. It is read
	// only to fit a schema, for the resizing, the crop and what the fields above leave open.
	ImageConfig string
	// ImageAugment lists the random changes that pictures get under [Order.Augment]: crop, flip and color.
	ImageAugment []string

	// MemoryMB is the size beyond which a set stays on disk. 0 means DefaultMemoryMB.
	MemoryMB int
	// ShuffleBuffer is how many rows from disk are mixed at once. 0 means what fits MemoryMB.
	ShuffleBuffer int
	// Scratch is the folder for temporary files. Empty means the system's.
	Scratch string

	// Unlabelled reads the inputs alone, and accounts for every row, as prediction needs.
	Unlabelled bool
	// GuessArrays lets an array of a customary name, such as x, fill an input that has another.
	GuessArrays bool
}

// Validate checks the values that need no data to be checked.
func (o Options) Validate() error {
	notFinite := func(x float64) bool { return !(math.Abs(x) <= math.MaxFloat32) }
	switch {
	case !slices.Contains([]string{"", MissingError, MissingSkip, MissingFill}, o.Missing):
		return fault.File("", "data.Options.Missing is %q; it must be error, skip or fill", o.Missing)
	case o.Fill != nil && notFinite(*o.Fill):
		return fault.File("", "data.Options.Fill must be a finite number")
	case o.MemoryMB < 0 || o.ShuffleBuffer < 0:
		return fault.File("", "data.Options.MemoryMB and data.Options.ShuffleBuffer cannot be negative")
	case min(o.Window, o.Horizon) < 0 || max(o.Window, o.Horizon) > maxWindow:
		return fault.File("", "data.Options.Window and data.Options.Horizon must be from 1 to %d", maxWindow)
	case o.MaxTokens < 0 || o.MaxTokens > mostTokens:
		return fault.File("", "data.Options.MaxTokens is %d; it must be from 1 to %d", o.MaxTokens, mostTokens)
	case len(o.ImageSize) > 2 || slices.ContainsFunc(o.ImageSize, func(side int) bool { return side < 1 || side > maxGivenSide }):
		return fault.File("", "data.Options.ImageSize is %v; it must be a positive height and width, each within the limit of %d", o.ImageSize, maxGivenSide)
	case slices.ContainsFunc(o.ImageMean, notFinite):
		return fault.File("", "data.Options.ImageMean is %v; it must be finite", o.ImageMean)
	case slices.ContainsFunc(o.ImageStd, func(x float64) bool { return x <= 0 || notFinite(x) }):
		return fault.File("", "data.Options.ImageStd is %v; it must be positive", o.ImageStd)
	case len(slices.Compact(slices.Sorted(slices.Values(o.Classes)))) != len(o.Classes):
		return fault.File("", "data.Options.Classes lists a label twice")
	}
	_, err := o.augmentation()
	return err
}

func (o Options) budget() store.Budget {
	budget := store.Budget{Memory: DefaultMemoryMB << 20, Folder: o.Scratch, BufferRows: o.ShuffleBuffer}
	if o.MemoryMB > 0 {
		budget.Memory = int64(min(o.MemoryMB, 1<<30)) << 20
	}
	return budget
}

func (o Options) targets() []string {
	if len(o.Target) == 0 {
		return []string{Target}
	}
	return o.Target
}
