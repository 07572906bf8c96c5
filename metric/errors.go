package metric

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// KeptErrors is how many rows [Errors] remembers.
const KeptErrors = 1000

const (
	// maxErrorColumns is the most values of a row that each keep errors of their own.
	maxErrorColumns = 16
	// A change in the errors' size counts if its rank sum is changeDeviations standard deviations from
	// what chance gives, and it has lasted so many rows. A fall takes longer, because small errors
	// come in runs, above all when labels are late.
	shortestRise, shortestFall = 20, 100
	changeDeviations           = 4
)

// ErrTooFewErrors means that too few answers have been scored for an interval of the level asked for.
var ErrTooFewErrors = errors.New("too few errors are known for an interval")

// Errors keeps the sizes of a regression's latest errors, and turns them into prediction intervals:
// split conformal prediction, over the rows since the errors last changed in size. The zero value
// is ready, and it is safe for concurrent use.
type Errors struct {
	mu sync.Mutex
	// columns holds the sizes for each value of a row, oldest first. Wide rows, and rows whose width
	// varies, share one column and take turns to give it a value.
	columns [][]float32
	turn    int
	// sorted holds each column's latest stretch by size. It is nil until it is needed again.
	sorted [][]float32
	// age is the recent mean age of a stream's labels. spreads belongs to the latest rows of a single column.
	age     float64
	spreads []float32
}

// Add takes the errors of a batch. It passes over those that are not finite.
func (e *Errors) Add(predictions, target *tensor.Tensor) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.add(predictions, target)
	e.spreads = nil
}

// add returns how many errors it has kept.
func (e *Errors) add(predictions, target *tensor.Tensor) (kept int) {
	if predictions == nil || target == nil || target.Len() == 0 || len(target.Shape()) == 0 || predictions.Len() != target.Len() {
		return 0
	}
	width := target.Len() / target.Shape()[0]
	if e.sorted = nil; e.columns == nil && width <= maxErrorColumns {
		e.columns = make([][]float32, width)
	} else if len(e.columns) != width {
		e.columns = append(e.columns, nil)[:1]
	}
	for start := 0; start < target.Len(); start += width {
		if len(e.columns) != width {
			const stride = 7919 // a prime, so that the turns spread over the row
			e.turn = (e.turn + stride) % width
		}
		for i, sizes := range e.columns {
			at := start + (i+e.turn)%width
			if size := math.Abs(predictions.At(at) - target.At(at)); size <= math.MaxFloat32 {
				e.columns[i] = append(sizes[max(len(sizes)+1-KeptErrors, 0):], float32(size))
				kept++
			}
		}
	}
	return kept
}

// Widen multiplies the errors that it holds.
func (e *Errors) Widen(factor float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, sizes := range e.columns {
		for i, size := range sizes {
			sizes[i] = float32(min(float64(size)*factor, math.MaxFloat32))
		}
	}
	e.sorted = nil
}

// Len returns how many rows' errors it holds.
func (e *Errors) Len() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.columns) == 0 {
		return 0
	}
	return len(e.columns[0])
}

// Margins returns how far from a prediction its target lies at most, in a share of the rows that is
// above 0 and below 1. There is one margin for each value of a row, or one for all.
func (e *Errors) Margins(level float64) ([]float64, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	needed, err := e.check(level)
	if err != nil {
		return nil, err
	}
	for _, sizes := range e.columns[len(e.sorted):] {
		e.sorted = append(e.sorted, latestStretch(sizes))
	}
	margins := make([]float64, len(e.columns))
	for i, sizes := range e.sorted {
		if all := e.columns[i]; len(sizes) < needed {
			sizes = slices.Sorted(slices.Values(all[len(all)-needed:]))
		}
		margins[i] = float64(sizes[rankOf(level, len(sizes))])
	}
	return margins, nil
}

// rounding keeps a level such as 0.9 from asking for one error more than it needs.
const rounding = 1e-9

// check returns how many errors a level needs, and fails unless every column has them.
func (e *Errors) check(level float64) (needed int, err error) {
	if !(level > 0 && level < 1) {
		return 0, fmt.Errorf("an interval's level is %v, and must be above 0 and below 1, such as 0.9", level)
	}
	needed = max(int(math.Ceil(min(level/(1-level), math.MaxInt32)-rounding)), 1)
	if needed > KeptErrors {
		return 0, fmt.Errorf("an interval's level is %v, and the highest is 0.999", level)
	}
	if len(e.columns) == 0 {
		return 0, fmt.Errorf("%w: none, where a level of %v needs %d", ErrTooFewErrors, level, needed)
	}
	for _, sizes := range e.columns {
		if len(sizes) < needed {
			return 0, fmt.Errorf("%w: %d, where a level of %v needs %d", ErrTooFewErrors, len(sizes), level, needed)
		}
	}
	return needed, nil
}

// rankOf returns the place of a level's conformal quantile among so many sorted values.
func rankOf(level float64, count int) int {
	return min(max(int(math.Ceil(float64(count+1)*level-rounding)), 1), count) - 1
}

// latestStretch returns the sizes since the last change, sorted. It finds changes by a rank-sum test at each row.
func latestStretch(sizes []float32) []float32 {
	order := make([]int, len(sizes))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(sizes[a], sizes[b]) })
	ranks := make([]float64, len(sizes))
	for {
		for first, end := 0, 0; first < len(order); first = end {
			for end < len(order) && sizes[order[end]] == sizes[order[first]] {
				end++
			}
			for _, i := range order[first:end] {
				ranks[i] = float64(first+end-len(order)) / 2 // ties share a rank, and the mean rank is 0
			}
		}
		count, change, strongest, sum := float64(len(order)), 0, float64(changeDeviations*changeDeviations), 0.0
		for since := 1; since < len(order); since++ {
			sum += ranks[len(sizes)-since]
			evidence := 12 * sum * sum / (float64(since*(len(order)-since)) * (count + 1))
			if evidence > strongest && (since >= shortestFall || sum > 0 && since >= shortestRise) {
				change, strongest = len(sizes)-since, evidence
			}
		}
		if change == 0 {
			break
		}
		order = slices.DeleteFunc(order, func(i int) bool { return i < change })
	}
	stretch := make([]float32, len(order))
	for rank, i := range order {
		stretch[rank] = sizes[i]
	}
	return stretch
}

type storedErrors struct {
	Columns [][]float32 `json:"sizes"`
	Turn    uint        `json:"turn,omitempty"`
	Age     float64     `json:"age,omitempty"`
	Spreads []float32   `json:"spreads,omitempty"`
}

// MarshalJSON returns the running state.
func (e *Errors) MarshalJSON() ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return json.Marshal(storedErrors{e.columns, uint(e.turn), e.age, e.spreads})
}

// UnmarshalJSON replaces the state by a saved one.
func (e *Errors) UnmarshalJSON(text []byte) error {
	var stored storedErrors
	if err := json.Unmarshal(text, &stored); err != nil {
		return fmt.Errorf("metric: reading errors: %w", err)
	}
	if stored.Age < 0 || slices.ContainsFunc(stored.Spreads, func(spread float32) bool { return spread <= 0 }) {
		return errors.New("metric: reading errors: an age is below 0, or a spread not above it")
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.columns, e.turn, e.sorted = stored.Columns, int(stored.Turn%math.MaxInt32), nil
	e.age, e.spreads = stored.Age, stored.Spreads
	return nil
}
