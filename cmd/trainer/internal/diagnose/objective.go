package diagnose

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// objective is a number that depends on the weights: the loss, or without one a random projection of
// the scores. The projection is summed in float64, so it shows far smaller changes.
type objective struct {
	trainer *train.Trainer
	batch   train.Batch
	// projection is nil if the objective is the loss.
	projection *tensor.Tensor
	// inTraining is true if training mode computes another function, as under batch statistics.
	inTraining bool
	// size is the scale of the objective's rounding errors.
	size float64
}

// newObjective completes inputs with a target if they have none.
func newObjective(ctx context.Context, s Subject, inputs train.Batch, random *rand.Rand) (*objective, error) {
	projects := s.Loss.Kind == "" && !s.Exported
	o := &objective{batch: maps.Clone(inputs)}
	if projects {
		s.Loss.Kind = graph.LossBCE // BCE fits any output, and takes its scores from before a final Softmax.
		delete(o.batch, graph.Target)
	}
	s.NoDropout = true
	if err := o.addTarget(ctx, s, random); err != nil {
		return nil, err
	}
	if projects {
		o.projection = normal(random, o.batch[graph.Target].Shape())
	}
	var err error
	o.trainer, err = s.trainer()
	return o, err
}

func (o *objective) addTarget(ctx context.Context, s Subject, random *rand.Rand) error {
	own, hasOwn := s.Model.Target()
	if o.batch[graph.Target] != nil || o.batch[own.Name] != nil || s.Loss.Kind == graph.LossOutput || s.Exported && !hasOwn {
		return nil
	}
	scores, classAxis, err := predictScores(ctx, s, o.batch)
	if err != nil {
		return err
	}
	shape, classes := append([]int{}, scores.Shape()...), 2
	if s.Loss.Kind.Target() == graph.TargetClasses && !hasOwn || hasOwn && !own.DType.IsFloat() && len(own.Shape) < len(shape) {
		classes, shape = shape[classAxis], append(shape[:classAxis], shape[classAxis+1:]...)
	}
	if own.Shape != nil && !slices.Contains(own.Shape, tensor.Dynamic) {
		shape = own.Shape
	}
	values := make([]float32, tensor.Elements(shape))
	for i := range values {
		values[i] = float32(random.IntN(classes))
	}
	o.batch[graph.Target], err = tensor.New(values, shape...)
	return err
}

// predictScores returns the output that the loss applies to, which has the shape of the scores, and
// its class axis.
func predictScores(ctx context.Context, s Subject, inputs train.Batch) (*tensor.Tensor, int, error) {
	program, err := graph.Compile(ctx, s.Runtime, s.Model, graph.Request{Loss: s.Loss, Example: inputs})
	if err != nil {
		return nil, 0, err
	}
	trainer, err := s.trainer()
	if err != nil {
		return nil, 0, err
	}
	defer trainer.Close()
	outputs, err := trainer.Predict(ctx, inputs)
	if err == nil && outputs[s.Loss.Output] == nil {
		err = usererr.Errorf("no target can be made up for this model: give a batch that has one")
	}
	return outputs[s.Loss.Output], program.ClassAxis, err
}

// gradient returns the objective's gradient at the trainer's weights, and settles how to compute its value.
func (o *objective) gradient(ctx context.Context) (map[string]*tensor.Tensor, error) {
	trained, err := o.backward(ctx)
	if err != nil {
		return nil, err
	}
	gradients, inTraining := o.trainer.Gradients(), o.read(trained)
	o.trainer.Discard()
	// Inference mode is the better witness, as it shares no rewritten node with the gradient.
	inInference, err := o.value(ctx)
	o.inTraining = math.Abs(inTraining-inInference) > 1e-3*o.size
	return gradients, err
}

func (o *objective) backward(ctx context.Context) (train.Result, error) {
	if o.projection == nil {
		return o.trainer.Accumulate(ctx, o.batch)
	}
	return o.trainer.Backward(ctx, o.batch, o.projection)
}

func (o *objective) value(ctx context.Context) (float64, error) {
	if !o.inTraining {
		result, err := o.trainer.Evaluate(ctx, o.batch)
		return o.read(result), err
	}
	result, err := o.backward(ctx)
	o.trainer.Discard()
	return o.read(result), err
}

func (o *objective) read(result train.Result) float64 {
	if o.projection == nil || result.Scores == nil {
		o.size = math.Abs(result.Loss)
		return result.Loss
	}
	sum, squares := 0.0, 0.0
	for i, score := range result.Scores.Float32s() {
		if term := float64(score) * o.projection.At(i); !(score < maskedScore) {
			sum, squares = sum+term, squares+term*term
		}
	}
	o.size = math.Sqrt(squares)
	return sum
}

// maskedScore is below any logit that is not masked. A masked one would drown the others.
const maskedScore = -1e8

func normal(random *rand.Rand, shape []int) *tensor.Tensor {
	values := make([]float32, tensor.Elements(shape))
	for i := range values {
		values[i] = float32(random.NormFloat64())
	}
	return tensor.MustNew(values, shape...)
}
