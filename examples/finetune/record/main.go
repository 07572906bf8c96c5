// Command record fine-tunes a whole model for 20 steps of AdamW, and prints the batches and the losses as
// JSON, for compare.py to repeat in PyTorch. DATA is what the command brown or digits wrote. With
// -chat it is conversations, and a language model trains LoRA adapters instead.
//
//	record [-rate 1e-4] [-chat] MODEL DATA
package main

import (
	"context"
	"encoding/json"
	"flag"
	"log"
	"maps"
	"os"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/table"
	_ "github.com/onnxtrain/onnxtrain/data/text"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const steps = 20

type record struct {
	Rate float64
	// Added holds the first values of the head or of the adapters.
	Added   map[string]array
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
	chat := flag.Bool("chat", false, "train adapters on conversations")
	if flag.Parse(); flag.NArg() != 2 {
		log.Fatal("usage: record [-rate 1e-4] [-chat] MODEL DATA")
	}
	ctx, path := context.Background(), flag.Arg(0)
	if hub.IsName(path) {
		path = must(must(hub.FromEnvironment()).Model(ctx, path)).Path
	}
	runtime, tokenizer := must(onnxrt.Open(onnxrt.Config{})), hub.Find(path, "tokenizer.json")
	model, loss, batchSize := must(graph.Open(path)), graph.CrossEntropy(), 16
	var options data.Options
	switch {
	case *chat:
		model, loss, batchSize = must(model.WithLoRA(graph.LoRA{Rank: 8, Alpha: 8})), graph.Loss{Kind: graph.LossNextToken}, 1
		options = data.Options{Text: []string{"messages"}, Tokenizer: tokenizer}
	case tokenizer != "":
		model = must(model.WithHead(ctx, runtime, graph.Head{Outputs: 6}))
		options = data.Options{Text: []string{"text"}, Target: []string{"genre"}, Tokenizer: tokenizer, MaxTokens: 48}
	default:
		model = must(model.WithHead(ctx, runtime, graph.Head{Outputs: 10}))
		options = data.Options{ImageMean: []float64{0.485, 0.456, 0.406}, ImageStd: []float64{0.229, 0.224, 0.225}}
	}
	task := must(data.NewTask(model, loss, nil))
	set := must(data.Load(ctx, files.Source(flag.Arg(1), table.Options{}), task, nil, options))

	adamw := optimizer.DefaultAdamW()
	adamw.LearningRate, adamw.WeightDecay = *rate, 0.01
	trainer := must(train.New(runtime, model, train.Config{Loss: task.Loss, Optimizer: adamw, BatchNorm: graph.BatchNormTraining, NoLogits: true}))
	added := trainer.Weights()
	maps.DeleteFunc(added, func(name string, _ *tensor.Tensor) bool { return !*chat && !strings.HasPrefix(name, "head.") })
	r := record{Rate: *rate, Added: arrays(added)}
	epoch := set.Epoch(data.Order{BatchSize: batchSize, Shuffle: true})
	for range steps {
		batch := must(epoch.Next())
		r.Batches, r.Losses = append(r.Batches, arrays(batch)), append(r.Losses, must(trainer.Step(ctx, batch)).Loss)
	}
	must(os.Stdout.Write(must(json.Marshal(r))))
}
