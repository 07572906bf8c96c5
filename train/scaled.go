package train

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train/internal/scale"
)

// scaledTensor is one standardised input, or the target.
type scaledTensor struct {
	// batchName is its name in a batch, and spec the model's input or output that it matches.
	batchName string
	spec      tensor.Spec
	// axis runs over the features, which each have a scale. It is -1 if one serves the whole tensor.
	axis     int
	channels bool
	settings scale.Settings
	features *scale.Set
	// buffer is reused by steps.
	buffer *tensor.Tensor
}

func newScaledTensor(batchName string, spec tensor.Spec, fixed, channels bool) (*scaledTensor, error) {
	if !spec.DType.IsFloat() {
		return nil, fmt.Errorf("cannot standardise %v, which is not a float", spec)
	}
	s, width := &scaledTensor{batchName: batchName, spec: spec, axis: featureAxis(spec.Shape)}, 1
	if s.channels = channels && len(spec.Shape) > 2 && spec.Shape[1] > 0; s.channels {
		s.axis = 1
	}
	if s.axis >= 0 {
		width = spec.Shape[s.axis]
	}
	if err := checkSize(fmt.Sprintf("the scales of %v", spec), 8, 2, scale.StateSize, width); err != nil {
		return nil, err
	}
	s.settings = scale.Settings{Target: s.isTarget(), Single: spec.DType != tensor.Float64, Fixed: fixed}
	s.features = scale.NewSet(width, s.settings)
	return s, nil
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

func (s *scaledTensor) isTarget() bool { return s.batchName == graph.Target }

// stride returns how many elements in a row belong to one feature.
func (s *scaledTensor) stride(value *tensor.Tensor) (int, error) {
	shape := value.Shape()
	if value.DType() == tensor.String || s.axis >= 0 && (len(shape) != len(s.spec.Shape) || shape[s.axis] != s.spec.Shape[s.axis]) {
		return 0, invalidInput("%q is %v, which does not fit %v", s.batchName, value, s.spec)
	}
	if s.axis < 0 {
		return max(value.Len(), 1), nil
	}
	return max(tensor.Elements(shape[s.axis+1:]), 1), nil
}

// observe stages a batch's values. Stream says that they continue the earlier ones in time.
func (s *scaledTensor) observe(value *tensor.Tensor, stream bool) error {
	stride, err := s.stride(value)
	if err != nil || value.Len() == 0 {
		return err
	}
	var finite bool
	batch := scale.Batch{Rows: max(rowsOf(value), 1), Stride: stride, Stream: stream}
	if value.DType() == tensor.Float64 {
		finite = scale.Add(s.features, float64sOf(value), batch)
	} else {
		finite = scale.Add(s.features, value.Float32s(), batch)
	}
	if !finite {
		return fmt.Errorf("%w: %q holds NaN, infinity or a number beyond float32", optimizer.ErrNotFinite, s.batchName)
	}
	return nil
}

func float64sOf(value *tensor.Tensor) []float64 {
	values, _ := tensor.Data[float64](value) // the callers have checked the type
	return values
}

// forStep returns a value in standard units, which is good until the next call. In a stream, an
// input's scales include its batch. So whatever lies beyond their bulk is a spike, or a replayed
// example from another level, and the limits are tight. A target's scales are those of earlier batches.
func (s *scaledTensor) forStep(value *tensor.Tensor) (*tensor.Tensor, error) {
	scales := s.features.StagedScales()
	if s.isTarget() {
		scales = s.features.Scales()
	}
	if s.buffer == nil || !slices.Equal(s.buffer.Shape(), value.Shape()) {
		s.buffer = float32sLike(value)
	}
	return s.standardize(s.buffer, value, scales, !s.settings.Fixed)
}

func (s *scaledTensor) forPrediction(value *tensor.Tensor) (*tensor.Tensor, error) {
	return s.standardize(float32sLike(value), value, s.features.Scales(), false)
}

func float32sLike(value *tensor.Tensor) *tensor.Tensor {
	return tensor.MustNew(make([]float32, value.Len()), value.Shape()...)
}

func (s *scaledTensor) standardize(buffer, value *tensor.Tensor, scales []scale.Scale, tight bool) (*tensor.Tensor, error) {
	stride, err := s.stride(value)
	switch {
	case err != nil:
		return nil, err
	case value.DType() == tensor.Float64:
		standardize[float64](buffer.Float32s(), float64sOf(value), stride, scales, tight)
	case s.settings.Single:
		standardize[float32](buffer.Float32s(), value.Float32s(), stride, scales, tight)
	default:
		standardize[float64](buffer.Float32s(), value.Float32s(), stride, scales, tight)
	}
	return buffer, nil
}

// standardize computes in the type P, as the export does. NaN and infinity stay, for the step to refuse.
func standardize[P, T float32 | float64](scaled []float32, values []T, stride int, scales []scale.Scale, tight bool) {
	for at := 0; at < len(values); {
		for i := range scales {
			s, limits := &scales[i], &scales[i].Roomy
			if tight {
				limits = &s.Tight
			}
			for end := at + stride; at < end; at++ {
				z := float64((P(values[at]) - P(s.Center)) / P(s.Deviation))
				if (z < limits.Low || z > limits.High) && isFinite(float64(values[at])) {
					z = min(max(z, limits.Low), limits.High)
				}
				scaled[at] = float32(z)
			}
		}
	}
}

// raw turns predictions into raw units, of the type that the export gives. It works in place if they
// have that type. It returns nil if they contradict the model's declaration, as no unit is then right.
func (s *scaledTensor) raw(value *tensor.Tensor) *tensor.Tensor {
	stride, err := s.stride(value)
	if err != nil {
		return nil
	}
	if s.settings.Single {
		value, _ = value.Convert(tensor.Float32) // the graph computed them as float32
		unstandardize(value.Float32s(), stride, s.features.Scales())
	} else {
		value, _ = value.Convert(tensor.Float64)
		unstandardize(float64sOf(value), stride, s.features.Scales())
	}
	return value
}

func unstandardize[T float32 | float64](values []T, stride int, scales []scale.Scale) {
	for at := 0; at < len(values); {
		for i := range scales {
			for end := at + stride; at < end; at++ {
				values[at] = T(values[at]*T(scales[i].Deviation)) + T(scales[i].Center) //nolint:unconvert // the conversion keeps arm64 from fusing the product and the sum
			}
		}
	}
}

// scaling describes the committed scales for an export.
func (s *scaledTensor) scaling() graph.Scaling {
	var shape []int
	if s.axis >= 0 {
		shape = slices.Repeat([]int{1}, len(s.spec.Shape)-s.axis)
		shape[0] = len(s.features.Scales())
	}
	var terms [4][]float64
	for _, each := range s.features.Scales() {
		for i, term := range [...]float64{each.Center, each.Deviation, each.Roomy.Low, each.Roomy.High} {
			terms[i] = append(terms[i], term)
		}
	}
	scaling := graph.Scaling{Name: s.spec.Name, Mean: tensor.MustNew(terms[0], shape...), Deviation: tensor.MustNew(terms[1], shape...)}
	if !s.isTarget() {
		scaling.Low, scaling.High = tensor.MustNew(terms[2], shape...), tensor.MustNew(terms[3], shape...)
	}
	return scaling
}
