package fit

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// frozenCache keeps what the frozen start of a model gives for each row, so that later epochs skip it.
//
// A row's outputs must have the same bits whenever they are computed, or a resumed run would differ. So
// they never come from the batch in which the row happens to be: it runs without padding, and either
// alone or in a group of a fixed size. Rows that find no room are therefore only slower.
type frozenCache struct {
	part  *train.FrozenPart
	group int
	// kept holds each row's outputs, as a batch of one, for each set that the cache serves.
	kept map[*data.Set]map[int]train.Batch
	// room is the bytes that are left. whenFull is called once they have run out.
	room     int
	whenFull func()
}

func newFrozenCache(r *run, part *train.FrozenPart, sets []*data.Set) *frozenCache {
	megabytes := cmp.Or(r.config.Data.MemoryMB, data.DefaultMemoryMB)
	c := &frozenCache{part: part, group: 1, kept: map[*data.Set]map[int]train.Batch{}, room: min(megabytes, math.MaxInt>>20) << 20}
	c.whenFull = func() {
		r.note("the outputs of the model's frozen start have filled fit.Config.Data.MemoryMB, which is %d, so those of the other rows are computed in every epoch", megabytes)
	}
	for _, set := range sets {
		c.kept[set] = map[int]train.Batch{}
	}
	return c
}

// pass is one pass over a set. Its batches hold the frozen part's outputs, if the cache serves the set.
type pass struct {
	epoch *data.Epoch
	set   *data.Set
	cache *frozenCache
}

// pass may be called on a nil cache.
func (c *frozenCache) pass(set *data.Set, order data.Order) *pass {
	if c == nil || c.kept[set] == nil {
		return &pass{epoch: set.Epoch(order)}
	}
	order.Skip = func(input string, number int) bool { return c.part.Spares(input) && c.kept[set][number] != nil }
	return &pass{epoch: set.Epoch(order), set: set, cache: c}
}

// next is [data.Epoch.Next].
func (p *pass) next(ctx context.Context) (train.Batch, error) {
	batch, err := p.epoch.Next()
	if p.cache == nil || batch == nil || err != nil {
		return batch, err
	}
	return p.cache.join(ctx, p.set, batch, rowKeys(p.epoch.Numbers(), batch))
}

func (p *pass) close() { p.epoch.Close() }

// batches is [data.Set.Batches].
func (c *frozenCache) batches(ctx context.Context, set *data.Set, order data.Order) iter.Seq2[train.Batch, error] {
	return func(yield func(train.Batch, error) bool) {
		p := c.pass(set, order)
		defer p.close()
		for {
			batch, err := p.next(ctx)
			if batch == nil && err == nil { // This rank has no share of the batch.
				continue
			}
			if errors.Is(err, io.EOF) || !yield(batch, err) || err != nil {
				return
			}
		}
	}
}

// rowKeys gives each row of a batch a key. A pair of texts is one row of its set, and two of a batch.
func rowKeys(numbers []int, batch train.Batch) []int {
	each := batch[graph.Target].Shape()[0] / len(numbers)
	keys := make([]int, 0, each*len(numbers))
	for _, number := range numbers {
		for i := range each {
			keys = append(keys, number*each+i)
		}
	}
	return keys
}

// join returns a batch with the outputs of its rows, and computes those that the cache lacks.
func (c *frozenCache) join(ctx context.Context, set *data.Set, batch train.Batch, keys []int) (train.Batch, error) {
	rows, kept := make([]train.Batch, len(keys)), c.kept[set]
	var missing []int
	for row, key := range keys {
		if rows[row] = kept[key]; rows[row] == nil {
			missing = append(missing, row)
		}
	}
	computed, err := c.compute(ctx, set, batch, missing)
	if err != nil {
		return nil, err
	}
	for i, row := range missing {
		if rows[row] = computed[i]; c.reserve(computed[i]) {
			kept[keys[row]] = computed[i]
		}
	}
	outputs, err := stack(rows)
	return c.part.Join(batch, outputs), err
}

func (c *frozenCache) reserve(row train.Batch) bool {
	const perTensor = 512 // what Go needs to keep one
	if c.room < 0 {
		return false
	}
	for _, value := range row {
		c.room -= len(value.Bytes()) + perTensor
	}
	if c.room < 0 {
		c.whenFull()
	}
	return c.room >= 0
}

// compute returns the outputs of some of a batch's rows. Copies fill up the last group.
func (c *frozenCache) compute(ctx context.Context, set *data.Set, batch train.Batch, rows []int) (computed []train.Batch, err error) {
	for group := range slices.Chunk(rows, c.group) {
		inputs, err := set.Take(batch, append(group, slices.Repeat(group[:1], c.group-len(group))...)...)
		if err != nil {
			return nil, err
		}
		outputs, err := c.part.Run(ctx, inputs)
		if err != nil {
			return nil, err
		}
		for i := range group {
			row := train.Batch{}
			for name, value := range outputs {
				if row[name], err = value.Take(0, []int{i}); err != nil {
					return nil, err
				}
			}
			computed = append(computed, row)
		}
	}
	return computed, nil
}

var errUnevenRows = errors.New("the shape of the frozen part's outputs depends on the values in a row")

// stack joins batches of one row. Where they differ in length along axis 1, zeros follow the shorter.
func stack(rows []train.Batch) (train.Batch, error) {
	stacked := maps.Clone(rows[0])
	for name, longest := range stacked {
		for _, row := range rows {
			if row[name].Len() > longest.Len() {
				longest = row[name]
			}
		}
		shape := longest.Shape()
		whole, err := tensor.Zeros(longest.DType(), append([]int{len(rows)}, shape[1:]...)...)
		if err != nil {
			return nil, err
		}
		for i, row := range rows {
			if own := row[name].Shape(); len(own) != len(shape) || len(own) > 2 && !slices.Equal(own[2:], shape[2:]) {
				return nil, errUnevenRows
			}
			copy(whole.Bytes()[i*len(longest.Bytes()):], row[name].Bytes())
		}
		stacked[name] = whole
	}
	return stacked, nil
}

func (c *frozenCache) close() error {
	if c == nil {
		return nil
	}
	return c.part.Close()
}
