package diagnose

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// CheckOptions says how [Check] goes about it.
type CheckOptions struct {
	// Batch is made up if it is nil, and so is its target if it has none.
	Batch train.Batch
	Seed  uint64
	// Budget is about how long the check of one output may take. If that is too short for each weight
	// to have its own differences, neighbours share them. Zero is no limit.
	Budget time.Duration
}

// Finding is the outcome for one weight.
type Finding struct {
	Weight  string  `json:"weight"`
	Outcome Outcome `json:"outcome"`
	// Error is the distance from the nearest finite difference, as a share of the gradient's norm.
	Error float64 `json:"error"`
	// Together counts the weights that were checked as one, this one included.
	Together int `json:"together"`
}

// Report is the result of [Check].
type Report struct {
	Passed   bool      `json:"passed"`
	Findings []Finding `json:"weights"`
}

// Check compares a model's gradients with central differences, with dropout off. Without a loss it
// checks each float output in turn, on the weights that the earlier ones have left in doubt.
func Check(ctx context.Context, s Subject, options CheckOptions) (*Report, error) {
	names, err := s.Model.Select(s.Train, nil)
	if err != nil {
		return nil, err
	}
	if options.Batch == nil {
		if options.Batch, err = graph.MakeInputs(ctx, s.Runtime, s.Model, rowsFor(s.Model), options.Seed); err != nil {
			return nil, err
		}
	}
	outputs, err := outputsToCheck(ctx, s, options.Batch)
	if err != nil {
		return nil, err
	}
	findings := history{}
	for _, s.Loss.Output = range outputs {
		s.Train = slices.DeleteFunc(slices.Clone(names), findings.settled)
		if len(s.Train) == 0 {
			break
		}
		if err = checkOutput(ctx, s, options, findings); err != nil && !isUnreached(err) {
			return nil, err
		}
	}
	if len(findings) == 0 {
		return nil, err
	}
	return newReport(names, findings), nil
}

// rowsFor returns the size of a made-up batch: a few rows, or one if it is a large picture.
func rowsFor(model *graph.Model) int {
	const largeRow = 100_000
	for _, input := range model.Inputs() {
		if size := tensor.Elements(input.Shape); max(size, -size) > largeRow { // dynamic dimensions count as -1
			return 1
		}
	}
	return 3
}

// isUnreached reports whether an output was refused only because no chosen weight affects it.
func isUnreached(err error) bool {
	var refusal *graph.UnsupportedError
	return errors.As(err, &refusal) && len(refusal.Blockers) == 1 && refusal.Blockers[0].Operator == ""
}

func outputsToCheck(ctx context.Context, s Subject, inputs train.Batch) ([]string, error) {
	if s.Loss.Output != "" || s.Loss.Kind == graph.LossOutput {
		return []string{s.Loss.Output}, nil
	}
	trainer, err := s.trainer()
	if err != nil {
		return nil, err
	}
	defer trainer.Close()
	values, err := trainer.Predict(ctx, inputs)
	if err != nil {
		return nil, err
	}
	var outputs []string
	for _, output := range s.Model.Outputs() {
		if value := values[output.Name]; value != nil && value.DType().IsFloat() && value.Len() > 0 {
			outputs = append(outputs, output.Name)
		}
	}
	switch {
	case len(outputs) == 0:
		return nil, &graph.UnsupportedError{Blockers: []graph.Blocker{{Reason: "it has no float output"}}}
	case s.Exported:
		return outputs[:1], nil
	case s.Loss.Kind != "" && len(outputs) > 1:
		return nil, fmt.Errorf("%w: name the output that the loss applies to, one of %q", graph.ErrInvalidInput, outputs)
	}
	return outputs, nil
}

// runsPerCheck is about how often the model runs for one comparison: two directions, both sides,
// and now and then a second step.
const runsPerCheck = 6

// points is how many sets of weights are tried, for as long as a gradient is in doubt.
const points = 3

func checkOutput(ctx context.Context, s Subject, options CheckOptions, findings history) error {
	random := rand.New(rand.NewPCG(options.Seed, 1))
	o, err := newObjective(ctx, s, options.Batch, random)
	if err != nil {
		return err
	}
	defer o.trainer.Close()
	start := o.trainer.Weights()
	for range points {
		p, err := newProber(ctx, o, start, s.Train, random)
		if err != nil {
			return err
		}
		doubted := slices.DeleteFunc(slices.Clone(s.Train), findings.settled)
		together := 1
		if options.Budget > 0 {
			together += int(p.runTime * time.Duration(runsPerCheck*len(doubted)) / options.Budget)
		}
		for group := range slices.Chunk(doubted, together) {
			if err := p.checkGroup(ctx, group, findings); err != nil {
				return err
			}
		}
		if !slices.ContainsFunc(s.Train, func(name string) bool { return findings.best(name).Outcome >= Unclear && !findings.settled(name) }) {
			break
		}
	}
	return nil
}

// checkGroup halves a group that is wrong, to name the weights at fault.
func (p *prober) checkGroup(ctx context.Context, names []string, findings history) error {
	outcome, miss, err := p.compare(ctx, names)
	if err != nil {
		return err
	}
	if half := len(names) / 2; outcome == Wrong && half > 0 {
		return errors.Join(p.checkGroup(ctx, names[:half], findings), p.checkGroup(ctx, names[half:], findings))
	}
	for _, name := range names {
		findings[name] = append(findings[name], Finding{Weight: name, Outcome: outcome, Error: miss, Together: len(names)})
	}
	return nil
}

// history holds every finding for each weight.
type history map[string][]Finding

func (h history) settled(name string) bool {
	outcome := h.best(name).Outcome
	return outcome == Agrees || outcome == Wrong
}

// best sums up a weight's findings. Kinks can line up to look like a wrong slope once, but a fault
// shows at every point, so it takes two findings to be wrong.
func (h history) best(name string) Finding {
	best, wrong := Finding{Weight: name, Outcome: TooSmall, Together: 1}, 0
	for _, finding := range h[name] {
		if finding.Outcome == Wrong {
			if wrong++; wrong < 2 {
				finding.Outcome = Unclear
			}
		}
		if finding.Outcome == Agrees || finding.Outcome >= best.Outcome {
			best = finding
		}
	}
	return best
}

// newReport passes a model if no gradient is wrong, and more are confirmed than are unclear.
func newReport(names []string, findings history) *Report {
	report := &Report{}
	for _, name := range names {
		report.Findings = append(report.Findings, findings.best(name))
	}
	report.Passed = report.Count(Wrong) == 0 && report.Count(Agrees) > report.Count(Unclear)
	return report
}

// Count returns the number of weights with an outcome.
func (r *Report) Count(outcome Outcome) int {
	count := 0
	for _, finding := range r.Findings {
		if finding.Outcome == outcome {
			count++
		}
	}
	return count
}
