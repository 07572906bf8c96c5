package fit

import (
	"errors"
	"fmt"
	"strings"

	"github.com/onnxtrain/onnxtrain/train"
)

var (
	// ErrNoRun means that [Load] found neither a checkpoint nor an exported model in the folder.
	ErrNoRun = errors.New("there is no run")
	// ErrNoValidation means that [Predictor.Validate] has no rows to score.
	ErrNoValidation = errors.New("the run has no validation data")
)

// ChangedError says why a run is not continued without [Config.AllowChanges]. It matches
// [train.ErrCheckpointMismatch].
type ChangedError struct {
	Dir     string
	Changes []string
}

func (e *ChangedError) Error() string {
	return fmt.Sprintf("the config does not fit the checkpoint in %s:\n  %s\n"+
		"Use fit.Config.Fresh to start again (the old run is kept aside), or choose another fit.Config.Dir.\n"+
		"To go on under a new rate, schedule, batch size or data, use fit.Config.AllowChanges",
		e.Dir, strings.Join(e.Changes, "\n  "))
}

func (e *ChangedError) Unwrap() error { return train.ErrCheckpointMismatch }

// DivergedError says that the weights have gone bad. They are not saved or exported.
type DivergedError struct {
	Cause error
	// Checkpoint is the last good one, or "" if there is none.
	Checkpoint string
	// Logged says that the folder's log holds this run's scores.
	Logged bool
}

func (e *DivergedError) Error() string { return "training diverged: " + e.Cause.Error() }

func (e *DivergedError) Unwrap() error { return e.Cause }

// explained matches a kind of error without repeating that kind's text.
type explained struct {
	error
	kind error
}

func (e explained) Unwrap() []error { return []error{e.error, e.kind} }

func explain(kind error, format string, args ...any) error {
	return explained{fmt.Errorf(format, args...), kind}
}

// withWayOut adds what to do about a stored run that cannot be continued.
func withWayOut(err error) error {
	return fmt.Errorf("%w\nTo start again and keep the old run aside, use fit.Config.Fresh; or choose another fit.Config.Dir", err)
}
