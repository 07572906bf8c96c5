package train

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train/internal/scale"
)

// Adopt takes up the weights, statistics and scales of an export of this model, such as a fleet's
// average. The optimizer keeps its state, and an [optimizer.Rebaser] its fast drift on top of the new
// weights. A statistic that has an estimator stays as it is. If Adopt fails, nothing has changed.
func (t *Trainer) Adopt(export *graph.Model) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if export == nil {
		return invalidInput("there is no model to adopt")
	} else if t.cannotLearn != nil {
		return t.cannotLearn
	}
	values, scalings, err := t.readExport(export)
	if err != nil {
		return invalidInput("the model to adopt does not fit: %w", err)
	}
	examples, _ := strconv.ParseFloat(export.Metadata()[ExamplesKey], 64) // Without it, the scales keep their own count.
	t.visible.Lock()
	defer t.visible.Unlock()
	t.discard()
	for _, s := range t.statistics.all() {
		if s.estimator == nil {
			copy(s.value, values[s.name].Float32s())
		}
	}
	for i, scaled := range t.scaler.active {
		scaled.adopt(scalings[i], examples)
	}
	t.weights.fill(t.weights.values, values)
	switch running := t.updater.optimizer.(type) {
	case optimizer.Rebaser:
		running.Rebase()
	case optimizer.Clock: // A clock's state would put the old weights back.
		return t.updater.start(t.updater.fanIn)
	}
	return nil
}

// readExport returns an export's values of all that the trainer learns, if it differs in nothing else.
func (t *Trainer) readExport(export *graph.Model) (map[string]*tensor.Tensor, []graph.Scaling, error) {
	values, scalings := t.values(), t.scaler.scalings()
	own, err := t.forInference(t.plans.model, values)
	if err != nil {
		return nil, nil, err
	}
	scaled, err := own.WithScaling(scalings...)
	if err == nil {
		_, err = scaled.Compare(export)
	}
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if values[name], err = export.Value(name); err != nil {
			return nil, nil, errors.New("an export has its adapters folded into the frozen weights, so start a new run from it")
		} else if !allFinite(values[name].Float32s()) {
			return nil, nil, fmt.Errorf("%q is not finite", name)
		}
	}
	for i := range scalings {
		scalings[i], _ = export.Scaling(scalings[i].Name) // Compare has found the same nodes.
	}
	if scaled, err = own.WithScaling(scalings...); err != nil {
		return nil, nil, err
	}
	differing, err := scaled.Compare(export)
	if at := slices.IndexFunc(differing, func(name string) bool { return values[name] == nil }); at >= 0 {
		err = fmt.Errorf("it differs in %q, which this run has never changed, so start a new run from it", differing[at])
	}
	return values, scalings, err
}

func (s *scaledTensor) adopt(scaling graph.Scaling, examples float64) {
	scales := make([]scale.Scale, scaling.Mean.Len())
	for i := range scales {
		if scales[i].Center, scales[i].Deviation = scaling.Mean.At(i), scaling.Deviation.At(i); scaling.Low != nil {
			scales[i].Roomy = scale.Limits{Low: scaling.Low.At(i), High: scaling.High.At(i)}
		}
	}
	count := max(s.features.Count(), 1)
	if examples > count && isFinite(examples) {
		count = examples
	}
	s.features = scale.FromScales(s.settings, count, scales)
}
