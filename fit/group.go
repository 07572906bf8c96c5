package fit

import (
	"bytes"
	"context"
	"os"

	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// Group joins the processes of a data-parallel run. Each calls [Train] with the same model, data
// and settings. Rank 0 alone writes the folder, so the others need no access to its disk.
type Group interface {
	train.Reducer
	metric.Group
	// Broadcast returns rank 0's data on every rank.
	Broadcast(data []byte) ([]byte, error)
	// Agree fails on every rank unless all hold the same facts.
	Agree(facts map[string]string) error
}

// shareCheckpoint gives every rank the run that rank 0 continues, or nil.
func shareCheckpoint(group Group, earlier *stored) (_ *stored, err error) {
	var file []byte
	if earlier != nil {
		if file, err = os.ReadFile(earlier.checkpoint.Path); err != nil {
			return nil, err
		}
	}
	if file, err = group.Broadcast(file); err != nil || len(file) == 0 || earlier != nil {
		return earlier, err
	}
	checkpoint, err := train.ReadCheckpoint(bytes.NewReader(file))
	if err != nil {
		return nil, err
	}
	return readStored(checkpoint)
}

// exchange is the trainer's Reducer. A step's scores and each rank's wish to stop ride behind
// the gradient, so that a step still needs only one all-reduce.
type exchange struct {
	group Group
	// totals holds this rank's scores before a step, and the group's after it.
	totals              metric.Totals
	wantsStop, stopping bool
	message             []float32
}

// stop passes on this rank's wish with the next step, and reports whether any rank's came with
// the last. So all stop at the same step, whichever of them was asked to.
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
