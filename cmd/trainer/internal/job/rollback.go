package job

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// States lists the run's saved states, newest first.
func (j *Job) States() ([]fit.State, error) {
	states, err := fit.States(string(j.Config.Run.Dir))
	if err == nil && len(states) == 0 {
		err = usererr.Errorf("there is no saved state in %s", j.Config.Run.Dir)
	}
	return states, err
}

// Rollback makes a state current, and exports it. The state is named by its file, or by its step:
// then it is the newest with that step.
func (j *Job) Rollback(ctx context.Context, to string) (Summary, error) {
	states, err := j.States()
	if err != nil {
		return Summary{}, err
	}
	chosen := slices.IndexFunc(states, func(state fit.State) bool {
		return to == strconv.FormatInt(state.Step, 10) || filepath.Base(to) == filepath.Base(state.Path)
	})
	if chosen < 0 {
		return Summary{}, usererr.Errorf(`%q is neither the step nor the file of a saved state: "trainer rollback" lists them`, to)
	}
	run, err := fit.Describe(string(j.Config.Run.Dir))
	if err != nil {
		return Summary{}, err
	}
	if !run.Learner {
		return Summary{}, usererr.Errorf("%s holds a run of epochs, and only a stream or a server can go back", j.Config.Run.Dir)
	}
	l, err := j.prepareStored(ctx, run)
	if err != nil {
		return Summary{}, err
	}
	learner, err := fit.Open(l.runtime, l.model, l.config)
	if err != nil {
		return Summary{}, err
	}
	err = errors.Join(learner.Rollback(ctx, states[chosen]), learner.Close())
	status := learner.Status()
	return Summary{Steps: status.Steps, Examples: status.Examples, Seconds: status.Seconds, Model: j.inRunDir(fit.ModelName)}, err
}

// prepareStored is prepareLearning under the settings that a stored run was made with.
func (j *Job) prepareStored(ctx context.Context, run *fit.Stored) (learning, error) {
	if err := j.Config.Adopt(run.Settings, ""); err != nil {
		return learning{}, usererr.Mark(err)
	}
	l, err := j.prepareLearning(ctx, run.Learner)
	if run.Settings == nil { // A Go program made the run, so the config may not describe it.
		l.config = fit.Config{Dir: l.config.Dir, Stream: fit.Stream{Trusted: l.config.Stream.Trusted}, Observe: l.config.Observe}
	}
	return l, err
}
