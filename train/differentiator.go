package train

import (
	"context"

	"github.com/onnxtrain/onnxtrain/graph"
)

// differentiator runs the backward passes of one update, and holds their gradients until it is applied.
type differentiator struct {
	plans      *planCache
	weights    *arena
	statistics *statisticSet
	updater    *updater
	ledger     *ledger
	visible    *gate

	executors executorList
	// unbinds keeps no executor beyond its pass, and so no memory pinned.
	unbinds bool

	pending accumulator
	extra   extraGradients
}

func (d *differentiator) discard() {
	d.pending.reset()
	d.extra.reset()
}

// gradientAside leaves a gradient in the arena without adding it to the pending one.
func (d *differentiator) gradientAside(ctx context.Context, pass graph.Pass, batch Batch) error {
	sum := &d.extra.scratch
	sum.reset()
	sum.summed = pass == graph.PassCotangent
	if _, _, err := d.differentiate(ctx, sum, pass, batch); err != nil {
		return err
	}
	sum.settle(d.weights)
	return nil
}

// random returns the generator for the batch that is being accumulated.
func (d *differentiator) random(s stream, piece int) generator {
	return newGenerator(d.ledger.seed, s, d.ledger.Steps, int64(d.pending.batches), int64(piece))
}

// differentiate runs a backward pass and adds its gradient to sum. The result's tensors are good
// until the next pass of the same kind. It also reports whether inference mode would give others.
func (d *differentiator) differentiate(ctx context.Context, sum *accumulator, pass graph.Pass, batch Batch) (Result, bool, error) {
	batch = d.plans.withState(batch)
	p, err := d.plans.acquire(ctx, pass, batch)
	if err != nil {
		return Result{}, false, err
	}
	defer p.done()
	if d.unbinds {
		defer d.executors.close()
	}
	if d.updater.optimizer == nil {
		if err := d.start(p); err != nil {
			return Result{}, false, err
		}
	}
	d.pending.vacate(d.weights)
	total, err := p.each(batch, func(piece Batch, index int) (outcome, error) {
		sum.vacate(d.weights)
		piece, err := p.withRows(ctx, piece, d.updater)
		if err != nil {
			return outcome{}, err
		}
		e, err := d.executorFor(p, piece)
		if err != nil {
			return outcome{}, err
		}
		if err := e.run(ctx, piece, d.dropoutSeed(sum, pass, index)); err != nil {
			return outcome{}, err
		}
		o, err := p.read(e.output, e.named)
		if err != nil {
			return outcome{}, err
		}
		sum.add(o)
		if sum == &d.pending {
			e.stageObservations(float64(p.examples(piece)))
		}
		return o, nil
	})
	return total.Result, p.TrainingDiffers, err
}

// start builds the optimizer, through which predictions read any tables.
func (d *differentiator) start(p *plan) error {
	d.visible.RWMutex.Lock()
	defer d.visible.RWMutex.Unlock()
	return d.updater.start(p.fanIn())
}

// dropoutSeed gives the passes that estimate a batch's Fisher information that batch's own masks,
// and a second gradient masks of its own.
func (d *differentiator) dropoutSeed(sum *accumulator, pass graph.Pass, piece int) uint64 {
	stream := streamDropout
	if sum != &d.pending && pass == graph.PassGradient {
		stream = streamSecondDropout
	}
	random := d.random(stream, piece)
	return random.Uint64()
}

func (p *plan) fanIn() []float64 {
	fanIn := make([]float64, len(p.Parameters))
	for i, parameter := range p.Parameters {
		fanIn[i] = parameter.FanIn
	}
	return fanIn
}
