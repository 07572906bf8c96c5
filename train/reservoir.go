package train

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Remember offers old examples to the replay reservoir without learning from them. It discards
// any pending gradient.
func (t *Trainer) Remember(ctx context.Context, batch Batch) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if t.config.Replay == 0 {
		return invalidConfig(errors.New("there is no replay reservoir to fill"))
	}
	t.discard()
	defer t.discard()
	// A bad example would spoil every later batch that drew it, so each must pass a forward run.
	result, err := t.infer(ctx, t.visible.live, graph.PassEvaluate, batch, (*scaler).forPrediction, func() {})
	if err != nil {
		return err
	}
	if !isFinite(result.Loss) {
		return fmt.Errorf("%w: the loss on the examples to remember is %v", optimizer.ErrNotFinite, result.Loss)
	}
	if _, err := t.replay.stage(batch); err != nil {
		return err
	}
	t.replay.commit(t.ledger.seed)
	return nil
}

// reservoir keeps a uniform sample of all the examples offered to it (Vitter's algorithm R).
type reservoir struct {
	capacity int
	seen     int64
	columns  []*replayColumn
	staged   int
	mixed    Batch // reused by mix
}

// replayColumn holds one tensor of each example.
type replayColumn struct {
	name string
	// row is a tensor of no rows that gives the type and shape.
	row          *tensor.Tensor
	kept, staged pile
}

func newReplayColumn(name string, like *tensor.Tensor) *replayColumn {
	return &replayColumn{name: name, row: resized(like, nil, 0, 0)}
}

func (r *reservoir) size() int { return int(min(r.seen, int64(r.capacity))) }

// stage copies a batch's examples aside until commit, and returns how many there are.
func (r *reservoir) stage(batch Batch) (int, error) {
	rows := rowsOf(batch[graph.Target])
	for name, value := range batch {
		if rows == 0 || rowsOf(value) != rows {
			return 0, invalidInput("replay needs a target, and a row for each example in every tensor; %q is %v", name, value)
		}
	}
	if r.seen == 0 && r.staged == 0 {
		r.columns, r.mixed = nil, Batch{}
		exampleBytes := 0
		for _, name := range slices.Sorted(maps.Keys(batch)) {
			r.columns = append(r.columns, newReplayColumn(name, batch[name]))
			exampleBytes += len(batch[name].Bytes()) / rows
		}
		if err := checkSize(fmt.Sprintf("train.Config.Replay is %d, and so many examples", r.capacity), exampleBytes, r.capacity); err != nil {
			return 0, invalidConfig(err)
		}
	}
	for _, column := range r.columns {
		value := batch[column.name]
		if value == nil || len(batch) != len(r.columns) {
			return 0, invalidInput("the batch holds %v, but remembered examples have %d tensors, %q among them",
				batch, len(r.columns), column.name)
		}
		if err := column.stage(value); err != nil {
			return 0, err
		}
	}
	r.staged += rows
	return rows, nil
}

func (c *replayColumn) stage(value *tensor.Tensor) error {
	sameRows := slices.Equal(value.Shape()[1:], c.row.Shape()[1:])
	bothSingle := value.Len() == rowsOf(value) && tensor.Elements(c.row.Shape()[1:]) == 1 // [N] and [N, 1]
	if !sameRows && !bothSingle {
		return invalidInput("%q is %v, but each remembered example has the shape %v", c.name, value, c.row.Shape()[1:])
	}
	value, err := value.Convert(c.row.DType())
	if err != nil {
		return invalidInput("%q does not fit the remembered examples: %w", c.name, err)
	}
	if value.DType().IsFloat() && slices.ContainsFunc(value.Float32s(), func(x float32) bool { return math.IsNaN(float64(x)) }) {
		return fmt.Errorf("%w: %q holds NaN", optimizer.ErrNotFinite, c.name)
	}
	c.staged.add(pileOf(value))
	return nil
}

// mix stages a batch and returns it followed by as many remembered examples, with their number.
// The result is good until the next call.
func (r *reservoir) mix(batch Batch, random generator) (Batch, int, error) {
	if r.capacity == 0 {
		return batch, 0, nil
	}
	rows, err := r.stage(batch)
	if err != nil || r.seen == 0 {
		return batch, 0, err
	}
	for _, column := range r.columns {
		if rowsOf(r.mixed[column.name]) != 2*rows {
			if r.mixed[column.name], err = tensor.Zeros(column.row.DType(), slices.Concat([]int{2 * rows}, column.row.Shape()[1:])...); err != nil {
				return nil, 0, err
			}
		}
		mixed := pileOf(r.mixed[column.name])
		mixed.set(0, column.staged.rows(r.staged-rows, rows))
		draws := random // a copy, so that every column draws the same examples
		for row := range rows {
			mixed.set(rows+row, column.kept.rows(int(draws.below(int64(r.size()))), 1))
		}
	}
	return r.mixed, rows, nil
}

func (r *reservoir) commit(seed uint64) {
	for row := range r.staged {
		random := newGenerator(seed, streamAdmission, r.seen)
		full, slot := r.size() == r.capacity, random.below(r.seen+1)
		for _, column := range r.columns {
			example := column.staged.rows(row, 1)
			if !full {
				column.kept.add(example)
			} else if slot < int64(r.capacity) {
				column.kept.set(int(slot), example)
			}
		}
		r.seen++
	}
}

func (r *reservoir) discard() {
	r.staged = 0
	for _, column := range r.columns {
		column.staged.empty()
	}
}

const replayPrefix = "replay/"

type reservoirFields struct {
	Seen int64 `json:"replay_seen,omitempty"`
}

func (r *reservoir) save(s *snapshot) error {
	if r.seen > 0 {
		for _, column := range r.columns {
			s.Tensors[replayPrefix+column.name] = column.kept.tensor(column.row, r.size())
		}
	}
	return s.putFields(reservoirFields{r.seen})
}

func (r *reservoir) restore(s *snapshot) (func(), error) {
	saved, err := fieldsOf[reservoirFields](s)
	columns := withPrefix(s.Tensors, replayPrefix)
	if err != nil || saved.Seen < 0 || (saved.Seen > 0) != (len(columns) > 0) {
		return nil, damaged("its replay reservoir is unreadable")
	}
	restored := reservoir{capacity: r.capacity, seen: saved.Seen, mixed: Batch{}}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		if rows := rowsOf(columns[name]); rows == 0 || rows != restored.size() {
			return nil, mismatch("its replay reservoir holds %d examples, and this trainer's size is %d", rows, r.capacity)
		}
		column := newReplayColumn(name, columns[name])
		column.kept.add(pileOf(columns[name]))
		restored.columns = append(restored.columns, column)
	}
	return func() { *r = restored }, nil
}
