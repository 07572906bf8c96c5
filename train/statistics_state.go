package train

import (
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const statisticPrefix = "statistic/"

func estimatorPrefix(index int) string { return fmt.Sprintf("estimator/%d/", index) }

type statisticsFields struct {
	Statistics []statisticEntry `json:"statistics,omitempty"`
}

type statisticEntry struct {
	Name      string  `json:"name"`
	Decay     float64 `json:"decay"`
	Estimator string  `json:"estimator,omitempty"`
}

func (set *statisticSet) save(to *snapshot) error {
	var fields statisticsFields
	for i, s := range set.all() {
		to.Tensors[statisticPrefix+s.name] = tensor.MustNew(s.value, s.shape...)
		entry := statisticEntry{Name: s.name, Decay: s.decay}
		if s.estimator != nil {
			entry.Estimator = to.putState(estimatorPrefix(i), s.estimator.Save())
		}
		fields.Statistics = append(fields.Statistics, entry)
	}
	return to.putFields(fields)
}

func (set *statisticSet) restore(from *snapshot) (func(), error) {
	saved, err := fieldsOf[statisticsFields](from)
	if err != nil {
		return nil, err
	}
	var restored []*statistic
	for i, entry := range saved.Statistics {
		if set.isRetired(entry.Name) {
			continue
		}
		s, err := set.read(from, i, entry)
		if err != nil {
			return nil, err
		}
		restored = append(restored, s)
	}
	// Graphs hold on to the live statistics and their memory, so those take the restored values.
	sources := map[*statistic]*statistic{}
	for _, live := range set.all() {
		found := slices.IndexFunc(restored, func(s *statistic) bool { return s.name == live.name })
		if found < 0 { // the checkpoint was saved before any graph named this statistic
			fresh, err := set.start(graph.Statistic{Name: live.name, Shape: live.shape, Decay: live.decay})
			if err != nil {
				return nil, err
			}
			found, restored = len(restored), append(restored, fresh)
		}
		s := restored[found]
		if len(s.value) != len(live.value) {
			return nil, mismatch("the statistic %q has the shape %v, want %v", s.name, s.shape, live.shape)
		}
		restored[found], sources[live] = live, s
	}
	return func() {
		for live, s := range sources {
			copy(live.value, s.value)
			live.estimator = s.estimator
		}
		set.list = restored
	}, nil
}

// isRetired reports whether a saved statistic served one application of a fresh BatchNorm that the
// model applies again. All applications now share the statistics of the last.
func (set *statisticSet) isRetired(name string) bool {
	_, tracked := set.config.Tracked[name]
	_, err := set.model.Value(name)
	return err != nil && !tracked && (strings.HasSuffix(name, ".running_mean") || strings.HasSuffix(name, ".running_var"))
}

func (set *statisticSet) read(from *snapshot, index int, entry statisticEntry) (*statistic, error) {
	value := from.Tensors[statisticPrefix+entry.Name]
	if value == nil {
		return nil, damaged("the statistic %q is missing", entry.Name)
	}
	s, err := set.start(graph.Statistic{Name: entry.Name, Shape: value.Shape(), Decay: entry.Decay})
	if err != nil {
		return nil, mismatch("the statistic %q: %w", entry.Name, err)
	}
	if len(s.value) != value.Len() {
		return nil, mismatch("the statistic %q is %v, want the shape %v", s.name, value, s.shape)
	}
	copy(s.value, value.Float32s())
	if s.estimator == nil {
		if entry.Estimator != "" && set.config.Optimizer != nil {
			return nil, mismatch("the statistic %q was estimated by %s, and now has a fixed decay", s.name, entry.Estimator)
		}
		return s, nil
	}
	state, err := from.state(estimatorPrefix(index), entry.Estimator)
	if err != nil {
		return nil, err
	}
	if err := s.estimator.Load(state); err != nil {
		return nil, mismatch("the estimator of %q: %w", s.name, err)
	}
	return s, nil
}
