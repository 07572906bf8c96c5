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
	// firstStep is the step that this process started from.
	firstStep int64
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
	e.Console.Printf("training %d weights with %s on %s%s: %s of %s%s", e.trainedWeights(), cfg.Optimizer.Name,
		counted(e.trainSet.Len(), "row"), held, counted(cfg.Run.Epochs, "epoch"), counted(e.updates, "step"), ranks)
	if resumed && cfg.Optimizer.Schedule.SpansRun() && e.Planned != cfg.Run.Epochs {
		e.Console.Printf("note: the %s schedule now spans %d epochs instead of %d", cfg.Optimizer.Schedule.Kind, cfg.Run.Epochs, e.Planned)
	}
	e.Planned, e.display.firstStep = cfg.Run.Epochs, e.steps
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func (s *Setup) trainedWeights() int {
	total := 0
	for _, weight := range s.Model.Weights() {
		if slices.Contains(s.parameters, weight.Name) {
			elements := 1
			for _, size := range weight.Shape {
				elements *= size
			}
			total += elements
		}
	}
	return total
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
	left := time.Duration(float64(now) * float64(total-e.steps) / float64(e.steps-e.display.firstStep))
	e.Console.Progress(e.steps, total, fmt.Sprintf("epoch %d/%d  %v left  %v", e.Epoch+1, limits.Epochs, left.Round(time.Second), e.Totals.Scores()))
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
