package fit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

const (
	// maxTrusted bounds the rows that a check scores.
	maxTrusted = 2048
	// A check comes once the rows since the last add up to checkLoss times a good state's loss, so
	// wrong labels bring it on at once. It comes after checkRows rows at the latest.
	checkLoss, checkRows = 16, 64
	// A state is much worse if its accuracy is this much lower, or any other score this share higher.
	accuracySlack, errorSlack = 0.02, 0.1
	// The best score stops counting by one slack over this many rows, so that slow drift is followed.
	referenceRows = 2500
	// After holdRows rows without recovery, the learner itself goes back to the good state.
	holdRows = 200
)

// Guarded says what the guard did about the trusted rows of [Stream.Trusted].
type Guarded struct {
	// Action is "holding" when answers start to come from the last good state, "reverted" when the
	// learner goes back to that state, and "recovered" when it is good again by itself.
	Action string
	// Score is the learner's, and Reference the best of late, by the score that Metric names.
	Metric           string
	Score, Reference float64
}

func (e Guarded) String() string {
	consequence := map[string]string{
		"holding":   "answers and exports come from the last good state",
		"reverted":  "the learner goes back to the last good state",
		"recovered": "the learner answers again",
	}[e.Action]
	return fmt.Sprintf("the %s on the trusted rows is %.4f, against %.4f of late: %s", e.Metric, e.Score, e.Reference, consequence)
}

// guardPosition is what a guard keeps in checkpoints.
type guardPosition struct {
	// Trusted is the fingerprint of the rows that Reference and GoodLoss were scored on.
	Trusted   string  `json:"trusted"`
	Reference float64 `json:"reference"`
	GoodLoss  float64 `json:"good_loss"`
	// Rows and Loss add up what was learned since the last check, and HeldRows since the hold began.
	Rows     float64 `json:"rows"`
	Loss     float64 `json:"loss"`
	HeldRows float64 `json:"held_rows"`
}

// guard scores a learner on trusted rows. While the learner is much worse on them than it was, a
// standby with the last good state answers for it.
type guard struct {
	*guardPosition
	run     *run
	batches []train.Batch
	// classes is how many the model had when they were read.
	classes int
	// majority is the share of the commonest label among the trusted rows.
	majority float64
	// good is the last good state, as a checkpoint.
	good    bytes.Buffer
	standby *train.Trainer
	// holding points at the standby while that answers.
	holding *atomic.Pointer[train.Trainer]
	tell    func(Event)
}

// openGuard reads the trusted rows. The learner's present state is the first good one, unless the
// run was stored during a hold.
func openGuard(ctx context.Context, r *run, at *guardPosition, holding *atomic.Pointer[train.Trainer], tell func(Event)) (*guard, error) {
	g := &guard{guardPosition: at, run: r, holding: holding, tell: tell}
	trusted, err := g.read(ctx)
	if err != nil {
		return nil, err
	}
	if r.header.UseBest {
		if err := g.resumeHold(); err != nil {
			r.warn(bestUnreadable(err))
			g.Trusted = ""
		}
	}
	switch {
	case g.Trusted == trusted && g.isHolding():
		return g, nil
	case g.Trusted == trusted:
		return g, g.keep()
	case g.isHolding(): // The scores are of other rows, so the guard starts again from the good state.
		if err := g.revert(); err != nil {
			return nil, err
		}
	}
	g.Trusted = trusted
	return g, g.restart(ctx)
}

// read takes the trusted rows whose classes the model has, and returns their fingerprint.
func (g *guard) read(ctx context.Context) (string, error) {
	r := g.run
	g.classes = r.task.Classes()
	set, err := load(ctx, r.config.Stream.Trusted, r.task, r.schema, r.config)
	if err != nil {
		return "", fmt.Errorf("fit.Config.Stream.Trusted: %w", err)
	}
	defer set.Close()
	if r.schema != nil && len(set.Schema().Labels) > len(r.schema.Labels) {
		return "", usererr.Errorf("the trusted rows have labels that the stream has not had yet: list them all in data.Options.Classes")
	}
	var batches []train.Batch
	order := data.Order{BatchSize: inferenceBatch(hasOwnLoss(r.model), r.task, set, 32), Shuffle: set.Len() > maxTrusted && r.task.State == nil}
	for batch, err := range set.Batches(order) {
		if err != nil {
			return "", err
		}
		if batches = append(batches, cloneBatch(batch)); len(batches)*order.BatchSize >= maxTrusted {
			break
		}
	}
	g.batches, g.majority = batches, 0
	return fingerprint(set), nil
}

func (g *guard) resumeHold() error {
	file, err := os.ReadFile(folder(g.run.config.Dir).path(bestName))
	if err != nil {
		return err
	}
	g.good.Write(file)
	return g.hold()
}

// restart takes the learner's present state as good, whatever came before.
func (g *guard) restart(ctx context.Context) (err error) {
	g.Reference, g.GoodLoss, err = g.measure(ctx)
	g.Rows, g.Loss = 0, 0
	g.release()
	return errors.Join(err, g.keep())
}

func (g *guard) metric() string {
	for _, name := range []string{metric.Accuracy, metric.MAE} {
		if metric.Applies(name, g.run.task.Kind, 0) {
			return name
		}
	}
	return metric.Loss
}

// measure gives a state that is not finite the worst scores that JSON can hold.
func (g *guard) measure(ctx context.Context) (score, loss float64, err error) {
	scorer := metric.NewScorer(targetOf(g.run.task))
	var state tensors
	for _, batch := range g.batches {
		result, err := g.run.trainer.Evaluate(ctx, withState(batch, state))
		if err != nil {
			return 0, 0, fmt.Errorf("scoring the trusted rows: %w", err)
		}
		scorer.Add(result.Against(batch[graph.Target]))
		state = nextState(g.run.task, result.Outputs)
	}
	for _, predicted := range scorer.Confusion() {
		var count int64
		for _, n := range predicted {
			count += n
		}
		g.majority = max(g.majority, float64(count)/scorer.Totals().Decisions)
	}
	if totals := scorer.Totals(); totals.Finite() {
		return totals.Scores()[g.metric()], totals.Scores()[metric.Loss], nil
	} else if g.metric() == metric.Accuracy {
		return 0, math.MaxFloat32, nil
	}
	return math.MaxFloat32, math.MaxFloat32, nil
}

// learned counts a step, and checks the learner if that is due.
func (g *guard) learned(ctx context.Context, result train.Result) error {
	g.Rows, g.Loss = g.Rows+float64(result.Examples), g.Loss+result.Loss*float64(result.Examples)
	if g.Rows < checkRows && (g.isHolding() || g.Loss < checkLoss*math.Abs(g.GoodLoss)) {
		return nil
	}
	return g.check(ctx)
}

// check scores the learner, unless it has learned nothing since the last time.
func (g *guard) check(ctx context.Context) error {
	if g.Rows == 0 {
		return nil
	}
	score, loss, err := g.measure(ctx)
	if err != nil {
		return err
	}
	name, rows := g.metric(), g.Rows
	event := Guarded{Metric: name, Score: score, Reference: g.Reference}
	g.Rows, g.Loss = 0, 0
	slack := errorSlack * math.Abs(g.Reference)
	if name == metric.Accuracy {
		slack = -accuracySlack
	}
	// A state that does no better than guessing the commonest label is not worth going back to.
	good := !metric.Better(name, g.Reference+slack, score, 0) || name == metric.Accuracy && g.Reference+slack <= g.majority
	switch {
	case good:
		g.GoodLoss, g.Reference = loss, g.Reference+slack*rows/referenceRows
		if metric.Better(name, score, g.Reference, 0) {
			g.Reference += (score - g.Reference) / 2 // One lucky check must not set the bar.
		}
		if g.isHolding() {
			event.Action = "recovered"
		}
		g.release()
		err = g.keep()
	case !g.isHolding():
		event.Action, err = "holding", g.hold()
	default:
		if g.HeldRows += rows; g.HeldRows >= holdRows {
			event.Action, err = "reverted", g.revert()
		}
	}
	if event.Action != "" {
		g.tell(event)
	}
	return err
}

func (g *guard) isHolding() bool { return g.holding.Load() != nil }

// keep makes the learner's present state the good one.
func (g *guard) keep() error {
	g.good.Reset()
	return g.run.trainer.SaveTo(&g.good)
}

func (g *guard) hold() error {
	good, err := train.ReadCheckpoint(bytes.NewReader(g.good.Bytes()))
	if err == nil && g.standby == nil {
		g.standby, err = readOnlyTrainer(g.run.runtime, g.run.model, g.run.task, g.run.header, good)
	} else if err == nil {
		err = g.standby.Load(good)
	}
	if err == nil {
		g.run.header.UseBest = true
		g.holding.Store(g.standby)
	}
	return err
}

func (g *guard) release() {
	g.HeldRows, g.run.header.UseBest = 0, false
	g.holding.Store(nil)
}

func (g *guard) revert() error {
	good, err := train.ReadCheckpoint(bytes.NewReader(g.good.Bytes()))
	if err == nil {
		err = g.run.trainer.Load(good)
	}
	if err == nil {
		g.release()
	}
	return err
}

func (g *guard) close() error {
	if g == nil || g.standby == nil {
		return nil
	}
	return g.standby.Close()
}
