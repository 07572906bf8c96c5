package train

import (
	"errors"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/grow"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// AddClasses widens a classifier's last layer by one class for each label, as [graph.Model.WithClasses]
// does. The optimizer keeps its state, and a new class has the mean of any [graph.Loss.ClassWeights].
// Predictions may run beside it. If it fails, nothing has changed. It discards a pending gradient.
//
// Checkpoints hold the added classes, and [Trainer.Load] adds those that a trainer lacks. It never
// takes one away: a state from before a class is widened again.
func (t *Trainer) AddClasses(labels ...string) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if len(labels) == 0 {
		return nil
	}
	wider, err := t.widened(t.layout(), slices.Concat(t.added, labels))
	if err != nil {
		return err
	}
	return t.useLayout(wider)
}

// AddedClasses returns the labels of the classes that the trainer's model did not begin with.
func (t *Trainer) AddedClasses() []string {
	t.predicting.RLock()
	defer t.predicting.RUnlock()
	return slices.Clone(t.added)
}

// CanAddClasses returns the reason why [Trainer.AddClasses] would fail, or nil.
func (t *Trainer) CanAddClasses() error {
	t.learning.Lock()
	defer t.learning.Unlock()
	_, _, err := t.newLayout([]string{"0"})
	return err
}

// layout is all of a trainer that depends on the number of classes.
type layout struct {
	added   []string
	model   *graph.Model
	weights *arena
	updater *updater
}

func (t *Trainer) layout() layout { return layout{t.added, t.plans.model, t.weights, t.updater} }

// newLayout has the model's first weights, and an optimizer that has not started.
func (t *Trainer) newLayout(added []string) (l layout, grown []graph.ClassWeight, err error) {
	names := t.plans.request.Parameters
	if l = (layout{added: added, model: t.model}); len(added) > 0 {
		if t.shared || t.frozen {
			return l, nil, invalidInput("a frozen trainer, or one of a backbone, cannot gain classes")
		}
		if kind := t.config.Loss.Kind; kind != graph.LossCrossEntropy {
			return l, nil, invalidInput("new classes need a score for each class and the loss %s, and this loss is %q", graph.LossCrossEntropy, kind)
		}
		output, err := t.model.ScoredOutput(t.config.Loss, t.config.Tracked)
		if err == nil {
			l.model, grown, err = t.model.WithClasses(output.Name, added...)
		}
		if err != nil {
			return l, nil, err
		}
		if !slices.Contains(names, grown[0].Name) {
			return l, nil, invalidInput("the model cannot learn new classes: its last layer's weight %q is frozen", grown[0].Name)
		}
	}
	if l.weights, err = newArena(l.model, t.plans.request); err != nil {
		return l, nil, err
	}
	l.updater = &updater{method: t.updater.method, weights: l.weights, demands: t.updater.demands, schedule: t.updater.schedule, epochs: t.updater.epochs}
	return l, grown, nil
}

// widened returns a copy of a layout's state, with all these added classes.
func (t *Trainer) widened(from layout, added []string) (layout, error) {
	to, grown, err := t.newLayout(added)
	if err != nil {
		return to, err
	}
	more, values, places := len(added)-len(from.added), from.weights.tensors(from.weights.values), optimizer.Places{}
	for _, w := range grown {
		if value := values[w.Name]; value != nil {
			places[w.Name] = grow.Places(value.Shape(), w.Axis, more)
			if values[w.Name], err = grow.ByMean(value, w.Axis, more); err != nil {
				return to, err
			}
		}
	}
	if to.weights.fill(to.weights.values, values); from.updater.optimizer == nil {
		return to, nil
	}
	if err := to.updater.start(from.updater.fanIn); err != nil {
		return to, err
	}
	return to, optimizer.Inherit(to.updater.optimizer, from.updater.optimizer.Save(), places)
}

// useLayout makes a layout the trainer's, together with any other changes, between two predictions.
func (t *Trainer) useLayout(l layout, changes ...func()) error {
	t.predicting.Lock()
	defer t.predicting.Unlock()
	t.visible.Lock()
	defer t.visible.Unlock()
	t.discard()
	old := t.gradient
	t.added, t.weights, t.updater, t.visible.live.values = l.added, l.weights, l.updater, l.weights.values[:l.weights.dense]
	t.plans = &planCache{runtime: old.plans.runtime, model: l.model, request: old.plans.request, firstState: old.plans.firstState, warnings: old.plans.allWarnings()}
	t.plans.request.Loss = t.config.Loss.WithClasses(len(l.added))
	t.gradient = &differentiator{plans: t.plans, weights: t.weights, statistics: t.statistics, updater: t.updater, ledger: t.ledger, visible: &t.visible}
	for _, change := range changes {
		change()
	}
	return errors.Join(old.executors.close(), old.plans.close())
}

// loadOtherWidth is load for a checkpoint whose added classes are not the trainer's. The weights and
// the optimizer are restored aside, at the checkpoint's width.
func (t *Trainer) loadOtherWidth(from *Checkpoint, parts []part) error {
	saved := from.AddedClasses
	if shared := min(len(saved), len(t.added)); !slices.Equal(saved[:shared], t.added[:shared]) {
		return inFile(from.Path, mismatch("it has added the classes %q, and this trainer %q", saved, t.added))
	}
	loaded, _, err := t.newLayout(saved)
	if err != nil {
		return inFile(from.Path, mismatch("%w", err))
	}
	var changes []func()
	for _, part := range parts {
		aside := true
		switch part.(type) {
		case *arena:
			part = loaded.weights
		case *updater:
			part = loaded.updater
		default:
			aside = false
		}
		change, err := part.restore(&snapshot{File: from.file})
		if err != nil {
			return inFile(from.Path, err)
		} else if aside {
			change()
		} else {
			changes = append(changes, change)
		}
	}
	if len(saved) < len(t.added) {
		if loaded, err = t.widened(loaded, t.added); err != nil {
			return inFile(from.Path, err)
		}
	}
	return t.useLayout(loaded, changes...)
}

// addedClasses is the part that saves their labels. [Trainer.Load] reads them before any part.
type addedClasses struct {
	Labels []string `json:"added_classes,omitempty"`
}

func (a addedClasses) save(s *snapshot) error { return s.putFields(a) }

func (addedClasses) restore(*snapshot) (func(), error) { return func() {}, nil }
