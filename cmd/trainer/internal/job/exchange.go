package job

import (
	"context"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/mpi"
	"github.com/onnxtrain/onnxtrain/metric"
)

// exchange is the trainer's Reducer. An update's scores and each rank's wish to stop ride behind
// the gradient, so that a step still needs only one all-reduce.
type exchange struct {
	group *mpi.World
	// totals holds this rank's scores before an update, and the group's after it.
	totals              metric.Totals
	wantsStop, stopping bool
	message             []float32
	// atStart is the time that the group had spent communicating when learning began.
	atStart time.Duration
}

// stop passes on this rank's wish with the next update, and reports whether any rank's came with
// the last. So all stop at the same step, whichever of them a signal reached.
func (x *exchange) stop(wanted bool) bool {
	x.wantsStop = wanted
	return x.stopping
}

func (x *exchange) Sum(ctx context.Context, values []float32) error {
	x.message = append(x.message[:0], values...)
	for _, sum := range x.totals.Sums() {
		x.message = append(x.message, float32(*sum))
	}
	if x.message = append(x.message, 0); x.wantsStop {
		x.message[len(x.message)-1] = 1
	}
	if err := x.group.Sum(ctx, x.message); err != nil {
		return err
	}
	riders := x.message[copy(values, x.message):]
	for i, sum := range x.totals.Sums() {
		*sum = float64(riders[i])
	}
	x.stopping = riders[len(riders)-1] > 0
	return nil
}

// sumTotals adds up the ranks' shares of a validation.
func (x *exchange) sumTotals(ctx context.Context, totals *metric.Totals) error {
	var sums []float64
	for _, sum := range totals.Sums() {
		sums = append(sums, *sum)
	}
	err := x.group.SumFloat64(ctx, sums)
	for i, sum := range totals.Sums() {
		*sum = sums[i]
	}
	return err
}

// sumConfusion adds up the ranks' confusion matrices. A rank that had no rows has none.
func (x *exchange) sumConfusion(ctx context.Context, own [][]int64) ([][]int64, error) {
	sizes := make([]float64, x.group.Size())
	sizes[x.group.Rank()] = float64(len(own))
	if err := x.group.SumFloat64(ctx, sizes); err != nil || slices.Max(sizes) == 0 {
		return nil, err
	}
	classes := int(slices.Max(sizes))
	counts := make([]float64, classes*classes)
	for i, count := range slices.Concat(own...) {
		counts[i] = float64(count)
	}
	err := x.group.SumFloat64(ctx, counts)
	summed := make([][]int64, classes)
	for i, count := range counts {
		summed[i/classes] = append(summed[i/classes], int64(count))
	}
	return summed, err
}
