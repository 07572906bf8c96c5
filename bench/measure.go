package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"slices"
)

const (
	// A contender whose step takes longer than slowStep seconds sits out the rounds. Its last checked
	// step is its only figure.
	slowStep = 8.0
	// A start-up needs few rounds, since it varies little.
	startRounds = 3
)

var errLossesDiffer = errors.New("its losses differ from ours")

// entry is one contender's part in a row.
type entry struct {
	name      string
	seconds   []float64 // one for each round
	peakBytes float64
	losses    []float64
	err       error // why there are no figures

	rounds int
	turn   func() (cost, error)
	stop   func()
}

type result struct {
	row
	entries []*entry
}

// measure starts every contender, and then lets them take turns, so that a slow spell of the machine
// falls on all alike.
func (l *lab) measure(ctx context.Context, r row, threads int) result {
	measured := result{row: r}
	for _, name := range l.contenders(r) {
		e := &entry{name: name, rounds: l.rounds, err: l.unavailable[name], stop: func() {}}
		if e.err == nil {
			e.err = l.enter(ctx, e, r, threads)
		}
		measured.entries = append(measured.entries, e)
	}
	for round := range l.rounds {
		for _, e := range measured.entries {
			if e.err == nil && round < e.rounds {
				l.takeTurn(e)
			}
		}
	}
	for _, e := range measured.entries {
		e.stop()
		// The EKF takes other steps than Adam, and the peak has no loss.
		if e.err == nil && r.workload != "" && e.name != oursEKF && e.name != peak {
			e.err = compareLosses(measured.entries[0].losses, e.losses, r.lossTolerance())
		}
		log.Printf("  %-14s %s", e.name, e.summary())
	}
	return measured
}

func (l *lab) takeTurn(e *entry) {
	var c cost
	c, e.err = e.turn()
	e.seconds = append(e.seconds, l.seconds(c))
}

func (l *lab) seconds(c cost) float64 {
	if l.cpuTime {
		return c.cpu
	}
	return c.wall
}

// enter makes a contender ready for its turns.
func (l *lab) enter(ctx context.Context, e *entry, r row, threads int) error {
	if e.name == oursCommand {
		e.turn = func() (cost, error) { return l.timeCommand(l.command(ctx, r, e.name, threads)) }
		return l.writeCommandJob(r)
	}
	start := func() (*process, error) { return startProcess(l.command(ctx, r, e.name, threads)) }
	p, err := start()
	if err != nil {
		return err
	}
	e.losses = p.losses
	if r.kind == startUp {
		p.stop() // the first start has warmed the file cache
		e.rounds, e.turn = startRounds, func() (cost, error) { return e.timeStart(start) }
		return nil
	}
	e.stop = func() {
		e.peakBytes = p.peakBytes()
		p.stop()
	}
	if last := l.seconds(p.lastStep); last > slowStep {
		e.rounds, e.seconds = 0, []float64{last}
		return nil
	}
	steps, err := l.stepsPerSlice(p)
	e.turn = func() (cost, error) { return p.run(steps) }
	return err
}

// timeStart also takes enough steps for the memory to reach its level.
func (e *entry) timeStart(start func() (*process, error)) (cost, error) {
	p, err := start()
	if err != nil {
		return cost{}, err
	}
	defer p.stop()
	_, err = p.run(20)
	e.peakBytes = max(e.peakBytes, p.peakBytes())
	return p.firstStep, err
}

// stepsPerSlice doubles as the warm-up.
func (l *lab) stepsPerSlice(p *process) (int, error) {
	slice, each := l.slice.Seconds(), l.seconds(p.lastStep)
	for steps := 2; each*float64(steps) < 2*slice; steps *= 4 {
		c, err := p.run(steps)
		if err != nil {
			return 0, err
		}
		each = l.seconds(c)
	}
	return int(math.Ceil(slice / each)), nil
}

// compareLosses checks the forward pass by the first loss, and the gradient and the update by how
// far the loss has then fallen.
func compareLosses(want, got []float64, tolerance float64) error {
	if len(want) == 0 || len(got) == 0 {
		return nil
	}
	fall := func(losses []float64) float64 { return losses[0] - losses[len(losses)-1] }
	near := func(want, got, tolerance float64) bool { return math.Abs(got-want) <= tolerance*math.Abs(want) }
	if !near(want[0], got[0], tolerance) || !near(fall(want), fall(got), 0.05) {
		return fmt.Errorf("%w: %.6g against %.6g", errLossesDiffer, got, want)
	}
	return nil
}

// fault is what makes the run fail: our own error, or a disagreement with PyTorch.
func (r result) fault() error {
	for _, e := range r.entries {
		isPeer := slices.Contains(peerNames, e.name)
		if e.err != nil && (!isPeer || e.name == eager) {
			return fmt.Errorf("%s, %s: %w", r.name, e.name, e.err)
		}
	}
	return nil
}
