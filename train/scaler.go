package train

import (
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Calibrate adds a batch to the statistics of [Config.Standardize] without learning from it. Unlike
// steps, it never takes later batches for a change of level. It discards any pending gradient.
func (t *Trainer) Calibrate(batch Batch) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	t.discard()
	defer t.discard()
	if err := t.scaler.observe(batch, false); err != nil {
		return err
	}
	t.visible.Lock()
	defer t.visible.Unlock()
	t.scaler.commit()
	return nil
}

// Standardized returns [Config.Standardize] without what the model already scales by itself.
func (t *Trainer) Standardized() Standardize {
	t.visible.RLock()
	defer t.visible.RUnlock()
	settings := t.scaler.settings
	settings.Inputs, settings.Target = nil, t.scaler.target() != nil
	for _, s := range t.scaler.active {
		if !s.isTarget() {
			settings.Inputs = append(settings.Inputs, s.batchName)
		}
	}
	return settings
}

// scaler standardises a batch on its way into the graph, and predictions on their way out.
type scaler struct {
	settings Standardize
	model    *graph.Model
	// named holds all that the settings name, the target last. Active leaves out what the model scales.
	named, active []*scaledTensor
	stepBatch     Batch // reused by steps
}

func newScaler(model *graph.Model, config Config) (*scaler, error) {
	s := &scaler{settings: config.Standardize, model: model, stepBatch: Batch{}}
	inputs := model.Inputs()
	for _, name := range slices.Compact(slices.Sorted(slices.Values(config.Standardize.Inputs))) {
		found := slices.IndexFunc(inputs, func(spec tensor.Spec) bool { return spec.Name == name })
		if found < 0 {
			return nil, fmt.Errorf("cannot standardise %q: the model's inputs are %v", name, inputs)
		}
		if err := s.add(name, inputs[found]); err != nil {
			return nil, err
		}
	}
	if !config.Standardize.Target {
		return s, nil
	}
	output, err := model.ScoredOutput(config.Loss, config.Tracked)
	if err != nil {
		return nil, fmt.Errorf("cannot standardise the target: %w", err)
	}
	return s, s.add(graph.Target, output)
}

func (s *scaler) add(batchName string, spec tensor.Spec) error {
	scaled, err := newScaledTensor(batchName, spec, s.settings.Fixed, slices.Contains(s.settings.Channels, batchName))
	if err != nil {
		return err
	}
	if s.named = append(s.named, scaled); !s.model.Standardizes(spec.Name) {
		s.active = append(s.active, scaled)
	}
	return nil
}

// target is nil unless the target is standardised.
func (s *scaler) target() *scaledTensor {
	if last := len(s.active) - 1; last >= 0 && s.active[last].isTarget() {
		return s.active[last]
	}
	return nil
}

// stage counts a batch that a step is about to learn from.
func (s *scaler) stage(batch Batch) error {
	if !s.settings.Fixed {
		return s.observe(batch, true)
	}
	for _, scaled := range s.active {
		if scaled.features.Count() == 0 {
			return invalidConfig(fmt.Errorf("the scale of %q is fixed but unknown; call Calibrate first", scaled.batchName))
		}
	}
	return nil
}

func (s *scaler) observe(batch Batch, stream bool) error {
	for _, scaled := range s.active {
		if value := batch[scaled.batchName]; value != nil { // else the graph will say what is missing
			if err := scaled.observe(value, stream); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *scaler) commit() {
	for _, scaled := range s.active {
		scaled.features.Commit()
	}
}

func (s *scaler) discard() {
	for _, scaled := range s.active {
		scaled.features.Discard()
	}
}

func (s *scaler) warmingUp() bool {
	target := s.target()
	return target != nil && !s.settings.Fixed && target.features.Count() < float64(s.settings.Warmup)
}

// forStep returns the batch in standard units, good until the next call.
func (s *scaler) forStep(batch Batch) (Batch, error) {
	if len(s.active) == 0 {
		return batch, nil
	}
	clear(s.stepBatch)
	maps.Copy(s.stepBatch, batch)
	return s.stepBatch, s.replace(s.stepBatch, (*scaledTensor).forStep)
}

// forPrediction returns the batch in standard units, as the export would compute them.
func (s *scaler) forPrediction(batch Batch) (Batch, error) {
	if len(s.active) == 0 {
		return batch, nil
	}
	batch = maps.Clone(batch)
	return batch, s.replace(batch, (*scaledTensor).forPrediction)
}

func (s *scaler) replace(batch Batch, by func(*scaledTensor, *tensor.Tensor) (*tensor.Tensor, error)) (err error) {
	for _, scaled := range s.active {
		if value := batch[scaled.batchName]; value != nil {
			if batch[scaled.batchName], err = by(scaled, value); err != nil {
				return err
			}
		}
	}
	return nil
}

// unscale turns the predictions in r into raw units.
func (s *scaler) unscale(r Result) Result {
	target := s.target()
	if target == nil {
		return r
	}
	r.Warmup = s.warmingUp()
	output := r.Outputs[target.spec.Name]
	if r.Scores != nil {
		shared := output != nil && output.Len() > 0 && &output.Bytes()[0] == &r.Scores.Bytes()[0]
		if r.Scores = target.raw(r.Scores); shared {
			if r.Scores != nil && output.DType() != r.Scores.DType() {
				r.Outputs[target.spec.Name], _ = r.Scores.Reshape(output.Shape()...)
			}
			return r
		}
	}
	if output != nil {
		r.Outputs[target.spec.Name] = target.raw(output)
	}
	return r
}

func (s *scaler) scalings() []graph.Scaling {
	var scalings []graph.Scaling
	for _, scaled := range s.active {
		scalings = append(scalings, scaled.scaling())
	}
	return scalings
}
