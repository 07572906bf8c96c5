package data

import "slices"

// blocksPerWindow is how many separate places in the file a shuffle buffer draws on. It is what
// mixes a file that is sorted by label.
const blocksPerWindow = 1024

// window is one filling of the shuffle buffer. Data in memory is a single window.
type window struct {
	data [][]byte // stored rows, by field
	rows []int32  // indices into data, in the order of use
	err  error
}

// windows cuts a set into blocks of neighbouring rows, deals the blocks out to windows at random,
// and shuffles within each. Any window can be made without those before it, so resuming is cheap.
type windows struct {
	set       *Set
	order     Order
	blockRows int
	plan      [][]int // the first row of each block, by window

	next    int
	skip    int
	current *window
	used    int
	ahead   chan *window
}

func newWindows(s *Set, order Order, skip int) *windows {
	w := &windows{set: s, order: order, blockRows: max(s.stored, 1), skip: skip, current: &window{}}
	perWindow := 1
	if s.onDisk() {
		w.blockRows = max(s.bufferRows/blocksPerWindow, 1)
		perWindow = max(s.bufferRows/w.blockRows, 1)
	}
	var starts []int
	for row := 0; row < s.stored; row += w.blockRows {
		starts = append(starts, row)
	}
	if order.Shuffle {
		shuffle(starts, order, 0)
	}
	w.plan = slices.Collect(slices.Chunk(starts, perWindow))
	for w.next < len(w.plan) && w.skip >= w.size(w.next) {
		w.skip -= w.size(w.next)
		w.next++
	}
	return w
}

func (w *windows) blockEnd(start int) int { return min(start+w.blockRows, w.set.stored) }

func (w *windows) size(index int) int {
	n := 0
	for _, start := range w.plan[index] {
		n += w.set.members.count(start, w.blockEnd(start))
	}
	return n
}

// take returns between 1 and limit rows. The caller must not ask for more than the set has.
func (w *windows) take(limit int) (data [][]byte, rows []int32, err error) {
	for w.current.err == nil && w.used == len(w.current.rows) {
		w.advance()
	}
	if w.current.err != nil {
		return nil, nil, w.current.err
	}
	rows = w.current.rows[w.used:min(w.used+limit, len(w.current.rows))]
	w.used += len(rows)
	return w.current.data, rows, nil
}

// advance moves to the next window, and starts to read the one after it into the spent memory.
func (w *windows) advance() {
	spent := w.current
	if w.ahead == nil {
		w.current = w.load(w.next, &window{})
	} else {
		w.current = <-w.ahead
	}
	w.next++
	w.used, w.skip, w.ahead = w.skip, 0, nil
	if w.next < len(w.plan) {
		ahead, index := make(chan *window, 1), w.next
		w.ahead = ahead
		go func() { ahead <- w.load(index, spent) }()
	}
}

func (w *windows) close() {
	if w.ahead != nil {
		<-w.ahead
		w.ahead = nil
	}
}

func (w *windows) load(index int, into *window) *window {
	starts := slices.Sorted(slices.Values(w.plan[index]))
	into.rows = slices.Grow(into.rows[:0], w.size(index))
	for block, start := range starts {
		for row := start; row < w.blockEnd(start); row++ {
			if w.set.members.has(row) {
				into.rows = append(into.rows, int32(block*w.blockRows+row-start))
			}
		}
	}
	if w.order.Shuffle {
		shuffle(into.rows, w.order, index+1)
	}
	into.err = w.read(starts, into)
	return into
}

func (w *windows) read(starts []int, into *window) error {
	if into.data == nil {
		into.data = make([][]byte, len(w.set.fields))
	}
	for i, f := range w.set.fields {
		if !w.set.onDisk() {
			into.data[i] = f.memory
			continue
		}
		blockBytes := w.blockRows * f.stride
		into.data[i] = slices.Grow(into.data[i][:0], len(starts)*blockBytes)[:len(starts)*blockBytes]
		for block, start := range starts {
			if err := f.read(into.data[i][block*blockBytes:][:(w.blockEnd(start)-start)*f.stride], start); err != nil {
				return err
			}
		}
	}
	return nil
}

func shuffle[T any](items []T, order Order, part int) {
	newRandom(order.Seed, order.Epoch, part).Shuffle(len(items), func(i, j int) {
		items[i], items[j] = items[j], items[i]
	})
}
