package train

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/optimizer"
)

// SetSchedule replaces [Config.Schedule], for a caller who learns a run's length only from its data.
func (t *Trainer) SetSchedule(schedule optimizer.Schedule) {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.updater.schedule = schedule
}

// SetEpochs tells the optimizer that the run goes by epochs of so many steps, and how many steps of the
// present epoch are done. A learned rate otherwise treats the batches as a stream. Checkpoints keep neither.
func (t *Trainer) SetEpochs(length, done int64) {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.updater.epochs = epochs{length: length, start: t.ledger.Steps - done}
}

// epochs is where epochs begin: at step start, and every length steps before and after.
type epochs struct{ length, start int64 }

// at returns the epochs' length, and how far into one a step is.
func (e epochs) at(step int64) (length, done int64) {
	if e.length <= 0 {
		return 0, 0
	}
	return e.length, ((step-e.start)%e.length + e.length) % e.length
}

// Demands returns what the optimizer needs beside the gradient. Of those, only
// [Trainer.SecondGradient] is the caller's to supply.
func (t *Trainer) Demands() optimizer.Demands {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.updater.demands
}

// Report returns what the optimizer has learned about the problem, if it is an [optimizer.Reporter].
func (t *Trainer) Report() map[string]float64 {
	t.learning.Lock()
	defer t.learning.Unlock()
	if reporter, ok := t.updater.optimizer.(optimizer.Reporter); ok {
		return reporter.Report()
	}
	return nil
}

// Advance lets time pass for an optimizer that has a clock, and does nothing for any other. With
// timestamped data, set [Config.ManualClock] and pass each gap before predicting the next example.
func (t *Trainer) Advance(elapsed float64) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if elapsed < 0 || !isFinite(elapsed) {
		return invalidInput("the elapsed time is %v, want 0 or more", elapsed)
	}
	clock, ok := t.updater.optimizer.(optimizer.Clock)
	if !ok {
		return nil
	}
	t.visible.Lock()
	defer t.visible.Unlock()
	return clock.Advance(elapsed)
}

// updater holds the optimizer, which can start only once a gradient graph or a checkpoint has
// given the weights' fan-ins.
type updater struct {
	method   optimizer.Method
	weights  *arena
	demands  optimizer.Demands
	schedule optimizer.Schedule
	epochs   epochs

	optimizer optimizer.Optimizer // nil until started
	fanIn     []float64
}

// newUpdater tries the method on stand-ins of one element, so that bad settings fail in New.
func newUpdater(config Config, weights *arena) (*updater, error) {
	u := &updater{method: config.Optimizer, weights: weights, schedule: config.Schedule}
	if u.method == nil || len(weights.list) == 0 {
		return u, nil
	}
	var names []string
	for _, w := range weights.list {
		names = append(names, w.name)
	}
	trial, err := u.method.New(standIns(names, nil))
	if err != nil {
		return nil, err
	}
	if demander, ok := trial.(optimizer.Demander); ok {
		u.demands = demander.Demands()
	}
	return u, config.checkDemands(u.demands)
}

func standIns(names, tables []string) []optimizer.Parameter {
	parameters := make([]optimizer.Parameter, len(names))
	for i, name := range names {
		parameters[i] = optimizer.Parameter{Name: name, Shape: []int{1}, FanIn: 1, Value: make([]float32, 1), Gradient: make([]float32, 1)}
		if slices.Contains(tables, name) {
			parameters[i].Rows = func() []int64 { return nil }
		}
	}
	return parameters
}

func (u *updater) start(fanIn []float64) error {
	started, err := u.method.New(u.weights.parameters(fanIn))
	if err != nil {
		return invalidConfig(err)
	}
	u.optimizer, u.fanIn = started, fanIn
	return nil
}

const optimizerPrefix = "optimizer/"

// updaterFields is empty before the first batch.
type updaterFields struct {
	Optimizer string             `json:"optimizer,omitempty"`
	FanIn     map[string]float64 `json:"fan_in,omitempty"`
}

func (u *updater) save(s *snapshot) error {
	if u.optimizer == nil {
		return nil
	}
	if values, own := u.present(); !own { // The arena has saved tables that are out of date.
		if err := u.weights.put(s, values); err != nil {
			return err
		}
	}
	fields := updaterFields{s.putState(optimizerPrefix, u.optimizer.Save()), map[string]float64{}}
	for i, w := range u.weights.list {
		fields.FanIn[w.name] = u.fanIn[i]
	}
	return s.putFields(fields)
}

// guesses returns what [checkpoint.Pack] can know of the optimizer's vectors.
func (u *updater) guesses() map[string][]string {
	redundant, ok := u.optimizer.(optimizer.Redundant)
	if !ok {
		return nil
	}
	const vector = optimizerPrefix + "float32/"
	guesses := map[string][]string{}
	for _, sum := range redundant.Sums() {
		guess := []string{vector + sum.Total}
		if sum.Parameter != "" {
			guess[0] = weightPrefix + sum.Parameter
		}
		for _, term := range sum.Others {
			guess = append(guess, vector+term)
		}
		guesses[vector+sum.First] = guess
	}
	return guesses
}

func (u *updater) restore(s *snapshot) (func(), error) {
	saved, err := fieldsOf[updaterFields](s)
	if err != nil || len(saved.FanIn) == 0 {
		return func() { u.optimizer, u.fanIn = nil, nil }, err
	}
	fanIn := make([]float64, len(u.weights.list))
	for i, w := range u.weights.list {
		fanIn[i] = saved.FanIn[w.name]
	}
	state, err := s.state(optimizerPrefix, saved.Optimizer)
	if err != nil {
		return nil, err
	}
	loaded := *u
	if !slices.Equal(fanIn, u.fanIn) {
		if err := loaded.start(fanIn); err != nil {
			return nil, err
		}
	}
	if err := loaded.optimizer.Load(state); err != nil {
		return nil, mismatch("%w", err)
	}
	return func() { u.optimizer, u.fanIn = loaded.optimizer, fanIn }, nil
}
