// Command record fine-tunes a whole model for 20 steps of AdamW, and prints the batches and the losses as
// JSON, for compare.py to repeat in PyTorch. DATA is what the command brown or digits wrote.
//
//	record [-rate 1e-4] MODEL DATA
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"os"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/table"
	_ "github.com/onnxtrain/onnxtrain/data/text"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
)

const steps, batchSize = 20, 16

type record struct {
	Rate    float64
	Head    map[string]array
	Batches []map[string]array
	Losses  []float64
}

type array struct {
	DType string
	Shape []int
	Data  []byte
}

func arrays(batch data.Batch) map[string]array {
	converted := map[string]array{}
	for name, t := range batch {
		converted[name] = array{t.DType().String(), t.Shape(), t.Clone().Bytes()}
	}
	return converted
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	log.SetFlags(0)
	rate := flag.Float64("rate", 1e-4, "the learning rate")
	if flag.Parse(); flag.NArg() != 2 {
		log.Fatal("usage: record [-rate 1e-4] MODEL DATA")
	}
	ctx, path := context.Background(), flag.Arg(0)
	if hub.IsName(path) {
		path = must(must(hub.FromEnvironment()).Model(ctx, path)).Path
	}
	classes, options := 10, data.Options{ImageMean: []float64{0.485, 0.456, 0.406}, ImageStd: []float64{0.229, 0.224, 0.225}}
	if tokenizer := hub.Find(path, "tokenizer.json"); tokenizer != "" {
		classes, options = 6, data.Options{Text: []string{"text"}, Target: []string{"genre"}, Tokenizer: tokenizer, MaxTokens: 48}
	}
	runtime := must(onnxrt.Open(onnxrt.Config{}))
	model := must(must(graph.Open(path)).WithHead(ctx, runtime, graph.Head{Outputs: classes}))
	task := must(data.NewTask(model, graph.CrossEntropy(), nil))
	set := must(data.Load(ctx, files.Source(flag.Arg(1), table.Options{}), task, nil, options))

	adamw := optimizer.DefaultAdamW()
	adamw.LearningRate, adamw.WeightDecay = *rate, 0.01
	trainer := must(train.New(runtime, model, train.Config{Loss: task.Loss, Optimizer: adamw, BatchNorm: graph.BatchNormTraining}))
	weights := trainer.Weights()
	r := record{Rate: *rate, Head: arrays(data.Batch{"weight": weights["head.weight"], "bias": weights["head.bias"]})}
	epoch := set.Epoch(data.Order{BatchSize: batchSize, Shuffle: true})
	for range steps {
		batch := must(epoch.Next())
		r.Batches, r.Losses = append(r.Batches, arrays(batch)), append(r.Losses, must(trainer.Step(ctx, batch)).Loss)
	}
	must(os.Stdout.Write(must(json.Marshal(r))))
}
