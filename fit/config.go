package fit

import (
	"cmp"
	"time"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

// Config says what a run learns, and where it keeps its state. A field that is left at zero takes
// its value from the run in Dir, or else the default, which is the trainer command's too.
type Config struct {
	// Dir is the run's folder. Without one, nothing is written.
	Dir string

	// Loss defaults to the one that an exported model remembers, or else to cross-entropy.
	Loss graph.Loss
	// Optimizer defaults to ALiSE.
	Optimizer optimizer.Method
	// Schedule returns the learning rate's schedule for a run of so many steps. A [Learner] passes MaxSteps.
	Schedule func(steps int64) optimizer.Schedule
	// BatchSize defaults to 32 by epochs, and to 1 in a [Learner].
	BatchSize int
	// MaxSteps, if above 0, ends [Train] or [Learner.Follow] at that step.
	MaxSteps int64
	// Seed drives the split, shuffling, dropout and replay. It defaults to 1.
	Seed uint64
	// Standardize scales the inputs, and a regression's target, to mean 0 and deviation 1.
	// Answers and exports stay in raw units.
	Standardize bool

	// These mean what they mean in [train.Config].
	Train, Freeze []string
	ClipNorm      float64
	NoDropout     bool
	BatchNorm     graph.BatchNormMode
	Tracked       map[string]string
	Estimator     func(name string, size int) (optimizer.Estimator, error)

	// Data says how to read the data, where the schema leaves that open.
	Data data.Options
	// Schema is for a new run, which otherwise takes the model's or fits one to its first data.
	Schema *data.Schema

	Epochs      Epochs
	Stream      Stream
	Checkpoints Checkpoints

	// Fresh starts again. Once the new run has proved that it can learn, the old one moves aside.
	Fresh bool
	// TakeOver lets [Open] start from what [Train], or a [train.Store], has left in Dir. The learner is
	// a new run with those weights, scales and schema. A run by epochs moves aside at its first checkpoint.
	TakeOver bool
	// AllowChanges continues the run in Dir although its settings or data have changed.
	AllowChanges bool
	// Exact takes a zero as a zero, in place of the stored run's value or the default.
	Exact bool
	// Settings are the caller's own, which checkpoints keep. If the run in Dir has such settings
	// too, they alone say whether it has changed.
	Settings map[string]string

	// Observe is told what happens, one event at a time. It must not call the run that it observes.
	Observe func(Event)
}

// Epochs holds the settings that only [Train] reads.
type Epochs struct {
	// Count is the number of passes over the data. It defaults to 10.
	Count int
	// Accumulate is the number of batches in one step. It defaults to 1.
	Accumulate int
	// InOrder turns shuffling off.
	InOrder bool

	// Validation is scored after each epoch, without the rows that the training data has too.
	Validation data.Source
	// ValidationSplit holds out about this share of the training data instead.
	ValidationSplit float64
	EarlyStopping   EarlyStopping

	// Group makes the run data-parallel.
	Group Group
}

// EarlyStopping ends a run whose validation score no longer improves, and keeps the best model.
type EarlyStopping struct {
	// Patience, if above 0, is how many epochs may pass without a better score.
	Patience int
	// Metric is one of the names in package metric. It defaults to the loss.
	Metric string
	// MinDelta is how much better counts as better.
	MinDelta float64
}

// Stream holds the settings that only a [Learner] reads.
type Stream struct {
	// Window is about how many rows the recent scores cover. It defaults to 1,000.
	Window int
	// Warmup is how many targets a standardised regression sees before it learns. It defaults to 30.
	Warmup int
	// LabelDelay withholds each label until so many more rows have been answered, to replay history honestly.
	LabelDelay int
	// MaxWaiting and MaxWait bound the rows that wait for a label under an id. They default to
	// 100,000 rows and 7 days. The rows take 256 MB at most.
	MaxWaiting int
	MaxWait    time.Duration
	// Trusted holds rows whose labels are known to be right. What is served and exported is then
	// never much worse on them than a recent good state.
	Trusted data.Source
	// NewClasses is how many classes the model may gain over the run, for labels that it has none for.
	NewClasses int
	// Replay is the size of a reservoir of past rows, which join each batch.
	Replay int
	// TimeUnit is how much of the timestamps in [data.Options.Time] is one unit of the optimizer's
	// clock. It defaults to the usual gap between them.
	TimeUnit float64
	// MaxBadRows is how many of the latest 1,000 rows may be bad before [Learner.Follow] gives up.
	// It defaults to 100. Below 0 there is no limit.
	MaxBadRows int
	// OutlierRatio makes a row bad if it holds a value this many times the largest so far. It
	// defaults to a million. Below 0 there is no such check.
	OutlierRatio float64
	// ReportEvery is the number of rows between two [Scored] events. It defaults to 1,000.
	ReportEvery int64
}

// Checkpoints says when a run saves, besides at its end.
type Checkpoints struct {
	// Every, if above 0, saves every so many steps.
	Every int64
	// Interval is the longest that a step stays out of a checkpoint. Below 0 there is no limit. It
	// defaults to 30 seconds. A learner has a journal too, so it spares the flash and waits longer
	// with large checkpoints, as long as a restart takes under a minute.
	Interval time.Duration
	// Keep is how many checkpoints stay. It defaults to 3.
	Keep int
}

const defaultInterval = 30 * time.Second

// fillDefaults sets what is still zero. Where a zero is a value, Exact keeps it.
func (c *Config) fillDefaults(loop loop) {
	if c.Optimizer == nil {
		c.Optimizer = alise.Auto()
	}
	if c.Observe == nil {
		c.Observe = func(Event) {}
	}
	if loop == byEpochs {
		c.BatchSize = cmp.Or(c.BatchSize, 32)
	}
	c.BatchSize, c.Data.Standardize = cmp.Or(c.BatchSize, 1), c.Standardize
	c.Data.PadToLimit = c.Data.PadToLimit || loop == byRows && (c.BatchSize > 1 || c.Stream.Replay > 0)
	e, s := &c.Epochs, &c.Stream
	e.Count, e.Accumulate, e.EarlyStopping.Metric = cmp.Or(e.Count, 10), cmp.Or(e.Accumulate, 1), cmp.Or(e.EarlyStopping.Metric, metric.Loss)
	s.Window, s.ReportEvery = cmp.Or(s.Window, 1000), cmp.Or(s.ReportEvery, 1000)
	s.MaxWaiting, s.MaxWait = cmp.Or(s.MaxWaiting, 100_000), cmp.Or(s.MaxWait, 7*24*time.Hour)
	c.Checkpoints.Keep = cmp.Or(c.Checkpoints.Keep, 3)
	if !c.Exact {
		c.Seed = cmp.Or(c.Seed, 1)
		s.Warmup, s.MaxBadRows, s.OutlierRatio = cmp.Or(s.Warmup, 30), cmp.Or(s.MaxBadRows, 100), cmp.Or(s.OutlierRatio, 1e6)
	}
}

// maxRows bounds the settings that count rows or batches, so that their products cannot overflow.
const maxRows = 1 << 30

func (c *Config) validate() error {
	for name, count := range map[string]int{
		"BatchSize": c.BatchSize, "Epochs.Count": c.Epochs.Count, "Epochs.Accumulate": c.Epochs.Accumulate,
		"Stream.Window": c.Stream.Window, "Stream.MaxWaiting": c.Stream.MaxWaiting, "Checkpoints.Keep": c.Checkpoints.Keep,
	} {
		if count < 1 || count > maxRows {
			return explain(train.ErrInvalidConfig, "fit.Config.%s is %d, and must be from 1 to %d", name, count, maxRows)
		}
	}
	switch split := c.Epochs.ValidationSplit; {
	case !(split >= 0 && split < 1):
		return explain(train.ErrInvalidConfig, "fit.Config.Epochs.ValidationSplit is %v, and must be from 0 to below 1", split)
	case split > 0 && c.Epochs.Validation != nil:
		return explain(train.ErrInvalidConfig, "fit.Config.Epochs.Validation and fit.Config.Epochs.ValidationSplit are both set: keep one")
	case c.Stream.LabelDelay < 0 || c.Stream.LabelDelay > c.Stream.MaxWaiting:
		return explain(train.ErrInvalidConfig, "fit.Config.Stream.LabelDelay must be from 0 to fit.Config.Stream.MaxWaiting, which is %d", c.Stream.MaxWaiting)
	case !(c.Stream.TimeUnit >= 0) || c.Stream.ReportEvery < 0 || c.Stream.MaxWait < 0:
		return explain(train.ErrInvalidConfig, "fit.Config.Stream.TimeUnit, fit.Config.Stream.ReportEvery and fit.Config.Stream.MaxWait must be above 0")
	}
	return c.Data.Validate()
}
