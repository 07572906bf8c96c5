package fit

import (
	"context"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// judge gives the loss of an answer that was served earlier. It applies the run's own loss to a
// model that passes its input through, so no loss is written a second time.
type judge struct {
	trainer *train.Trainer
	// shape is that of one row of the answers that the trainer takes.
	shape []int
}

// score returns the result that a step would have had when the output was served.
func (j *judge) score(ctx context.Context, r *run, output, target *tensor.Tensor) (train.Result, error) {
	activation := ""
	if r.task.Kind != graph.TargetValues { // A regression's loss applies to the output as it is.
		activation = r.model.Activation(r.task.Output.Name)
	}
	scores, err := withEveryClass(asScores(output, activation), r.task)
	if err == nil {
		err = j.prepare(r, scores.Shape()[1:])
	}
	if err != nil {
		return train.Result{}, err
	}
	batch := train.Batch{"scores": scores, graph.Target: target}
	for name, value := range batch {
		if batch[name], err = r.trainer.InLossUnits(value); err != nil {
			return train.Result{}, err
		}
		if batch[name].DType() == tensor.Float64 {
			batch[name] = tensor.MustNew(batch[name].Float32s(), value.Shape()...)
		}
	}
	result, err := j.trainer.Evaluate(ctx, batch)
	result.Scores = scores
	return result, err
}

// asScores undoes a model's final activation.
func asScores(output *tensor.Tensor, activation string) *tensor.Tensor {
	scores, shape := slices.Clone(output.Float32s()), output.Shape()
	if len(shape) == 0 {
		shape = []int{1}
	}
	logarithm := func(p float32) float32 { return float32(math.Log(max(float64(p), 1e-38))) }
	for i, p := range scores {
		switch activation {
		case "softmax":
			scores[i] = logarithm(p)
		case "sigmoid":
			scores[i] = logarithm(p) - logarithm(max(1-p, 0x1p-25))
		}
	}
	return tensor.MustNew(scores, shape...)
}

func (j *judge) prepare(r *run, shape []int) error {
	if j.trainer != nil && slices.Equal(shape, j.shape) {
		return nil
	}
	if err := j.close(); err != nil {
		return err
	}
	model, err := passThrough(shape)
	if err != nil {
		return err
	}
	loss := r.task.Loss.WithClasses(len(r.header.AddedClasses))
	loss.Output, j.shape = "", shape
	j.trainer, err = train.New(r.runtime, model, train.Config{Loss: loss})
	return err
}

func passThrough(rowShape []int) (*graph.Model, error) {
	shape := &onnxpb.TensorShapeProto{Dim: []*onnxpb.TensorShapeProto_Dimension{{Value: &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: "rows"}}}}
	for _, size := range rowShape {
		shape.Dim = append(shape.Dim, &onnxpb.TensorShapeProto_Dimension{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(size)}})
	}
	floats := &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(tensor.Float32)), Shape: shape}}}
	file, err := proto.Marshal(&onnxpb.ModelProto{
		IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}},
		Graph: &onnxpb.GraphProto{
			Name:   new("served"),
			Node:   []*onnxpb.NodeProto{{OpType: new("Identity"), Input: []string{"scores"}, Output: []string{"output"}}},
			Input:  []*onnxpb.ValueInfoProto{{Name: new("scores"), Type: floats}},
			Output: []*onnxpb.ValueInfoProto{{Name: new("output"), Type: floats}},
		},
	})
	if err != nil {
		return nil, err
	}
	return graph.Parse(file)
}

func (j *judge) close() (err error) {
	if j.trainer != nil {
		err, j.trainer = j.trainer.Close(), nil
	}
	return err
}
