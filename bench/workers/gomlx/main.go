// Command gomlx trains a workload with GoMLX's Adam on its ONNX Runtime backend: gomlx FOLDER LIBRARY.
// It is a module of its own, because GoMLX needs a newer Go than onnxtrain does.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	onnxbackend "github.com/gomlx/compute-onnx"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"github.com/gomlx/gomlx/ml/train"
	"github.com/gomlx/gomlx/ml/train/loss"
	"github.com/gomlx/gomlx/ml/train/optimizer"
	"github.com/gomlx/onnx-gomlx/onnx/parser"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func main() {
	log.SetFlags(0)
	step, err := trainingStep(os.Args[1], os.Args[2])
	if err == nil {
		err = worker.Serve(step)
	}
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		log.Fatal(cause)
	}
}

func trainingStep(folder, library string) (worker.Step, error) {
	data, err := worker.Batches(folder)
	if err != nil {
		return nil, err
	}
	criterion := loss.SparseCategoricalCrossEntropyLogits
	if data[0].Target.DType().IsFloat() {
		criterion = loss.MeanSquaredError
	}
	trainer, err := newTrainer(filepath.Join(folder, "peer.onnx"), library, criterion)
	if err != nil {
		return nil, err
	}
	return func(i int) (float64, error) {
		batch := data[i%len(data)]
		metrics, err := trainer.TrainStep(train.Batch{Inputs: convert(batch.Input), Labels: convert(batch.Target)})
		if err != nil {
			return 0, err
		}
		value := tensors.ToScalar[float32](metrics[0])
		for _, metric := range metrics {
			metric.MustFinalizeAll()
		}
		return float64(value), nil
	}, nil
}

func newTrainer(path, library string, criterion loss.LossFn) (*train.Trainer, error) {
	network, err := parser.ParseFile(path)
	if err != nil {
		return nil, err
	}
	store := model.NewStore()
	if err := network.VariablesToScope(store.RootScope()); err != nil {
		return nil, err
	}
	backend, err := onnxbackend.New(fmt.Sprintf("cpu,%s,intra_op_num_threads=%d", library, runtime.GOMAXPROCS(0)))
	if err != nil {
		return nil, err
	}
	forward := func(scope *model.Scope, input *graph.Node) []*graph.Node {
		return network.CallGraph(scope, input.Graph(), map[string]*graph.Node{"input": input})
	}
	adam := optimizer.Adam().LearningRate(worker.LearningRate).Epsilon(1e-8).Done()
	return train.NewTrainer(backend, store, forward, criterion, adam, nil, nil), nil
}

// convert gives labels the trailing axis that GoMLX's losses want.
func convert(t *tensor.Tensor) []*tensors.Tensor {
	if labels, err := tensor.Data[int64](t); err == nil {
		return []*tensors.Tensor{tensors.FromFlatDataAndDimensions(labels, len(labels), 1)}
	}
	return []*tensors.Tensor{tensors.FromFlatDataAndDimensions(t.Float32s(), t.Shape()...)}
}
