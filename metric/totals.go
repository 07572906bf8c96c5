// Package metric scores a model's predictions: the loss, and accuracy or mean absolute error.
package metric

import (
	"fmt"
	"math"
	"strings"
)

// The names of the scores, as in --json and metrics.jsonl.
const (
	Loss     = "loss"
	Accuracy = "accuracy"
	MAE      = "mae"
)

// Totals holds the sums from which scores follow. They add up over batches and processes.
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
}

// Sums points at every sum, in a fixed order.
func (t *Totals) Sums() [7]*float64 {
	return [...]*float64{&t.Examples, &t.Loss, &t.Terms, &t.Correct, &t.Decisions, &t.Error, &t.Values}
}

// Add returns the totals of both.
func (t Totals) Add(u Totals) Totals { return t.plus(u, 1) }

// Sub returns what was added to u to make t.
func (t Totals) Sub(u Totals) Totals { return t.plus(u, -1) }

func (t Totals) plus(u Totals, sign float64) Totals {
	others := u.Sums()
	for i, sum := range t.Sums() {
		*sum += sign * *others[i]
	}
	return t
}

// Finite reports whether no sum is infinite or NaN.
func (t Totals) Finite() bool {
	return math.Abs(t.Loss)+t.Error <= math.MaxFloat64
}

// Scores maps the names above to values. It holds only those that apply.
type Scores map[string]float64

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
	return scores
}

// String gives the scores as in "loss 0.0712  accuracy 0.9805".
func (s Scores) String() string {
	var parts []string
	for _, name := range []string{Loss, Accuracy, MAE} {
		if value, ok := s[name]; ok {
			parts = append(parts, name+" "+format(value))
		}
	}
	return strings.Join(parts, "  ")
}

func format(value float64) string {
	if size := math.Abs(value); size != 0 && (size < 1e-3 || size >= 1e6) {
		return fmt.Sprintf("%.2e", value)
	}
	return fmt.Sprintf("%.4f", value)
}

// Better reports whether a beats b by more than margin, for the named score.
func Better(name string, a, b, margin float64) bool {
	if name == Accuracy {
		return a > b+margin
	}
	return a < b-margin
}
