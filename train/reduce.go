package train

import (
	"context"
	"fmt"
	"math"
)

// reduce sums what is pending over the data-parallel group. The counts and statistics ride behind
// the gradient, so that one message carries the whole update.
func (d *differentiator) reduce(ctx context.Context, reducer Reducer) error {
	sum := &d.pending
	sum.vacate(d.weights)
	size := len(d.weights.gradients)
	summed := float32(0)
	if sum.summed {
		summed = 1
	}
	message := append(sum.openTotal(d.weights),
		float32(sum.loss), float32(sum.floor), float32(sum.terms), float32(sum.examples), summed, float32(sum.labelAge), float32(sum.servedExcess))
	statistics := d.statistics.all()
	for _, s := range statistics {
		message = append(append(message, float32(s.weight)), s.observed...)
	}
	sum.total = message[:size] // keeps the room for the next update
	markDense(sum.written)
	if err := reducer.Sum(ctx, message); err != nil {
		return fmt.Errorf("train: summing the gradient over the group: %w", err)
	}

	rest := message[size:]
	next := func() float64 {
		value := rest[0]
		rest = rest[1:]
		return float64(value)
	}
	sum.loss, sum.floor, sum.terms = next(), next(), next()
	sum.examples, sum.summed = int(math.Round(next())), next() > 0
	sum.labelAge, sum.servedExcess = next(), next()
	for _, s := range statistics {
		s.weight = next()
		rest = rest[copy(s.observed, rest):]
	}
	return nil
}
