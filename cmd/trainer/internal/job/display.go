package job

import (
	"fmt"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/metric"
)

const (
	// A run of more than allEpochsShown epochs prints at most one of them a second.
	allEpochsShown = 100
	// After allBadRowsShown bad rows, one in badRowsThenEvery is shown.
	allBadRowsShown, badRowsThenEvery = 100, 1000
	// A run has overfitted if its last validation loss is so many times its lowest.
	overfitted = 1.5
)

// display prints a run's events.
type display struct {
	job *Job
	// first is the first progress of this process, from which the time left is estimated.
	first            fit.Progress
	firstAt, shownAt time.Time
	badRows          int
	// lowest is this process's epoch with the lowest validation loss.
	lowest fit.EpochEnded
}

func (d *display) show(event fit.Event) {
	out := d.job.Console
	say := func(prefix string) { out.Printf("%s%s", prefix, Respell(event.String())) }
	switch event := event.(type) {
	case fit.Saved:
	case fit.Note:
		say("note: ")
	case fit.Warning, fit.Drifted, fit.Guarded:
		say("warning: ")
	case fit.Worsened:
		out.Warnf("%v. %s", event, d.job.remedies())
	case fit.Started, fit.Following:
		d.shownAt = time.Now()
		out.Printf("%v, with %s", event, d.job.Config.Optimizer.Name)
	case fit.Progress:
		out.Progress(event.Step, event.Steps, d.status(event))
	case fit.EpochEnded:
		if event.Epochs <= allEpochsShown || event.Epoch == event.Epochs || d.secondHasPassed() {
			out.Printf("%v", event)
		}
		d.watchForOverfitting(event)
	case fit.Scored:
		if d.secondHasPassed() {
			out.Printf("%v", event)
		}
	case fit.BadRow:
		if d.badRows++; d.badRows <= allBadRowsShown {
			say("warning: ")
		} else if d.badRows == allBadRowsShown+1 || d.badRows%badRowsThenEvery == 0 {
			say(fmt.Sprintf("warning: of %d bad rows, one in %d is now shown: ", d.badRows, badRowsThenEvery))
		}
	default:
		say("")
	}
}

func (d *display) watchForOverfitting(now fit.EpochEnded) {
	loss, lowest := now.Validation[metric.Loss], d.lowest.Validation[metric.Loss]
	if d.lowest.Epoch == 0 || loss < lowest {
		d.lowest = now
	} else if now.Epoch == now.Epochs && lowest > 0 && loss > overfitted*lowest && d.job.Config.Run.EarlyStopping.Patience == 0 {
		d.job.note(fmt.Sprintf("the validation loss was only %.3g in epoch %d, so the model has overfitted since. "+
			"To export the best epoch, set run.early_stopping.patience and train with --fresh", lowest, d.lowest.Epoch))
	}
}

func (d *display) secondHasPassed() bool {
	if time.Since(d.shownAt) < time.Second {
		return false
	}
	d.shownAt = time.Now()
	return true
}

func (d *display) status(now fit.Progress) string {
	if now.Epoch == 0 {
		return fmt.Sprintf("recent  %v", now.Scores)
	}
	left := ""
	if d.firstAt.IsZero() {
		d.first, d.firstAt = now, time.Now()
	} else {
		perStep := float64(time.Since(d.firstAt)) / float64(now.Step-d.first.Step)
		left = fmt.Sprintf("  %v left", time.Duration(perStep*float64(now.Steps-now.Step)).Round(time.Second))
	}
	return fmt.Sprintf("epoch %d/%d%s  %v", now.Epoch, d.job.Config.Run.Epochs, left, now.Scores)
}

func (j *Job) note(text string) { j.Console.Printf("note: %s", text) }

// A source is an argument in the library, not a field, so its messages call it by these words.
var sourceKeys = strings.NewReplacer("the training data:", "data.train:", "the training data had", "data.train had", "the training data is \"", "data.train is \"")

// Respell puts a message of the library in the command's terms: keys and flags for Go fields.
func Respell(text string) string { return config.Respell(sourceKeys.Replace(text)) }
