package train

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Calibrate adds a batch to the statistics of [Config.Standardize] without learning from it. It
// discards any pending gradient.
func (t *Trainer) Calibrate(batch Batch) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	t.discard()
	defer t.discard()
	if err := t.scaler.observe(batch); err != nil {
		return err
	}
	t.visible.Lock()
	defer t.visible.Unlock()
	t.scaler.commit()
	return nil
}

// scaler standardises a batch on its way into the graph, and predictions on their way out.
type scaler struct {
	settings Standardize
	features []*scaledFeature
	target   *scaledFeature // nil, or the last of features
	staging  bool
	buffers  Batch // reused by steps
}

// scaledFeature is one standardised tensor.
type scaledFeature struct {
	// batchName is its name in a batch, and spec the model's input or output that it matches.
	batchName string
	spec      tensor.Spec
	// axis runs over the separate statistics. It is -1 if one serves the whole tensor.
	axis int
	// staged is committed plus the batches of the pending update.
	committed, staged moments
}

type scaleSource int

const (
	committedScales scaleSource = iota
	stagedScales
)

func newScaler(model *graph.Model, config Config) (*scaler, error) {
	s := &scaler{settings: config.Standardize, buffers: Batch{}}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(config.Standardize.Inputs))) {
		if err := s.add(name, name, "input", model.Inputs()); err != nil {
			return nil, err
		}
	}
	if config.Standardize.Target {
		output := config.Loss.Output
		if output == "" {
			if len(model.Outputs()) != 1 {
				return nil, errors.New("to standardise targets, the loss must name one of the model's outputs")
			}
			output = model.Outputs()[0].Name
		}
		if err := s.add(graph.Target, output, "output", model.Outputs()); err != nil {
			return nil, err
		}
		s.target = s.features[len(s.features)-1]
	}
	return s, nil
}

func (s *scaler) add(batchName, name, role string, specs []tensor.Spec) error {
	found := slices.IndexFunc(specs, func(spec tensor.Spec) bool { return spec.Name == name })
	if found < 0 {
		return fmt.Errorf("cannot standardise %q: the model's %ss are %v", name, role, specs)
	}
	f := &scaledFeature{batchName: batchName, spec: specs[found], axis: featureAxis(specs[found].Shape)}
	if !f.spec.DType.IsFloat() {
		return fmt.Errorf("cannot standardise %v, which is not a float", f.spec)
	}
	width := 1
	if f.axis >= 0 {
		width = f.spec.Shape[f.axis]
	}
	f.committed, f.staged = newMoments(width), newMoments(width)
	s.features = append(s.features, f)
	return nil
}

func featureAxis(shape []int) int {
	const imageRank = 4
	best := -1
	for axis := 1; axis < len(shape); axis++ {
		if shape[axis] > 0 && (best < 0 || len(shape) < imageRank || shape[axis] < shape[best]) {
			best = axis
		}
	}
	if best >= 0 && shape[best] == 1 {
		return -1
	}
	return best
}

// stride returns how many elements in a row share a statistic.
func (f *scaledFeature) stride(value *tensor.Tensor) (int, error) {
	if f.axis < 0 {
		return 1, nil
	}
	shape := value.Shape()
	if len(shape) != len(f.spec.Shape) || shape[f.axis] != f.spec.Shape[f.axis] {
		return 0, invalidInput("%q is %v, which does not fit %v", f.batchName, value, f.spec)
	}
	return max(product(shape[f.axis+1:]), 1), nil
}

// stage counts a batch that a step is about to learn from.
func (s *scaler) stage(batch Batch) error {
	if !s.settings.Fixed {
		return s.observe(batch)
	}
	for _, f := range s.features {
		if f.committed.count == 0 {
			return invalidConfig(fmt.Errorf("the scale of %q is fixed but unknown; call Calibrate first", f.batchName))
		}
	}
	return nil
}

func (s *scaler) observe(batch Batch) error {
	for _, f := range s.features {
		if !s.staging {
			f.staged.set(f.committed)
		}
	}
	s.staging = true
	for _, f := range s.features {
		value := batch[f.batchName]
		if value == nil {
			continue // the graph will say what is missing
		}
		stride, err := f.stride(value)
		if err != nil {
			return err
		}
		values := value.Float32s()
		if !allFinite(values) {
			return fmt.Errorf("%w: %q holds NaN or infinity", optimizer.ErrNotFinite, f.batchName)
		}
		f.staged.add(values, stride)
	}
	return nil
}

func (s *scaler) commit() {
	if s.staging {
		for _, f := range s.features {
			f.committed.set(f.staged)
		}
	}
}

func (s *scaler) discard() { s.staging = false }

func (s *scaler) warmingUp() bool {
	return s.target != nil && !s.settings.Fixed && s.target.committed.count < float64(s.settings.Warmup)
}

// scale returns the batch in standard units. Under stagedScales, which only a step may ask for,
// the result is good until the next such call.
func (s *scaler) scale(batch Batch, source scaleSource) (Batch, error) {
	if len(s.features) == 0 {
		return batch, nil
	}
	scaled := s.buffers
	if source == committedScales {
		scaled = Batch{}
	}
	maps.DeleteFunc(scaled, func(name string, _ *tensor.Tensor) bool { return batch[name] == nil })
	for name, value := range batch {
		found := slices.IndexFunc(s.features, func(f *scaledFeature) bool { return f.batchName == name })
		if found < 0 || value == nil {
			scaled[name] = value
			continue
		}
		f := s.features[found]
		m := &f.committed
		if source == stagedScales && s.staging && f != s.target {
			m = &f.staged
		}
		var err error
		if scaled[name], err = f.scale(value, scaled[name], m); err != nil {
			return nil, err
		}
	}
	return scaled, nil
}

func (f *scaledFeature) scale(value, buffer *tensor.Tensor, m *moments) (*tensor.Tensor, error) {
	stride, err := f.stride(value)
	if err != nil {
		return nil, err
	}
	if buffer == nil || buffer.DType() != tensor.Float32 || !slices.Equal(buffer.Shape(), value.Shape()) {
		buffer = tensor.MustNew(make([]float32, value.Len()), value.Shape()...)
	}
	m.standardize(buffer.Float32s(), value.Float32s(), stride)
	if f.batchName == graph.Target {
		return buffer, nil
	}
	return buffer.Convert(f.spec.DType)
}

// unscale turns the predictions in r into raw units, in place where they are float32.
func (s *scaler) unscale(r Result) Result {
	if s.target == nil {
		return r
	}
	r.Warmup = s.warmingUp()
	restore := func(value *tensor.Tensor) *tensor.Tensor {
		if value == nil {
			return nil
		}
		stride, err := s.target.stride(value)
		if err != nil {
			return nil // the output contradicts the model's declaration, so no unit is right for it
		}
		values := value.Float32s()
		s.target.committed.restore(values, stride)
		if value.DType() == tensor.Float32 {
			return value
		}
		return tensor.MustNew(values, value.Shape()...)
	}
	output := r.Outputs[s.target.spec.Name]
	shared := output != nil && r.Scores != nil && output.Len() > 0 && &output.Bytes()[0] == &r.Scores.Bytes()[0]
	if output != nil {
		r.Outputs[s.target.spec.Name] = restore(output)
	}
	if !shared {
		r.Scores = restore(r.Scores)
	}
	return r
}

// scalings describes the committed statistics for an export.
func (s *scaler) scalings() []graph.Scaling {
	var scalings []graph.Scaling
	for _, f := range s.features {
		var shape []int
		if f.axis >= 0 {
			shape = slices.Repeat([]int{1}, len(f.spec.Shape)-f.axis)
			shape[0] = len(f.committed.mean)
		}
		mean, deviation := f.committed.scales()
		scalings = append(scalings, graph.Scaling{
			Name: f.spec.Name, Mean: tensor.MustNew(mean, shape...), Deviation: tensor.MustNew(deviation, shape...),
		})
	}
	return scalings
}

const scalerPrefix = "scaler/"

type scalerFields struct {
	// Counts gives the observations behind each standardised tensor.
	Counts map[string]float64 `json:"scaler_counts,omitempty"`
}

func (f scalerFields) standardized() Standardize {
	_, target := f.Counts[graph.Target]
	inputs := slices.DeleteFunc(slices.Sorted(maps.Keys(f.Counts)), func(name string) bool { return name == graph.Target })
	return Standardize{Inputs: inputs, Target: target}
}

func (s *scaler) save(to *snapshot) error {
	fields := scalerFields{map[string]float64{}}
	for _, f := range s.features {
		m := f.committed
		fields.Counts[f.batchName] = m.count
		to.Tensors[scalerPrefix+f.batchName] = tensor.MustNew(slices.Concat(m.mean, m.squares), 2, len(m.mean))
	}
	return to.putFields(fields)
}

func (s *scaler) restore(from *snapshot) (func(), error) {
	saved, err := fieldsOf[scalerFields](from)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, f := range s.features {
		names = append(names, f.batchName)
	}
	slices.Sort(names)
	if found := slices.Sorted(maps.Keys(saved.Counts)); !slices.Equal(found, names) {
		return nil, mismatch("it standardises %q, and this trainer %q", found, names)
	}
	var restored []moments
	for _, f := range s.features {
		width := len(f.committed.mean)
		values, err := tensor.Data[float64](from.Tensors[scalerPrefix+f.batchName])
		if err != nil || len(values) != 2*width {
			return nil, damaged("the scales of %q are unreadable", f.batchName)
		}
		m := newMoments(width)
		m.count = saved.Counts[f.batchName]
		copy(m.mean, values[:width])
		copy(m.squares, values[width:])
		m.derive()
		restored = append(restored, m)
	}
	return func() {
		for i, f := range s.features {
			f.committed = restored[i]
		}
	}, nil
}
