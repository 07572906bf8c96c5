package train

import (
	"errors"
	"maps"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Batch holds a model's inputs by name, and the labels or targets under [graph.Target]. Examples
// lie along axis 0. The trainer neither changes nor keeps a batch.
type Batch = map[string]*tensor.Tensor

// Result describes one batch, at the weights from before any update.
type Result struct {
	// Loss is the mean over Terms terms: examples, tokens or output elements.
	Loss     float64
	Terms    float64
	Examples int
	// Outputs holds the model's outputs by name.
	Outputs map[string]*tensor.Tensor
	// Scores is what the loss was applied to: the logits, or the regression's predictions. It is
	// nil if the model computes its own loss.
	Scores *tensor.Tensor
	// ClassAxis is the axis of Scores that runs over the classes, under cross-entropy.
	ClassAxis int
	// GradientNorm is the gradient's Euclidean norm before clipping. Step and Apply set it.
	GradientNorm float64
	// Warmup marks a batch that only served to find the scale of the targets ([Standardize.Warmup]).
	// The weights did not learn from it, and its loss and predictions are not worth scoring.
	Warmup bool
}

// Against pairs the result with its batch's target, for [metric.Scorer.Add].
func (r Result) Against(target *tensor.Tensor) metric.Batch {
	return metric.Batch{Loss: r.Loss, Terms: r.Terms, Examples: r.Examples, Scores: r.Scores, ClassAxis: r.ClassAxis, Target: target}
}

// Progress counts what a trainer has learned from. Refused steps and replayed examples do not count.
type Progress struct {
	Steps    int64
	Examples int64
}

// Trainer owns a model's weights and optimizer state. It is safe for concurrent use.
//
// It holds 8 bytes for each trained weight besides the optimizer's state, and 4 more once it
// accumulates several runs into one update.
type Trainer struct {
	config     Config
	model      *graph.Model
	demands    optimizer.Demands
	plans      *planCache
	statistics *statisticSet

	// learning lets one call at a time change or save state, and guards the fields below.
	learning  sync.Mutex
	optimizer optimizer.Optimizer // nil until a gradient graph or a checkpoint gives the fan-ins
	fanIn     []float64
	seed      uint64
	pending   accumulator
	extra     extraGradients
	replay    *reservoir

	// visible guards what predictions read. A writer holds learning too, so either lock is enough
	// for reading.
	visible  sync.RWMutex
	closed   bool
	weights  *arena
	scaler   *scaler
	progress Progress
	notes    map[string]string
}

// New returns a trainer that starts from the model's weights. It builds each graph on the first
// batch that needs it, so an operator without a gradient is reported by the first step.
//
// The runtime must outlive the trainer. With a nil runtime, a trainer can still restore and export.
func New(runtime *onnxrt.Runtime, model *graph.Model, config Config) (*Trainer, error) {
	if model == nil {
		return nil, invalidConfig(errors.New("there is no model"))
	}
	if err := config.check(); err != nil {
		return nil, invalidConfig(err)
	}
	config.Tracked = maps.Clone(config.Tracked)
	names, err := model.Select(config.Train, config.Freeze)
	if err != nil {
		return nil, err
	}
	t := &Trainer{config: config, model: model, seed: config.Seed, notes: map[string]string{}}
	if t.weights, err = newArena(model, names); err != nil {
		return nil, err
	}
	if t.scaler, err = newScaler(model, config); err != nil {
		return nil, invalidConfig(err)
	}
	if err := t.tryOptimizer(); err != nil {
		return nil, invalidConfig(err)
	}
	t.replay = &reservoir{capacity: config.Replay}
	t.statistics = &statisticSet{model: model, config: config}
	t.plans = &planCache{
		runtime: runtime, model: model, weights: t.weights, statistics: t.statistics,
		request: graph.Request{
			Parameters: names, Loss: config.Loss, CustomOps: true,
			NoDropout: config.NoDropout, BatchNorm: config.BatchNorm, Tracked: config.Tracked,
		},
	}
	return t, nil
}

// tryOptimizer builds the optimizer on stand-ins of one element, so that bad settings fail in New
// although the real fan-ins come only with the first batch.
func (t *Trainer) tryOptimizer() error {
	standIns := make([]optimizer.Parameter, len(t.weights.list))
	for i, w := range t.weights.list {
		standIns[i] = optimizer.Parameter{
			Name: w.name, Shape: []int{1}, FanIn: 1, Value: make([]float32, 1), Gradient: make([]float32, 1),
		}
	}
	trial, err := t.config.Optimizer.New(standIns)
	if err != nil {
		return err
	}
	if demander, ok := trial.(optimizer.Demander); ok {
		t.demands = demander.Demands()
	}
	return t.config.checkDemands(t.demands)
}

func (t *Trainer) startOptimizer(fanIn []float64) error {
	started, err := t.config.Optimizer.New(t.weights.parameters(fanIn))
	if err != nil {
		return invalidConfig(err)
	}
	t.optimizer, t.fanIn = started, fanIn
	return nil
}

// Progress returns the counts so far.
func (t *Trainer) Progress() Progress {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.progress
}

// Report returns what the optimizer has learned about the problem, if it is an [optimizer.Reporter].
func (t *Trainer) Report() map[string]float64 {
	t.learning.Lock()
	defer t.learning.Unlock()
	if reporter, ok := t.optimizer.(optimizer.Reporter); ok {
		return reporter.Report()
	}
	return nil
}

// Warnings returns what the graphs built so far have to tell the user, such as that the exporter
// merged two weights.
func (t *Trainer) Warnings() []string { return t.plans.allWarnings() }

// Close waits for the calls in progress and frees the graphs. It does not save. Closing twice is harmless.
func (t *Trainer) Close() error {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.visible.Lock()
	defer t.visible.Unlock()
	t.closed = true
	return t.plans.close()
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
