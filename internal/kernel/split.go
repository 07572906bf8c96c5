package kernel

import (
	"runtime"
	"sync"
	"sync/atomic"
)

const (
	// BlockSize is the most elements that one call of a [Pass] covers. It fixes the order of every
	// sum, so changing it changes results in their last bits.
	BlockSize = 1 << 14
	// elementsPerWorker is about the work that repays waking another thread.
	elementsPerWorker = 1 << 17
)

// Sums are the totals that a [Pass] gathers.
type Sums [6]float64

// Pass works on the elements from start up to end of one tensor. Calls on different ranges run at
// the same time.
type Pass func(tensor, start, end int) Sums

// Yielding counts the updates in progress that have predictions beside them. While there is one, passes
// leave a core free, as a prediction would otherwise wait for the scheduler until they end.
var Yielding atomic.Int32

// Splitter runs passes over a list of tensors, on up to GOMAXPROCS goroutines. The cuts depend only
// on the tensors' sizes, and the blocks' sums are added in order. It is not safe for concurrent use.
type Splitter struct {
	blocks   []block
	totals   []Sums
	elements int

	pass    Pass
	next    atomic.Int64
	helpers sync.WaitGroup
	// help is made once, because a go statement with a receiver or arguments allocates.
	help func()
}

type block struct {
	tensor, start, end int
	sums               Sums
}

// NewSplitter returns a splitter for tensors of the given sizes.
func NewSplitter(sizes ...int) *Splitter {
	s := &Splitter{}
	s.help = func() {
		defer s.helpers.Done()
		s.drain()
	}
	s.Cut(sizes...)
	return s
}

// Cut makes the splitter one for tensors of other sizes.
func (s *Splitter) Cut(sizes ...int) {
	s.blocks, s.totals, s.elements = s.blocks[:0], s.totals[:0], 0
	for tensor, size := range sizes {
		for start := 0; start < size; start += BlockSize {
			s.blocks = append(s.blocks, block{tensor: tensor, start: start, end: min(start+BlockSize, size)})
		}
		s.totals = append(s.totals, Sums{})
		s.elements += size
	}
}

// Run covers every element once and returns each tensor's sums, which are good until the next call.
// It allocates nothing, provided that the caller makes pass once and keeps it.
func (s *Splitter) Run(pass Pass) []Sums {
	s.pass = pass
	if workers := s.elements / elementsPerWorker; workers > 1 {
		s.share(min(workers, max(runtime.GOMAXPROCS(0)-int(min(Yielding.Load(), 1)), 1)))
	} else {
		for i := range s.blocks {
			s.runBlock(i)
		}
	}
	clear(s.totals)
	for i := range s.blocks {
		b := &s.blocks[i]
		for j := range b.sums {
			s.totals[b.tensor][j] += b.sums[j]
		}
	}
	return s.totals
}

func (s *Splitter) share(workers int) {
	s.next.Store(0)
	s.helpers.Add(workers - 1)
	for range workers - 1 {
		go s.help()
	}
	s.drain()
	s.helpers.Wait()
}

// drain takes blocks until none is left, so a thread that starts late just does less.
func (s *Splitter) drain() {
	for {
		i := int(s.next.Add(1)) - 1
		if i >= len(s.blocks) {
			return
		}
		s.runBlock(i)
	}
}

func (s *Splitter) runBlock(i int) {
	b := &s.blocks[i]
	b.sums = s.pass(b.tensor, b.start, b.end)
}
