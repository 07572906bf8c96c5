package fit

import (
	"context"
	"fmt"
	"log/slog"
	"reflect"

	"github.com/onnxtrain/onnxtrain/metric"
)

// Event is something that happened in a run: one of the types below. Its String is a sentence for
// a person. Later releases add types.
type Event interface{ fmt.Stringer }

// Note tells of a choice that the run has made, such as how it reads a column.
type Note struct{ Text string }

func (e Note) String() string { return e.Text }

// Warning tells of trouble that does not stop the run, such as a log that cannot be written.
type Warning struct{ Err error }

func (e Warning) String() string { return e.Err.Error() }

// Resumed says that the run continues from a checkpoint.
type Resumed struct {
	Checkpoint string
	Step       int64
}

func (e Resumed) String() string {
	return fmt.Sprintf("continuing from %s, at step %d", e.Checkpoint, e.Step)
}

// Loaded says which checkpoint or exported model of a run [Load] uses.
type Loaded struct {
	Path string
	Step int64
}

func (e Loaded) String() string {
	if e.Step == 0 {
		return "using " + e.Path
	}
	return fmt.Sprintf("using %s, at step %d", e.Path, e.Step)
}

// MovedAside says where [Config.Fresh] has put the earlier run.
type MovedAside struct{ Dir string }

func (e MovedAside) String() string { return "moved the old run to " + e.Dir }

// Saved says that a checkpoint is on disk.
type Saved struct {
	Checkpoint string
	Step       int64
}

func (e Saved) String() string { return fmt.Sprintf("saved %s at step %d", e.Checkpoint, e.Step) }

// Progress comes at most ten times a second.
type Progress struct {
	// Steps is the step at which the run will end, or 0 if that is unknown.
	Step, Steps int64
	// Epoch counts from 1, and is 0 in a stream.
	Epoch int
	// Scores covers the epoch so far, or a stream's recent rows.
	Scores metric.Scores
}

func (e Progress) String() string { return fmt.Sprintf("step %d  %v", e.Step, e.Scores) }

// Started says that [Train] has read the data, and begins to learn.
type Started struct {
	Weights, Rows, ValidationRows int
	Epochs, StepsPerEpoch         int
}

func (e Started) String() string {
	held := ""
	if e.ValidationRows > 0 {
		held = fmt.Sprintf(" (%d more for validation)", e.ValidationRows)
	}
	return fmt.Sprintf("training %s on %s%s: %s of %s", counted(e.Weights, "weight"), counted(e.Rows, "row"), held,
		counted(e.Epochs, "epoch"), counted(e.StepsPerEpoch, "step"))
}

// EpochEnded gives an epoch's scores. Validation is nil without validation data.
type EpochEnded struct {
	Epoch, Epochs     int
	Train, Validation metric.Scores
	Seconds           float64
}

func (e EpochEnded) String() string {
	line := fmt.Sprintf("epoch %*d/%d  %v", len(fmt.Sprint(e.Epochs)), e.Epoch, e.Epochs, e.Train)
	if e.Validation != nil {
		line += fmt.Sprintf("  | validation  %v", e.Validation)
	}
	return fmt.Sprintf("%s  | %.1f s", line, e.Seconds)
}

// StoppedEarly says that the validation score has stopped improving.
type StoppedEarly struct {
	Metric    string
	BestEpoch int
}

func (e StoppedEarly) String() string {
	return fmt.Sprintf("stopping early: no better %s since epoch %d", e.Metric, e.BestEpoch)
}

// Worsened says that a run ends far worse than it began, though it never diverged.
type Worsened struct{ FirstLoss, Loss float64 }

func (e Worsened) String() string {
	return fmt.Sprintf("the training loss rose from %.3g to %.3g", e.FirstLoss, e.Loss)
}

// Following says that [Learner.Follow] has opened its source, and passed over the rows that it had already.
type Following struct {
	Source   string
	AfterRow int64
}

func (e Following) String() string {
	if e.AfterRow > 0 {
		return fmt.Sprintf("learning from %s after row %d", e.Source, e.AfterRow)
	}
	return "learning from " + e.Source
}

// BadRow says that [Learner.Follow] has skipped a row.
type BadRow struct{ Err error }

func (e BadRow) String() string { return "skipped a bad row: " + e.Err.Error() }

// Scored gives a learner's scores every [Stream.ReportEvery] rows.
type Scored struct{ Status }

func (e Scored) String() string {
	return fmt.Sprintf("row %d  %v  | recent  %v", e.Rows, e.Total, e.Recent)
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Slog returns a value for [Config.Observe] that logs each event, with its type under "event" and
// its fields as attributes. Trouble is logged as a warning, and [Progress] at the debug level.
func Slog(logger *slog.Logger) func(Event) {
	return func(event Event) {
		level := slog.LevelInfo
		switch event.(type) {
		case Progress:
			level = slog.LevelDebug
		case Warning, BadRow, Worsened, Drifted, Guarded:
			level = slog.LevelWarn
		}
		fields := reflect.ValueOf(event)
		attributes := []slog.Attr{slog.String("event", fields.Type().Name())}
		for field, value := range fields.Fields() {
			if field.Name != "Text" && field.Name != "Err" { // The message has those.
				attributes = append(attributes, slog.Any(field.Name, value.Interface()))
			}
		}
		logger.LogAttrs(context.Background(), level, event.String(), attributes...)
	}
}
