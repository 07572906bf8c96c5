package train

import (
	"errors"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Batch holds a model's inputs by name, and the labels or targets under [graph.Target]. Examples
// lie along axis 0, and [graph.RowWeights] may weigh them. The trainer neither changes nor keeps a batch.
type Batch = map[string]*tensor.Tensor

// Trainer owns a model's weights and optimizer state. It is safe for concurrent use.
//
// It holds 8 bytes for each trained weight besides the optimizer's state, and 4 more once it
// accumulates several runs into one update. Predicting beside learning takes 8 to 12 more.
type Trainer struct {
	config Config
	model  *graph.Model
	plans  *planCache
	// cannotLearn says why every step fails, or is nil.
	cannotLearn error
	// shared marks a trainer of a [Backbone], and frozen one whose model is already in its form for inference.
	shared, frozen bool

	// learning lets one call at a time change or save state, and guards the parts below.
	learning sync.Mutex
	gradient *differentiator
	updater  *updater
	replay   *reservoir

	// visible guards what predictions read. A writer holds learning too, so either lock is enough
	// for reading.
	visible    gate
	closed     bool
	weights    *arena
	statistics *statisticSet
	scaler     *scaler
	ledger     *ledger
	// added labels the classes that the plans' model has beyond the trainer's own.
	added []string

	// predicting lets Close and a change of the classes wait for the predictions that read a published copy.
	predicting sync.RWMutex
}

// New returns a trainer that starts from the model's weights. It builds each graph on the first
// batch that needs it, so an operator without a gradient is reported by the first step. So is a
// model with nothing to train, which can still predict.
//
// The runtime must outlive the trainer. With a nil runtime, a trainer can still restore and export.
func New(runtime *onnxrt.Runtime, model *graph.Model, config Config) (*Trainer, error) {
	b, err := newBackbone(runtime, model, config)
	if err != nil {
		return nil, err
	}
	return b.trainer(false)
}

func (b *Backbone) trainer(shared bool) (_ *Trainer, err error) {
	config, model := b.config, b.model
	t := &Trainer{
		config: config, model: model, plans: b.plans, cannotLearn: b.cannotLearn, shared: shared,
		replay:     &reservoir{capacity: config.Replay},
		statistics: &statisticSet{model: model, config: config},
		ledger:     &ledger{seed: config.Seed, notes: map[string]string{}},
	}
	if t.weights, err = newArena(model, b.plans.request); err != nil {
		return nil, err
	}
	if t.scaler, err = newScaler(model, config); err != nil {
		return nil, invalidConfig(err)
	}
	if t.updater, err = newUpdater(config, t.weights); err != nil {
		return nil, invalidConfig(err)
	}
	t.gradient = &differentiator{
		plans: t.plans, weights: t.weights, statistics: t.statistics, updater: t.updater, ledger: t.ledger, visible: &t.visible, unbinds: shared,
	}
	t.visible.live, t.visible.brief = &view{values: t.weights.values[:t.weights.dense], statistics: t.statistics, scaler: t.scaler}, shared
	return t, nil
}

// Size returns the number of values that the trainer trains.
func (t *Trainer) Size() int {
	t.visible.RLock()
	defer t.visible.RUnlock()
	size := 0
	for _, w := range t.weights.list {
		size += w.size
	}
	return size
}

// Warnings returns what the graphs built so far have to tell the user, such as that the exporter
// merged two weights.
func (t *Trainer) Warnings() []string {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.plans.allWarnings()
}

// Close waits for the calls in progress and frees the graphs, unless they are a [Backbone]'s. It does
// not save. Closing twice is harmless.
func (t *Trainer) Close() error {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.predicting.Lock()
	defer t.predicting.Unlock()
	t.visible.RWMutex.Lock()
	defer t.visible.RWMutex.Unlock()
	t.closed = true
	if t.shared {
		return t.gradient.executors.close()
	}
	return errors.Join(t.gradient.executors.close(), t.plans.close())
}

// lock takes the learning lock, unless the trainer is closed.
func (t *Trainer) lock() error {
	t.learning.Lock()
	if t.closed {
		t.learning.Unlock()
		return ErrClosed
	}
	return nil
}
