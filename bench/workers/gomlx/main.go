// Command gomlx trains a workload with GoMLX's Adam on its pure-Go backend: gomlx FOLDER.
package main

import (
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/gomlx/gomlx/backends/simplego"
	"github.com/gomlx/gomlx/pkg/core/graph"
	"github.com/gomlx/gomlx/pkg/core/tensors"
	"github.com/gomlx/gomlx/pkg/ml/context"
	"github.com/gomlx/gomlx/pkg/ml/train"
	"github.com/gomlx/gomlx/pkg/ml/train/losses"
	"github.com/gomlx/gomlx/pkg/ml/train/optimizers"
	"github.com/gomlx/onnx-gomlx/onnx"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func main() {
	log.SetFlags(0)
	step, err := trainingStep(os.Args[1])
	if err == nil {
		err = worker.Serve(step)
	}
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		log.Fatal(cause)
	}
}

func trainingStep(folder string) (worker.Step, error) {
	batches, err := worker.Batches(folder)
	if err != nil {
		return nil, err
	}
	loss := losses.SparseCategoricalCrossEntropyLogits
	if batches[0].Target.DType().IsFloat() {
		loss = losses.MeanSquaredError
	}
	trainer, err := newTrainer(filepath.Join(folder, "peer.onnx"), loss)
	if err != nil {
		return nil, err
	}
	var inputs, targets [][]*tensors.Tensor
	for _, batch := range batches {
		inputs, targets = append(inputs, convert(batch.Input)), append(targets, convert(batch.Target))
	}
	return func(i int) (float64, error) {
		metrics, err := trainer.TrainStep(nil, inputs[i%len(inputs)], targets[i%len(targets)])
		if err != nil {
			return 0, err
		}
		loss := tensors.ToScalar[float32](metrics[0])
		for _, metric := range metrics {
			metric.MustFinalizeAll()
		}
		return float64(loss), nil
	}, nil
}

func newTrainer(path string, loss losses.LossFn) (*train.Trainer, error) {
	model, err := onnx.ReadFile(path)
	if err != nil {
		return nil, err
	}
	ctx := context.New()
	if err := model.VariablesToContext(ctx); err != nil {
		return nil, err
	}
	backend, err := simplego.New("")
	if err != nil {
		return nil, err
	}
	forward := func(ctx *context.Context, _ any, inputs []*graph.Node) []*graph.Node {
		return model.CallGraph(ctx, inputs[0].Graph(), map[string]*graph.Node{"input": inputs[0]})
	}
	adam := optimizers.Adam().LearningRate(worker.LearningRate).Epsilon(1e-8).Done()
	return train.NewTrainer(backend, ctx, forward, loss, adam, nil, nil), nil
}

// convert gives labels the trailing axis that GoMLX's losses want.
func convert(t *tensor.Tensor) []*tensors.Tensor {
	if labels, err := tensor.Data[int64](t); err == nil {
		return []*tensors.Tensor{tensors.FromFlatDataAndDimensions(labels, len(labels), 1)}
	}
	return []*tensors.Tensor{tensors.FromFlatDataAndDimensions(t.Float32s(), t.Shape()...)}
}
