package data

import (
	"errors"
	"io"
	"iter"
	"maps"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
)

// Order fixes the batches of one pass over a set. The same order always gives the same batches.
type Order struct {
	BatchSize int
	Shuffle   bool
	Seed      uint64
	// Epoch is the number of the pass. Each has its own shuffle.
	Epoch int
	// Augment changes pictures as [Options.ImageAugment] says, anew for each Seed and Epoch.
	Augment bool
	// Start is the number of batches to leave out, to resume in the middle.
	Start int
	// Rank and Ranks share each batch among processes. Every rank sees the same number of batches,
	// and gets nil where its share is empty. Ranks below 2 means one process.
	Rank, Ranks int

	// Skip, if not nil, is asked about each picture, by its input and its row's number. Where it says so,
	// the picture's place in the batch is left as it is. See [Epoch.Numbers].
	Skip func(input string, number int) bool

	unpadded bool
}

// Epoch is one pass over a set.
type Epoch struct {
	set     *Set
	order   Order
	total   int
	done    int
	pass    *store.Pass
	batch   Batch
	rows    int
	numbers []int
}

// Epoch starts a pass. The last batch may be smaller than the others.
func (s *Set) Epoch(order Order) *Epoch {
	total := s.Len()
	order.BatchSize = min(max(order.BatchSize, 1), max(total, 1))
	order.Ranks = max(order.Ranks, 1)
	done := min(min(max(order.Start, 0), total)*order.BatchSize, total)
	var shuffle *store.Shuffle
	if order.Shuffle {
		shuffle = &store.Shuffle{Seed: order.Seed, Epoch: order.Epoch}
	}
	return &Epoch{set: s, order: order, total: total, done: done, pass: s.rows.Pass(shuffle, done)}
}

// Batches makes a pass, without the batches of which this rank has no share. Each reuses the memory of the last.
func (s *Set) Batches(order Order) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		epoch := s.Epoch(order)
		defer epoch.Close()
		for {
			batch, err := epoch.Next()
			if err == nil && batch == nil {
				continue
			}
			if errors.Is(err, io.EOF) || !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// Rows returns the number of rows in the latest batch.
func (e *Epoch) Rows() int { return e.rows }

// Numbers returns a number for each of those rows, which is the same in every pass over the set.
func (e *Epoch) Numbers() []int { return e.numbers }

// Next returns the next batch, or io.EOF. The following call reuses its memory.
func (e *Epoch) Next() (Batch, error) {
	size := min(e.order.BatchSize, e.total-e.done)
	if size == 0 {
		return nil, io.EOF
	}
	e.done += size
	first, last := size*e.order.Rank/e.order.Ranks, size*(e.order.Rank+1)/e.order.Ranks
	if err := e.resize(last - first); err != nil {
		return nil, err
	}
	e.numbers = e.numbers[:0]
	for at := 0; at < size; {
		data, rows, err := e.pass.Take(size - at)
		if err != nil {
			return nil, err
		}
		if from, to := max(first, at), min(last, at+len(rows)); from < to {
			e.numbers = e.pass.AppendNumbers(e.numbers, rows[from-at:to-at])
			for i, f := range e.set.rows.Fields {
				e.gather(f, from-first, e.done-size+from, data[i], rows[from-at:to-at])
			}
		}
		at += len(rows)
	}
	e.set.scaleWeights(e.batch)
	if e.order.unpadded {
		return e.set.sequences.finish(e.batch, forShow)
	}
	return e.set.sequences.finish(e.batch, e.set.purpose)
}

// Close waits for any reading ahead to end.
func (e *Epoch) Close() { e.pass.Close() }

func (e *Epoch) resize(rows int) error {
	if rows == e.rows {
		return nil
	}
	e.rows, e.batch = 0, nil
	if rows == 0 {
		return nil
	}
	batch, err := newBatch(e.set.rows.Fields, rows)
	if err == nil {
		maps.Copy(batch, e.set.constants)
		e.rows, e.batch = rows, batch
	}
	return err
}
