package train

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Restore replaces the trainer's state by a checkpoint's, its seed and notes included. If it fails,
// nothing has changed.
//
// The trainer must have the same model, trained weights, kind of optimizer, statistics and
// standardisation as the one that saved. Rates, the schedule and clipping may differ.
func (t *Trainer) Restore(path string) error {
	file, err := checkpoint.Read(path)
	if err != nil {
		return err
	}
	return t.restore(path, file)
}

func (t *Trainer) restore(path string, file checkpoint.File) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	t.visible.Lock()
	defer t.visible.Unlock()
	r := restorer{Trainer: t, tensors: file.Tensors}
	if err := json.Unmarshal([]byte(file.Metadata[headerKey]), &r.saved); err != nil {
		return fmt.Errorf("%s: %w: it has no readable training state: %w", path, ErrCheckpointDamaged, err)
	}
	// The optimizer comes last, as it alone changes state while it can still fail.
	for _, prepare := range []func() error{
		r.checkIdentity, r.prepareWeights, r.prepareStatistics, r.prepareScaler, r.prepareReplay, r.loadOptimizer,
	} {
		if err := prepare(); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	t.discard()
	for _, change := range r.changes {
		change()
	}
	t.progress = Progress{Steps: r.saved.Steps, Examples: r.saved.Examples}
	t.seed, t.notes = r.saved.Seed, withPrefix(file.Metadata, notePrefix)
	return nil
}

// restorer checks each part of a checkpoint, and collects changes that cannot fail.
type restorer struct {
	*Trainer
	saved   header
	tensors map[string]*tensor.Tensor
	changes []func()
}

func (r *restorer) later(change func()) { r.changes = append(r.changes, change) }

func (r *restorer) checkIdentity() error {
	switch {
	case r.saved.Model != r.model.Hash():
		return mismatch("it belongs to another model, with the hash %.12s where this one has %.12s", r.saved.Model, r.model.Hash())
	case r.saved.BatchNorm != r.config.BatchNorm:
		return mismatch("it was trained with another BatchNorm mode")
	case !maps.Equal(r.saved.Tracked, r.config.Tracked):
		return mismatch("it tracks %v, and this trainer %v", r.saved.Tracked, r.config.Tracked)
	}
	return nil
}

func (r *restorer) prepareWeights() error {
	weights := withPrefix(r.tensors, weightPrefix)
	for _, w := range r.weights.list {
		if weights[w.name] == nil {
			return mismatch("%q was frozen when it was saved", w.name)
		}
	}
	if err := r.weights.check(weights); err != nil {
		return mismatch("it was trained with other weights: %v", err.Error())
	}
	r.later(func() { r.weights.fill(r.weights.values, weights) })
	return nil
}

func (r *restorer) prepareStatistics() error {
	var restored []*statistic
	for i, entry := range r.saved.Statistics {
		if r.statistics.isRetired(entry.Name) {
			continue
		}
		s, err := r.readStatistic(i, entry)
		if err != nil {
			return err
		}
		restored = append(restored, s)
	}
	for _, live := range r.statistics.all() {
		found := slices.IndexFunc(restored, func(s *statistic) bool { return s.name == live.name })
		if found < 0 { // it was saved before any graph named this statistic
			fresh, err := r.statistics.start(graph.Statistic{Name: live.name, Shape: live.shape, Decay: live.decay})
			if err != nil {
				return err
			}
			found, restored = len(restored), append(restored, fresh)
		}
		s := restored[found]
		if len(s.value) != len(live.value) {
			return mismatch("the statistic %q has the shape %v, want %v", s.name, s.shape, live.shape)
		}
		// Graphs hold on to the live statistic and its memory.
		restored[found] = live
		r.later(func() {
			copy(live.value, s.value)
			live.estimator = s.estimator
		})
	}
	r.later(func() { r.statistics.list = restored })
	return nil
}

func (r *restorer) readStatistic(index int, entry statisticHeader) (*statistic, error) {
	value := r.tensors[statisticPrefix+entry.Name]
	if value == nil {
		return nil, fmt.Errorf("%w: the statistic %q is missing", ErrCheckpointDamaged, entry.Name)
	}
	s, err := r.statistics.start(graph.Statistic{Name: entry.Name, Shape: value.Shape(), Decay: entry.Decay})
	if err != nil {
		return nil, mismatch("the statistic %q: %w", entry.Name, err)
	}
	if len(s.value) != value.Len() {
		return nil, mismatch("the statistic %q is %v, want the shape %v", s.name, value, s.shape)
	}
	copy(s.value, value.Float32s())
	if s.estimator == nil {
		if entry.Estimator != "" {
			return nil, mismatch("the statistic %q was estimated by %s, and now has a fixed decay", s.name, entry.Estimator)
		}
		return s, nil
	}
	state, err := takeState(r.tensors, estimatorPrefix(index), entry.Estimator)
	if err != nil {
		return nil, err
	}
	if err := s.estimator.Load(state); err != nil {
		return nil, mismatch("the estimator of %q: %w", s.name, err)
	}
	return s, nil
}

func (r *restorer) prepareScaler() error {
	var names []string
	for _, f := range r.scaler.features {
		names = append(names, f.batchName)
	}
	slices.Sort(names)
	if saved := slices.Sorted(maps.Keys(r.saved.ScalerCounts)); !slices.Equal(saved, names) {
		return mismatch("it standardises %q, and this trainer %q", saved, names)
	}
	for _, f := range r.scaler.features {
		m, width := &f.committed, len(f.committed.mean)
		values, err := tensor.Data[float64](r.tensors[scalerPrefix+f.batchName])
		if err != nil || len(values) != 2*width {
			return fmt.Errorf("%w: the scales of %q are unreadable", ErrCheckpointDamaged, f.batchName)
		}
		r.later(func() {
			m.count = r.saved.ScalerCounts[f.batchName]
			copy(m.mean, values[:width])
			copy(m.squares, values[width:])
			m.derive()
		})
	}
	return nil
}

func (r *restorer) prepareReplay() error {
	restored := &reservoir{capacity: r.config.Replay, seen: r.saved.ReplaySeen, mixed: Batch{}}
	columns := withPrefix(r.tensors, replayPrefix)
	if restored.seen < 0 || (restored.seen > 0) != (len(columns) > 0) {
		return fmt.Errorf("%w: its replay reservoir is unreadable", ErrCheckpointDamaged)
	}
	for _, name := range slices.Sorted(maps.Keys(columns)) {
		if rows := rowsOf(columns[name]); rows == 0 || rows != restored.size() {
			return mismatch("its replay reservoir holds %d examples, and this trainer's size is %d", rows, restored.capacity)
		}
		column := newReplayColumn(name, columns[name])
		column.kept.add(pileOf(columns[name]))
		restored.columns = append(restored.columns, column)
	}
	r.later(func() { r.replay = restored })
	return nil
}

func (r *restorer) loadOptimizer() error {
	if len(r.saved.FanIn) == 0 {
		r.later(func() { r.optimizer, r.fanIn = nil, nil })
		return nil
	}
	fanIn := make([]float64, len(r.weights.list))
	for i, w := range r.weights.list {
		fanIn[i] = r.saved.FanIn[w.name]
	}
	state, err := takeState(r.tensors, optimizerPrefix, r.saved.Optimizer)
	if err != nil {
		return err
	}
	var loaded optimizer.Optimizer
	if slices.Equal(fanIn, r.fanIn) {
		loaded = r.optimizer // saves holding two copies of its state
	} else if loaded, err = r.config.Optimizer.New(r.weights.parameters(fanIn)); err != nil {
		return invalidConfig(err)
	}
	if err := loaded.Load(state); err != nil {
		return mismatch("%w", err)
	}
	r.later(func() { r.optimizer, r.fanIn = loaded, fanIn })
	return nil
}
