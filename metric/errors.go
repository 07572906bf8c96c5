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
}

// Add takes the errors of a batch. It passes over those that are not finite.
func (e *Errors) Add(predictions, target *tensor.Tensor) {
	if predictions == nil || target == nil || target.Len() == 0 || len(target.Shape()) == 0 || predictions.Len() != target.Len() {
		return
	}
	e.mu.Lock()
	defer e.mu.Unlock()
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
			}
		}
	}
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
	if !(level > 0 && level < 1) {
		return nil, fmt.Errorf("an interval's level is %v, and must be above 0 and below 1, such as 0.9", level)
	}
	const rounding = 1e-9
	needed := int(math.Ceil(min(level/(1-level), math.MaxInt32) - rounding))
	if needed > KeptErrors {
		return nil, fmt.Errorf("an interval's level is %v, and the highest is 0.999", level)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.columns) == 0 {
		return nil, fmt.Errorf("%w: none, where a level of %v needs %d", ErrTooFewErrors, level, needed)
	}
	for _, sizes := range e.columns[len(e.sorted):] {
		e.sorted = append(e.sorted, latestStretch(sizes))
	}
	margins := make([]float64, len(e.columns))
	for i, sizes := range e.sorted {
		all := e.columns[i]
		if len(all) < max(needed, 1) {
			return nil, fmt.Errorf("%w: %d, where a level of %v needs %d", ErrTooFewErrors, len(all), level, needed)
		} else if len(sizes) < needed {
			sizes = slices.Sorted(slices.Values(all[len(all)-needed:]))
		}
		rank := int(math.Ceil(float64(len(sizes)+1)*level - rounding))
		margins[i] = float64(sizes[min(max(rank, 1), len(sizes))-1])
	}
	return margins, nil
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
}

// MarshalJSON returns the running state.
func (e *Errors) MarshalJSON() ([]byte, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return json.Marshal(storedErrors{e.columns, uint(e.turn)})
}

// UnmarshalJSON replaces the state by a saved one.
func (e *Errors) UnmarshalJSON(text []byte) error {
	var stored storedErrors
	if err := json.Unmarshal(text, &stored); err != nil {
		return fmt.Errorf("metric: reading errors: %w", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.columns, e.turn, e.sorted = stored.Columns, int(stored.Turn%math.MaxInt32), nil
	return nil
}
