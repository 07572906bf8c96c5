package train_test

import (
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// townModel encodes a string in the graph, as scikit-learn's exports do, and scores two classes.
func townModel() *graph.Model {
	declare := func(name string, dtype tensor.DType) []*onnxpb.ValueInfoProto {
		element := &onnxpb.TypeProto_Tensor{ElemType: new(int32(dtype))}
		return []*onnxpb.ValueInfoProto{{Name: &name, Type: &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{TensorType: element}}}}
	}
	towns := &onnxpb.AttributeProto{
		Name: new("cats_strings"), Type: onnxpb.AttributeProto_STRINGS.Enum(), Strings: [][]byte{[]byte("Cork"), []byte("Zürich"), {}},
	}
	return must(graph.Parse(must(proto.Marshal(&onnxpb.ModelProto{
		IrVersion:   new(int64(8)),
		OpsetImport: []*onnxpb.OperatorSetIdProto{{Domain: new(""), Version: new(int64(17))}, {Domain: new("ai.onnx.ml"), Version: new(int64(3))}},
		Graph: &onnxpb.GraphProto{
			Name: new("towns"), Input: declare("town", tensor.String), Output: declare("y", tensor.Float32),
			Initializer: []*onnxpb.TensorProto{{Name: new("weight"), DataType: new(int32(tensor.Float32)), Dims: []int64{3, 2}, FloatData: make([]float32, 6)}},
			Node: []*onnxpb.NodeProto{
				{Domain: new("ai.onnx.ml"), OpType: new("OneHotEncoder"), Input: []string{"town"}, Output: []string{"hot"}, Attribute: []*onnxpb.AttributeProto{towns}},
				{OpType: new("MatMul"), Input: []string{"hot", "weight"}, Output: []string{"y"}},
			},
		},
	}))))
}

func TestStringsAreLearnedReplayedAndSaved(t *testing.T) {
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: optimizer.SGD{LearningRate: 1}, Replay: 5}
	all := train.Batch{"town": tensor.Vector("Cork", "Zürich", "", "Zürich"), graph.Target: tensor.Vector[int64](0, 1, 0, 1)}
	steps := func(trainer *train.Trainer) {
		for i := range 10 {
			must(trainer.Step(t.Context(), rows(all, i%2*2, i%2*2+2)))
		}
	}
	first, restored := newTrainer(t, townModel(), config), newTrainer(t, townModel(), config)
	steps(first)
	path := filepath.Join(t.TempDir(), "towns.ckpt")
	check(t, first.Save(path))
	check(t, restored.Restore(path))
	steps(first)
	steps(restored)
	wantSameState(t, restored, state(t, first))

	if loss := must(first.Evaluate(t.Context(), all)).Loss; loss > 0.2 {
		t.Errorf("the loss is still %v", loss)
	}
	towns := train.Batch{"town": all["town"]}
	exported := must(orttest.Runtime(t).Run(t.Context(), must(must(first.Model()).Bytes()), towns))
	wantAllClose(t, exported, must(first.Predict(t.Context(), towns)), 1e-6)
}
