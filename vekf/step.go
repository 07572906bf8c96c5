package vekf

import (
	"cmp"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// evidence says how to read a step, whose loss and gradient are means, as sums over the batch.
type evidence struct {
	// scale turns the mean loss and its gradient into a negative log-likelihood and its gradient.
	scale float64
	// fisherScale corrects a supplied Fisher matrix for the noise variance.
	fisherScale float64
	// weight is the schedule's factor: how much of a batch this one counts as.
	weight float64
}

func readStep(step optimizer.Step, noise float64) (evidence, error) {
	e := evidence{scale: step.Terms, fisherScale: 1, weight: step.RateFactor()}
	if step.SquaredError {
		e.scale /= 2 * noise
		e.fisherScale /= noise
	}
	if !contract.Finite(step.Loss) {
		return e, fmt.Errorf("%w: the loss is %v", optimizer.ErrNotFinite, step.Loss)
	}
	return e, cmp.Or(
		contract.Positive("the number of terms in the step's loss", step.Terms),
		contract.NotNegative("the schedule's factor", e.weight),
		checkElapsed(step.Elapsed),
		contract.NotNegative("the labels' age", step.LabelAge),
	)
}

// checkSquares requires that the summed gradient can be squared in float32, given the sum of the
// mean gradient's squares.
func (e evidence) checkSquares(name string, squares float64) error {
	if e.scale*e.scale*max(e.weight, 1)*squares <= math.MaxFloat32/2 && e.scale <= math.MaxFloat32 {
		return nil
	}
	return fmt.Errorf("%w: summed over the batch, the gradient of %q has norm %.3g",
		optimizer.ErrNotFinite, name, e.scale*math.Sqrt(squares))
}

// checkLoss refuses a loss that is missing, or that goes below 0. A step may take away only what the
// loss has left, so the filter would learn nothing. descent is how far an undamped step would lower
// the loss, and is tiny where the loss has only been rounded to 0.
func checkLoss(loss, descent float64) error {
	const rounding = 1e-8
	if loss > 0 || descent <= rounding {
		return nil
	}
	return fmt.Errorf("optimizer.Step.Loss is %v although the gradient is not 0: "+
		"the filter needs each step's loss, and one whose least possible value is 0", loss)
}

func checkElapsed(elapsed float64) error { return contract.NotNegative("the elapsed time", elapsed) }

// named puts the package's name before an error that is leaving it.
func named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("vekf: %w", err)
}
