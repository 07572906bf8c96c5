package train

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train/internal/scale"
)

const (
	momentsPrefix = "scaler/"
	// trackersPrefix is optional. Without it, a scale continues from its moments.
	trackersPrefix = "scaler_state/"
)

type scalerFields struct {
	// Counts gives the observations behind each standardised tensor.
	Counts map[string]float64 `json:"scaler_counts,omitempty"`
	// Channels is [Standardize.Channels].
	Channels []string `json:"scaler_channels,omitempty"`
}

func (f scalerFields) standardized() Standardize {
	_, target := f.Counts[graph.Target]
	inputs := slices.DeleteFunc(slices.Sorted(maps.Keys(f.Counts)), func(name string) bool { return name == graph.Target })
	return Standardize{Inputs: inputs, Target: target}
}

func (s *scaler) save(to *snapshot) error {
	fields := scalerFields{Counts: map[string]float64{}}
	for _, scaled := range s.active {
		if scaled.channels {
			fields.Channels = append(fields.Channels, scaled.batchName)
		}
		state, moments := scaled.features.State()
		fields.Counts[scaled.batchName] = scaled.features.Count()
		to.Tensors[momentsPrefix+scaled.batchName] = tensor.MustNew(moments, 2, len(moments)/2)
		to.Tensors[trackersPrefix+scaled.batchName] = tensor.MustNew(state, len(moments)/2, scale.StateSize)
	}
	return to.putFields(fields)
}

// restore also takes the scales of a tensor that the model scales by itself, if the checkpoint has
// them, since its weights were learned under both.
func (s *scaler) restore(from *snapshot) (func(), error) {
	saved, err := fieldsOf[scalerFields](from)
	if err != nil {
		return nil, err
	}
	var active []*scaledTensor
	var names []string
	for _, scaled := range s.named {
		if _, stored := saved.Counts[scaled.batchName]; stored || !s.model.Standardizes(scaled.spec.Name) {
			if channels := slices.Contains(saved.Channels, scaled.batchName); channels != scaled.channels {
				if scaled, err = newScaledTensor(scaled.batchName, scaled.spec, s.settings.Fixed, channels); err != nil {
					return nil, err
				}
			}
			active, names = append(active, scaled), append(names, scaled.batchName)
		}
	}
	slices.Sort(names)
	if found := slices.Sorted(maps.Keys(saved.Counts)); !slices.Equal(found, names) {
		return nil, mismatch("it standardises %q, and this trainer %q", found, names)
	}
	restored := make([]*scale.Set, len(active))
	for i, scaled := range active {
		if restored[i], err = scaled.read(from, saved.Counts[scaled.batchName]); err != nil {
			return nil, err
		}
	}
	return func() {
		s.active = active
		for i, scaled := range active {
			scaled.features = restored[i]
		}
	}, nil
}

func (s *scaledTensor) read(from *snapshot, count float64) (*scale.Set, error) {
	prefix, size, build := trackersPrefix, scale.StateSize, scale.FromState
	if from.Tensors[prefix+s.batchName] == nil {
		prefix, size, build = momentsPrefix, 2, scale.FromMoments
	}
	values, err := tensor.Data[float64](from.Tensors[prefix+s.batchName])
	if err != nil || len(values) != size*len(s.features.Scales()) {
		return nil, damaged("the scales of %q are unreadable", s.batchName)
	}
	return build(s.settings, count, values), nil
}
