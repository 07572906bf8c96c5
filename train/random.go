package train

import (
	"math/bits"
	"math/rand/v2"
)

// stream names one use of randomness. Each draw is a function of the seed, the stream and the
// trainer's counters, so a checkpoint holds no generator and a refused step consumes nothing.
type stream uint64

// A restored run depends on these values.
const (
	streamDropout       stream = 1
	streamSecondDropout stream = 2
	streamReplay        stream = 3
	streamAdmission     stream = 4
	streamFisher        stream = 5
)

// generator adds to PCG the one distribution that the trainer needs, without an allocation.
type generator struct{ rand.PCG }

// below returns a number from 0 up to limit. The bias, under limit/2⁶⁴, is of no account.
func (g *generator) below(limit int64) int64 {
	high, _ := bits.Mul64(g.Uint64(), uint64(limit))
	return int64(high)
}

func newGenerator(seed uint64, s stream, counters ...int64) generator {
	var g generator
	g.Seed(seed, uint64(s))
	for _, counter := range counters {
		g.Seed(g.Uint64(), g.Uint64()^uint64(counter))
	}
	return g
}
