package store

import (
	"math/rand/v2"
	"slices"
)

// blocksPerWindow is how many separate places in the file a shuffle buffer draws on. It is what
// mixes a file that is sorted by label.
const blocksPerWindow = 1024

// window is one filling of the shuffle buffer. Data in memory is a single window.
type window struct {
	data [][]byte // stored rows, by field
	rows []int32  // indices into data, in the order of use
	// starts holds the stored row at which each block of data begins.
	starts []int
	err    error
}

// Shuffle fixes the order of a pass.
type Shuffle struct {
	Seed  uint64
	Epoch int
}

// Pass reads each selected row once. It cuts the rows into blocks of neighbours, deals the blocks
// out to windows at random, and shuffles within each. Any window can be made without those before
// it, so resuming is cheap.
type Pass struct {
	set       *Rows
	order     *Shuffle
	blockRows int
	plan      [][]int // the first row of each block, by window

	next    int
	skip    int
	current *window
	used    int
	ahead   chan *window
}

// Pass starts a pass after its first skip rows. With a nil order, rows come as they are stored.
func (r *Rows) Pass(order *Shuffle, skip int) *Pass {
	p := &Pass{set: r, order: order, blockRows: max(r.Stored, 1), skip: skip, current: &window{}}
	perWindow := 1
	if r.OnDisk() {
		p.blockRows = max(r.BufferRows/blocksPerWindow, 1)
		perWindow = max(r.BufferRows/p.blockRows, 1)
	}
	var starts []int
	for row := 0; row < r.Stored; row += p.blockRows {
		starts = append(starts, row)
	}
	shuffle(starts, order, 0)
	p.plan = slices.Collect(slices.Chunk(starts, perWindow))
	for p.next < len(p.plan) && p.skip >= p.size(p.next) {
		p.skip -= p.size(p.next)
		p.next++
	}
	return p
}

func (p *Pass) blockEnd(start int) int { return min(start+p.blockRows, p.set.Stored) }

func (p *Pass) size(index int) int {
	n := 0
	for _, start := range p.plan[index] {
		n += p.set.members.count(start, p.blockEnd(start))
	}
	return n
}

// Take returns between 1 and limit rows, as indices into each field's data. The caller must not ask
// for more than there are.
func (p *Pass) Take(limit int) (data [][]byte, rows []int32, err error) {
	for p.current.err == nil && p.used == len(p.current.rows) {
		p.advance()
	}
	if p.current.err != nil {
		return nil, nil, p.current.err
	}
	rows = p.current.rows[p.used:min(p.used+limit, len(p.current.rows))]
	p.used += len(rows)
	return p.current.data, rows, nil
}

// AppendNumbers adds the places among the stored rows of some that [Pass.Take] has just returned.
func (p *Pass) AppendNumbers(numbers []int, rows []int32) []int {
	for _, row := range rows {
		numbers = append(numbers, p.current.starts[int(row)/p.blockRows]+int(row)%p.blockRows)
	}
	return numbers
}

// advance moves to the next window, and starts to read the one after it into the spent memory.
func (p *Pass) advance() {
	spent := p.current
	if p.ahead == nil {
		p.current = p.load(p.next, &window{})
	} else {
		p.current = <-p.ahead
	}
	p.next++
	p.used, p.skip, p.ahead = p.skip, 0, nil
	if p.next < len(p.plan) {
		ahead, index := make(chan *window, 1), p.next
		p.ahead = ahead
		go func() { ahead <- p.load(index, spent) }()
	}
}

// Close waits for any reading ahead to end.
func (p *Pass) Close() {
	if p.ahead != nil {
		<-p.ahead
		p.ahead = nil
	}
}

func (p *Pass) load(index int, into *window) *window {
	starts := slices.Sorted(slices.Values(p.plan[index]))
	into.starts = starts
	into.rows = slices.Grow(into.rows[:0], p.size(index))
	for block, start := range starts {
		for row := start; row < p.blockEnd(start); row++ {
			if p.set.members.has(row) {
				into.rows = append(into.rows, int32(block*p.blockRows+row-start))
			}
		}
	}
	shuffle(into.rows, p.order, index+1)
	into.err = p.read(starts, into)
	return into
}

func (p *Pass) read(starts []int, into *window) error {
	if into.data == nil {
		into.data = make([][]byte, len(p.set.Fields))
	}
	for i, f := range p.set.Fields {
		if !p.set.OnDisk() {
			into.data[i] = f.memory
			continue
		}
		blockBytes := p.blockRows * f.Stride()
		into.data[i] = slices.Grow(into.data[i][:0], len(starts)*blockBytes)[:len(starts)*blockBytes]
		for block, start := range starts {
			if err := f.read(into.data[i][block*blockBytes:][:(p.blockEnd(start)-start)*f.Stride()], start); err != nil {
				return err
			}
		}
	}
	return nil
}

func shuffle[T any](items []T, order *Shuffle, part int) {
	if order != nil {
		newRandom(order.Seed, order.Epoch, part).Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	}
}

func newRandom(seed uint64, epoch, part int) *rand.Rand {
	const odd = 0x9e3779b97f4a7c15 // spreads small neighbouring numbers over the whole state
	return rand.New(rand.NewPCG((seed+1)*odd, (uint64(epoch)<<32+uint64(part)+1)*odd))
}
