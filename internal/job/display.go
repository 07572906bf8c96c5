package job

import (
	"fmt"
	"slices"
	"time"
)

const (
	redrawInterval = 100 * time.Millisecond
	// A run of more than allEpochsShown epochs prints at most one of them a second.
	allEpochsShown = 100
)

// display remembers when the user was last told something, as time since the run's clock started.
type display struct {
	drawn, epochShown time.Duration
}

func (e *epochs) announce(resumed bool) {
	cfg := e.Config
	held, ranks := "", ""
	if e.validationSet != nil {
		held = fmt.Sprintf(" (%d more for validation)", e.validationSet.Len())
	}
	if e.Group != nil {
		ranks = fmt.Sprintf(", over %d ranks", e.Group.Size())
	}
	weights := 0
	names, _ := e.Model.Select(e.Training.Train, e.Training.Freeze) // The trainer has done this without error.
	for _, weight := range e.Model.Weights() {
		if slices.Contains(names, weight.Name) {
			weights += elements(weight.Shape)
		}
	}
	e.Console.Printf("training %d weights with %s on %d rows%s: %d epochs of %d steps%s",
		weights, cfg.Optimizer.Name, e.trainSet.Len(), held, cfg.Run.Epochs, e.updates, ranks)
	if resumed && cfg.Optimizer.Schedule.SpansRun() && e.Planned != cfg.Run.Epochs {
		e.Console.Printf("note: the %s schedule now spans %d epochs instead of %d", cfg.Optimizer.Schedule.Kind, cfg.Run.Epochs, e.Planned)
	}
	e.Planned = cfg.Run.Epochs
}

func elements(shape []int) int {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return count
}

func (e *epochs) showProgress() {
	now := time.Since(e.started)
	if now-e.display.drawn < redrawInterval {
		return
	}
	e.display.drawn = now
	limits := e.Config.Run
	stepsLeft := int64(limits.Epochs-e.Epoch-1)*int64(e.updates) + int64(divideUp(e.batches-e.Batch+1, e.Config.Optimizer.Accumulate)) - 1
	total := e.steps + stepsLeft
	if limits.MaxSteps > 0 {
		total = min(total, limits.MaxSteps)
	}
	e.Console.Progress(e.steps, total, fmt.Sprintf("epoch %d/%d  %v", e.Epoch+1, limits.Epochs, e.Totals.Scores()))
}

func (e *epochs) showEpoch() {
	total, now := e.Config.Run.Epochs, time.Since(e.started)
	if total > allEpochsShown && now-e.display.epochShown < time.Second && e.finished() == "" {
		return
	}
	e.display.epochShown = now
	line := fmt.Sprintf("epoch %*d/%d  %v", len(fmt.Sprint(total)), e.Epoch, total, e.Train)
	if e.validationSet != nil {
		line += fmt.Sprintf("  | validation  %v", e.Validation.Scores)
	}
	e.Console.Printf("%s  | %.1f s", line, e.Seconds())
	e.ShowWarnings()
}
