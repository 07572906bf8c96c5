package train_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// Ten thousand users each give one picture a label of their own. A hundred of them are in memory at
// a time, and the rest in a map that stands for a database.
func ExampleBackbone() {
	const users, inMemory = 10_000, 100
	ctx, runtime := context.Background(), must(onnxrt.Open(onnxrt.Config{Threads: 1}))
	defer runtime.Close()
	model := must(must(graph.OpenFS(models.Files, "digits_mlp.onnx")).WithHead(ctx, runtime, graph.Head{Outputs: 3}))
	backbone := must(train.NewBackbone(runtime, model, train.Config{
		Loss: graph.CrossEntropy(), Optimizer: optimizer.SGD{LearningRate: 10, Momentum: 0.9}, Train: []string{"head"},
	}))
	defer backbone.Close()

	database := map[int]*bytes.Buffer{}
	var cache [inMemory]struct {
		user    int
		trainer *train.Trainer
	}
	trainerOf := func(user int) *train.Trainer {
		slot := &cache[user%inMemory]
		if slot.trainer != nil {
			if slot.user == user {
				return slot.trainer
			}
			database[slot.user] = new(bytes.Buffer)
			if err := slot.trainer.SaveTo(database[slot.user]); err != nil {
				log.Panic(err)
			}
		}
		if slot.user = user; database[user] == nil {
			slot.trainer = must(backbone.New())
		} else {
			slot.trainer = must(backbone.Load(database[user]))
		}
		return slot.trainer
	}

	picture := must(tensor.Zeros(tensor.Float32, 1, 64))
	for user := range users {
		must(trainerOf(user).Step(ctx, train.Batch{"input": picture, graph.Target: tensor.Vector(int64(user % 3))}))
	}
	own := 0
	for user := range users {
		logits := must(trainerOf(user).Predict(ctx, train.Batch{"input": picture}))["output"]
		if logits.At(user%3) > max(logits.At((user+1)%3), logits.At((user+2)%3)) {
			own++
		}
	}
	fmt.Println(own, "users get their own label back")
	// Output: 10000 users get their own label back
}
