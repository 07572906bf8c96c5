package metric

import "math"

// Totals is the part of a [Scorer] that is a few plain sums, and gives every score but macro-F1 and
// AUC. Totals can be subtracted, and are small enough to send with each step of a data-parallel run.
type Totals struct {
	Examples float64 `json:"examples"`
	// Loss is summed over Terms.
	Loss  float64 `json:"loss"`
	Terms float64 `json:"terms"`
	// Correct counts the right ones among Decisions.
	Correct   float64 `json:"correct,omitempty"`
	Decisions float64 `json:"decisions,omitempty"`
	// Error is the absolute error, summed over Values.
	Error  float64 `json:"error,omitempty"`
	Values float64 `json:"values,omitempty"`
	// SquaredError is summed over SquaredValues, which is less than Values if stored totals lacked it.
	SquaredError  float64 `json:"squared_error,omitempty"`
	SquaredValues float64 `json:"squared_values,omitempty"`
}

// Sums points at every sum, in a fixed order.
func (t *Totals) Sums() [9]*float64 {
	return [...]*float64{
		&t.Examples, &t.Loss, &t.Terms, &t.Correct, &t.Decisions, &t.Error, &t.Values, &t.SquaredError, &t.SquaredValues,
	}
}

// Add returns the totals of both.
func (t Totals) Add(u Totals) Totals { return t.plus(u, 1) }

// Sub returns what was added to u to make t.
func (t Totals) Sub(u Totals) Totals { return t.plus(u, -1) }

func (t Totals) plus(u Totals, sign float64) Totals {
	return Totals{
		t.Examples + sign*u.Examples, t.Loss + sign*u.Loss, t.Terms + sign*u.Terms,
		t.Correct + sign*u.Correct, t.Decisions + sign*u.Decisions, t.Error + sign*u.Error, t.Values + sign*u.Values,
		t.SquaredError + sign*u.SquaredError, t.SquaredValues + sign*u.SquaredValues,
	}
}

// Finite reports whether no sum is infinite or NaN.
func (t Totals) Finite() bool {
	return math.Abs(t.Loss)+t.Error+t.SquaredError <= math.MaxFloat64
}

// Scores returns the means, or nil if nothing was scored.
func (t Totals) Scores() Scores {
	if t.Terms <= 0 {
		return nil
	}
	scores := Scores{Loss: t.Loss / t.Terms}
	if t.Decisions > 0 {
		scores[Accuracy] = t.Correct / t.Decisions
	}
	if t.Values > 0 {
		scores[MAE] = t.Error / t.Values
	}
	if t.SquaredValues > 0 && t.SquaredValues == t.Values { // Beside an MAE of other rows, it would mislead.
		scores[RMSE] = math.Sqrt(t.SquaredError / t.SquaredValues)
	}
	return scores
}
