package train

import (
	"errors"
	"maps"

	"github.com/onnxtrain/onnxtrain/graph"
)

// Frozen returns a trainer that only predicts, evaluates and exports, with the present weights built
// into its graphs. The runtime can then repack and fuse them, as it does an export's. Later steps do
// not change it, and t may be closed.
func (t *Trainer) Frozen() (*Trainer, error) {
	t.visible.RLock()
	defer t.visible.RUnlock()
	if t.closed {
		return nil, ErrClosed
	}
	values := t.values()
	model, err := t.forInference(t.stamped(), values)
	if err == nil {
		model, err = model.Merged() // An export puts that off until it is saved.
	}
	if err != nil {
		return nil, err
	}
	config := Config{Loss: t.config.Loss.WithClasses(len(t.added)), Tracked: maps.Clone(t.config.Tracked)}
	maps.DeleteFunc(config.Tracked, func(input, _ string) bool { return values[input] != nil })
	request := graph.Request{Loss: config.Loss, Tracked: config.Tracked, CustomOps: true, Embed: true, NoLogits: t.config.NoLogits, Unroll: t.plans.request.Unroll}
	frozen, err := (&Backbone{
		config: config, model: model, plans: &planCache{runtime: t.plans.runtime, model: model, request: request, firstState: t.plans.firstState},
		cannotLearn: invalidConfig(errors.New("the trainer is frozen, so it only predicts, evaluates and exports")),
	}).trainer(false)
	if err != nil {
		return nil, err
	}
	frozen.frozen, frozen.ledger.Progress = true, t.ledger.Progress
	frozen.scaler.copyOf(t.scaler)
	return frozen, nil
}
