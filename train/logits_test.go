package train_test

import (
	"math"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// echo is a language model that finds each token the likeliest to follow itself.
func echo() *graph.Model {
	const vocabulary = 4096
	table := make([]float32, 0, 2*vocabulary)
	for token := range vocabulary {
		sin, cos := math.Sincos(2 * math.Pi * float64(token) / vocabulary)
		table = append(table, float32(sin), float32(cos))
	}
	declare := func(name string, dtype tensor.DType, shape *onnxpb.TensorShapeProto) []*onnxpb.ValueInfoProto {
		kind := &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(dtype)), Shape: shape}}
		return []*onnxpb.ValueInfoProto{{Name: &name, Type: &onnxpb.TypeProto{Value: kind}}}
	}
	return must(graph.Parse(must(proto.Marshal(&onnxpb.ModelProto{
		IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(18))}},
		Graph: &onnxpb.GraphProto{
			Name:        new("echo"),
			Input:       declare("ids", tensor.Int64, &onnxpb.TensorShapeProto{Dim: []*onnxpb.TensorShapeProto_Dimension{{}, {}}}),
			Output:      declare("logits", tensor.Float32, nil),
			Initializer: []*onnxpb.TensorProto{{Name: new("table"), DataType: new(int32(tensor.Float32)), Dims: []int64{vocabulary, 2}, FloatData: table}},
			Node:        []*onnxpb.NodeProto{node("Gather", "features", "table", "ids"), node("Transpose", "head", "table"), node("MatMul", "logits", "features", "head")},
		},
	}))))
}

func TestScoresAndWeightsNeedNoLogits(t *testing.T) {
	loss := graph.Loss{Kind: graph.LossNextToken}
	batch := train.Batch{"ids": tensor.MustNew([]int64{0, 0, 900, 900, 7, 7}, 2, 3), graph.Target: tensor.MustNew([]int64{0, 900, -100, 7, -100, -100}, 2, 3)}
	var weights [2]map[string]*tensor.Tensor
	for i, noLogits := range []bool{false, true} {
		trainer := newTrainer(t, echo(), train.Config{Loss: loss, Optimizer: optimizer.SGD{LearningRate: 1}, Train: []string{"table"}, NoLogits: noLogits})
		for _, result := range []train.Result{must(trainer.Evaluate(t.Context(), batch)), must(trainer.Step(t.Context(), batch))} {
			totals := metric.NewScorer(metric.TargetOf(loss)).Add(result.Against(batch[graph.Target]))
			if totals.Correct != 1 || totals.Decisions != 3 || (result.Scores == nil) != noLogits {
				t.Errorf("NoLogits %v: %v of %v are correct, and the scores are %v", noLogits, totals.Correct, totals.Decisions, result.Scores)
			}
		}
		weights[i] = trainer.Weights()
	}
	wantAllClose(t, weights[1], weights[0], 1e-5)
}
