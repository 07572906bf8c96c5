package scaffold

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// openWindow is proposed to a model that takes a sequence of any length.
const openWindow = 14

// planSeries sets up a forecast if the user has asked for one, or the model was trained for one,
// or the table has times and too few columns for the model. It reports whether it did.
func (t table) planSeries() (bool, error) {
	given := t.given.Data
	times := t.find(given.Time)
	if len(times) == 0 {
		times = t.free.where(func(c data.ColumnSurvey) bool { return c.Times || data.IsTimeName(c.Name) })
	}
	times = times[:min(len(times), 1)]
	readings := t.free.without(times, t.find(given.Series), t.free.where(t.isUnusable))
	if len(given.Columns) > 0 {
		readings = slices.Concat(t.find(given.Columns...), t.find(given.Target...).without(t.find(given.Columns...)))
	}
	trained := t.task.Schema != nil && t.task.Schema.Series != nil
	if given.Window == 0 && !trained && (len(times) == 0 && len(t.free) > 1 || !t.mayForecast()) {
		return false, nil
	}
	names := t.seriesNames(times, readings)
	readings = readings.without(names)
	targets := t.forecastTargets(readings)
	window := cmp.Or(given.Window, t.windowFor(len(readings)))
	if len(targets) == 0 || given.Window == 0 && !trained && (window < 2 && (window < 1 || t.task.State == nil) || t.fitsAsRows(targets, times)) {
		return false, nil
	}

	if !trained {
		t.set("data.window", window, "%s", t.doubtUnless(given.Window > 0,
			"The model's input holds %d rows of %v, so it is set up to forecast %v from the rows before.", window, readings, targets))
		t.set("data.horizon", 1, "How many rows ahead the target lies.")
	}
	t.set("data.target", targets.names(), "What to forecast. Its own past is an input too.")
	if len(names) > 0 {
		t.set("data.series", names[0].Name, "%s", t.doubt("Times repeat, so %v is taken to tell several series apart.", names))
	}
	if len(times) > 0 && times[0].ReadsAsTime {
		t.set("data.time", times[0].Name, "The rows' times. They must come oldest first.")
	}
	t.free = t.free.without(times, names, t.find(given.Series))
	if err := t.chooseLoss(t.factsOf(targets)); err != nil {
		return true, err
	}
	return true, t.chooseInputs(targets)
}

// doubtUnless is doubt for a choice that the user may have made.
func (t table) doubtUnless(given bool, format string, args ...any) string {
	if given {
		return ""
	}
	return t.doubt(format, args...)
}

func (t table) mayForecast() bool {
	return len(t.task.Inputs) == 1 && t.task.Inputs[0].DType.IsFloat() && t.task.Schema == nil && !t.computesLoss() && t.givenLoss().Target() != graph.TargetNone
}

// seriesNames returns the column that best explains why times repeat, if they do.
func (t table) seriesNames(times, readings columns) columns {
	if len(times) == 0 || t.given.Data.Series != "" || !times[0].Text || times[0].Distinct*4 > t.survey.Rows*3 {
		return nil
	}
	names := readings.without(t.find(t.given.Data.Target...)).where(func(c data.ColumnSurvey) bool {
		return (c.Text || c.Whole) && c.Distinct*times[0].Distinct >= t.survey.Rows && c.Distinct*times[0].Distinct <= 2*t.survey.Rows
	})
	return names[:min(len(names), 1)]
}

// forecastTargets returns the user's or the export's targets, or else the last readings.
func (t table) forecastTargets(readings columns) columns {
	if given := t.given.Data.Target; len(given) > 0 {
		return t.find(given...)
	} else if t.task.Schema != nil {
		return t.find(t.task.Schema.Targets...)
	}
	if named := readings.named(data.IsTargetName); len(named) == 1 {
		return named
	}
	count := max(t.outputWidth(), 1)
	if count > len(readings) || readings[len(readings)-1].Text {
		return nil
	}
	if count < len(readings) {
		t.doubt("No name marks what to forecast, so the last of %v is taken; give --target for another.", readings)
	}
	return readings[len(readings)-count:]
}

// windowFor returns how many rows of so many columns the model's input holds, or 0.
func (t table) windowFor(width int) int {
	switch shape := t.task.Inputs[0].Shape; {
	case width == 0:
	case len(shape) == 2 && shape[1] > 0 && shape[1]%width == 0:
		return shape[1] / width
	case len(shape) == 3 && slices.Contains(shape[1:], width):
		window := shape[1] + shape[2] - width
		if window == tensor.Dynamic {
			return openWindow
		}
		return window
	}
	return 0
}

// fitsAsRows reports whether each row fills the model's input by itself, as with one-hot categories.
func (t table) fitsAsRows(targets, times columns) bool {
	o, task := t.given.Data.Options(), t.task
	o.Target, o.Drop, o.Missing, task.Kind = targets.names(), slices.Concat(o.Drop, times.names(), t.free.where(t.isUnusable).names()), data.MissingFill, graph.TargetValues
	if t.outputWidth() > len(targets) {
		task.Kind = graph.TargetClasses
	}
	return data.Width(task.Inputs[0]) > 0 && t.survey.Fits(task, o) == nil
}
