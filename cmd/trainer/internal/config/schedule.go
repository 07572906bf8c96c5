package config

import (
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Schedule scales the learning rate as the run goes on. Lengths count updates.
type Schedule struct {
	// It scales the learning rate, or a Kalman filter's weight of each batch.
	Kind string `key:"kind" choices:"constant,cosine,linear,step"`
	// Steps over which the rate first rises.
	Warmup int64 `key:"warmup_steps" min:"0"`
	// The length of `cosine` or `linear`, warm-up included. By default all of `run.epochs`, or a stream's
	// `run.max_steps`.
	Steps int64 `key:"steps" min:"0"`
	// The share of the rate at which those two end.
	Floor float64 `key:"floor" min:"0" max:"1"`
	// Steps between two cuts of `step`.
	Every int64 `key:"every" min:"0"`
	// What each cut multiplies the rate by.
	Factor float64 `key:"factor" min:"0" max:"1"`
}

func defaultSchedule() Schedule { return Schedule{Kind: "constant", Factor: 0.1} }

// SpansRun reports whether the schedule takes its length from the run's.
func (s Schedule) SpansRun() bool { return (s.Kind == "cosine" || s.Kind == "linear") && s.Steps == 0 }

// Build returns the schedule for a run of the given number of updates, or nil for a constant rate.
func (s Schedule) Build(runSteps int64) optimizer.Schedule {
	total := s.Steps
	if s.SpansRun() {
		total = runSteps
	}
	var decay optimizer.Schedule
	switch s.Kind {
	case "cosine":
		decay = optimizer.Cosine(max(total-s.Warmup, 1), s.Floor)
	case "linear":
		decay = optimizer.Linear(max(total-s.Warmup, 1), s.Floor)
	case "step":
		decay = optimizer.StepDecay(s.Every, s.Factor)
	}
	if s.Warmup > 0 {
		return optimizer.Warmup(s.Warmup, decay)
	}
	return decay
}

func (s Schedule) validate() error {
	switch {
	case s.Kind == "step" && s.Every == 0:
		return errors.New("a step schedule needs optimizer.schedule.every: the updates between two cuts")
	case s.Steps > 0 && s.Steps <= s.Warmup:
		return fmt.Errorf("optimizer.schedule.steps (%d) must be more than its warmup_steps (%d)", s.Steps, s.Warmup)
	}
	return nil
}
