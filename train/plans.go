package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxPlans bounds the graphs kept for one pass. Most models need one. A model that pins a
// dimension needs one for each value of it.
const maxPlans = 8

// plan is a program loaded into ONNX Runtime. It holds none of a trainer's state, so trainers can share it.
type plan struct {
	*graph.Program
	pass    graph.Pass
	session *onnxrt.Session
	// index gives the indices of the program's lookups, and is nil without any.
	index *onnxrt.Session
	// fed names the inputs that a batch supplies, once it has the rows that it looks up.
	fed []string
	// batchNames are the names in the batch that it was compiled for.
	batchNames []string
	// holders counts the cache and the calls in progress. The last one to let go closes the plan.
	holders atomic.Int32
}

func (p *plan) accepts(batch Batch) bool {
	if len(batch) != len(p.batchNames) {
		return false
	}
	for _, name := range p.batchNames {
		if batch[name] == nil {
			return false
		}
	}
	return p.Fits(batch)
}

func (p *plan) release() error {
	if p.holders.Add(-1) > 0 {
		return nil
	}
	if p.index != nil {
		return errors.Join(p.session.Close(), p.index.Close())
	}
	return p.session.Close()
}

// done is release for a call that has its answer already.
func (p *plan) done() { _ = p.release() }

// planCache compiles programs as batches need them, and keeps those used last.
type planCache struct {
	runtime *onnxrt.Runtime
	model   *graph.Model
	request graph.Request
	// firstState is nil unless the model has a state.
	firstState Batch
	// rest is the model after its [FrozenPart], or nil.
	rest atomic.Pointer[graph.Model]

	// Each pass has its own lock, so that predictions go on while a gradient graph compiles.
	predict, evaluate, gradient, cotangent planList

	warningsLock sync.Mutex
	warnings     []string
}

type planList struct {
	sync.Mutex
	plans  []*plan // the latest first
	closed bool
}

func (c *planCache) list(pass graph.Pass) *planList {
	switch pass {
	case graph.PassPredict:
		return &c.predict
	case graph.PassEvaluate:
		return &c.evaluate
	case graph.PassGradient:
		return &c.gradient
	default:
		return &c.cotangent
	}
}

// acquire returns a plan that has checked batch. The caller calls its done.
func (c *planCache) acquire(ctx context.Context, pass graph.Pass, batch Batch) (*plan, error) {
	list := c.list(pass)
	list.Lock()
	defer list.Unlock()
	if list.closed {
		return nil, ErrClosed
	}
	found := slices.IndexFunc(list.plans, func(p *plan) bool { return p.accepts(batch) })
	if found < 0 {
		compiled, err := c.compile(ctx, pass, batch)
		if err != nil {
			return nil, err
		}
		if len(list.plans) == maxPlans {
			list.plans[maxPlans-1].done()
			list.plans = list.plans[:maxPlans-1]
		}
		found, list.plans = len(list.plans), append(list.plans, compiled)
	}
	p := moveToFront(list.plans, found)
	if err := p.Check(batch); err != nil {
		return nil, err
	}
	p.holders.Add(1)
	return p, nil
}

func moveToFront[T any](list []T, index int) T {
	item := list[index]
	copy(list[1:], list[:index])
	list[0] = item
	return item
}

func (c *planCache) compile(ctx context.Context, pass graph.Pass, batch Batch) (*plan, error) {
	if c.runtime == nil {
		return nil, invalidConfig(errors.New("the trainer has no runtime, so it cannot run the model"))
	}
	request := c.request
	request.Pass, request.Example = pass, batch
	program, err := graph.Compile(ctx, c.runtime, c.modelFor(batch), request)
	if err != nil {
		return nil, err
	}
	p := &plan{Program: program, pass: pass, batchNames: slices.Collect(maps.Keys(batch))}
	if !p.accepts(batch) {
		return nil, invalidInput("the batch holds %v, but the graph takes %v", batch, p.Inputs)
	}
	load := c.runtime.Load
	if program.Optimized {
		load = c.runtime.LoadLarge
	}
	if p.session, err = load(program.ONNX); err != nil {
		return nil, err
	}
	if program.IndexONNX != nil {
		if p.index, err = c.runtime.Load(program.IndexONNX); err != nil {
			return nil, errors.Join(err, p.session.Close())
		}
	}
	program.ONNX, program.IndexONNX = nil, nil // the sessions have their own copies
	for _, input := range p.Inputs {
		p.fed = append(p.fed, input.Name)
	}
	for _, lookup := range p.Lookups {
		p.fed = append(p.fed, lookup.Input)
	}
	p.holders.Store(1)
	c.warn(program.Warnings)
	return p, nil
}

// state returns the inputs that no batch supplies: the constants, and views of the weights in
// values and of the statistics.
func (p *plan) state(weights *arena, values []float32, statistics *statisticSet) (map[string]*tensor.Tensor, error) {
	state := make(map[string]*tensor.Tensor, len(p.Constants)+len(p.Parameters)+len(p.Statistics)+len(p.Inputs)+1)
	maps.Copy(state, p.Constants)
	for i, parameter := range p.Parameters {
		if parameter.Input == "" {
			continue
		}
		if err := addView(state, parameter.Input, weights.list[i].in(values), parameter.Shape); err != nil {
			return nil, err
		}
	}
	for i, described := range p.Statistics {
		value, err := statistics.value(i, described)
		if err == nil {
			err = addView(state, described.Input, value, described.Shape)
		}
		if err != nil {
			return nil, err
		}
	}
	return state, nil
}

// addView puts data into tensors under name, unless the graph has no name for it.
func addView(tensors map[string]*tensor.Tensor, name string, data []float32, shape []int) error {
	if name == "" {
		return nil
	}
	if _, taken := tensors[name]; taken {
		return fmt.Errorf("train: the graph gives two tensors the name %q", name)
	}
	view, err := tensor.New(data, shape...)
	if err != nil {
		return fmt.Errorf("train: %q: %w", name, err)
	}
	tensors[name] = view
	return nil
}

func (c *planCache) warn(warnings []string) {
	c.warningsLock.Lock()
	defer c.warningsLock.Unlock()
	for _, warning := range warnings {
		if !slices.Contains(c.warnings, warning) {
			c.warnings = append(c.warnings, warning)
		}
	}
}

func (c *planCache) allWarnings() []string {
	c.warningsLock.Lock()
	defer c.warningsLock.Unlock()
	return slices.Clone(c.warnings)
}

// close leaves each plan that is in use to its last holder.
func (c *planCache) close() error {
	var err error
	for _, list := range []*planList{&c.predict, &c.evaluate, &c.gradient, &c.cotangent} {
		list.Lock()
		for _, p := range list.plans {
			err = errors.Join(err, p.release())
		}
		list.plans, list.closed = nil, true
		list.Unlock()
	}
	return err
}
