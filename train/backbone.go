package train

import (
	"errors"
	"io"
	"maps"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// Backbone holds what many trainers of one model can share: the frozen weights and the compiled
// graphs. Each of its trainers owns only what it learns, so there can be one for every user.
// It is safe for concurrent use.
type Backbone struct {
	config Config
	model  *graph.Model
	plans  *planCache
	// cannotLearn says why every step fails, or is nil.
	cannotLearn error
}

// NewBackbone takes what [New] does. [Config.Train] should pick few weights, such as a head or adapters.
func NewBackbone(runtime *onnxrt.Runtime, model *graph.Model, config Config) (*Backbone, error) {
	if config.Reducer != nil {
		return nil, invalidConfig(errors.New("the trainers of a backbone learn apart, so they take no reducer"))
	}
	b, err := newBackbone(runtime, model, config)
	if err != nil {
		return nil, err
	}
	if _, err := b.New(); err != nil { // Bad settings fail here, and not at the first user.
		return nil, err
	}
	return b, nil
}

func newBackbone(runtime *onnxrt.Runtime, model *graph.Model, config Config) (*Backbone, error) {
	if model == nil {
		return nil, invalidConfig(errors.New("there is no model"))
	}
	if err := config.check(); err != nil {
		return nil, invalidConfig(err)
	}
	config.Tracked = maps.Clone(config.Tracked)
	b := &Backbone{config: config, model: model}
	names, err := model.Select(config.Train, config.Freeze)
	if _, nothingToTrain := errors.AsType[*graph.UnsupportedError](err); nothingToTrain {
		b.cannotLearn = err
	} else if err != nil {
		return nil, err
	} else if config.Optimizer == nil {
		b.cannotLearn = errNoOptimizer
	}
	state, err := firstState(model, config)
	if err != nil {
		return nil, err
	}
	b.plans = &planCache{runtime: runtime, model: model, firstState: state, request: graph.Request{
		Parameters: names, Loss: config.Loss, CustomOps: true, Unroll: state != nil,
		NoDropout: config.NoDropout, BatchNorm: config.BatchNorm, Tracked: config.Tracked, NoLogits: config.NoLogits,
	}}
	b.plans.request.Tables = skippedTables(config.Optimizer, names, model.Tables(b.plans.request))
	return b, nil
}

// New returns a trainer that starts from the model's weights. Between calls it holds only Go's
// memory, so it may be dropped without [Trainer.Close].
func (b *Backbone) New() (*Trainer, error) { return b.trainer(true) }

// Load returns a trainer that continues from what [Trainer.SaveTo] wrote.
func (b *Backbone) Load(r io.Reader) (*Trainer, error) {
	saved, err := ReadCheckpoint(r)
	if err != nil {
		return nil, err
	}
	t, err := b.New()
	if err != nil {
		return nil, err
	}
	if err := t.Load(saved); err != nil {
		return nil, err
	}
	return t, nil
}

// Close frees the graphs as the calls in progress end. Its trainers can then still save and export,
// and give [ErrClosed] for whatever runs the model. Closing twice is harmless.
func (b *Backbone) Close() error { return b.plans.close() }
