package train_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

func Example() {
	ctx := context.Background()
	runtime, err := onnxrt.Open(onnxrt.Config{})
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		if _, err = onnxrt.Install(ctx, onnxrt.InstallConfig{}); err == nil {
			runtime, err = onnxrt.Open(onnxrt.Config{})
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	defer runtime.Close()
	model, err := graph.OpenFS(models.Files, "digits_mlp.onnx")
	if err != nil {
		log.Fatal(err)
	}
	t, err := train.New(runtime, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.DefaultAdam()})
	if err != nil {
		log.Fatal(err)
	}
	defer t.Close()

	pixels := make([]float32, 64)
	for row := range 8 {
		pixels[8*row+4] = 16 // an upright stroke
	}
	batch := train.Batch{"input": tensor.MustNew(pixels, 1, 64), "target": tensor.Vector[int64](1)}
	var result train.Result
	for range 200 {
		if result, err = t.Step(ctx, batch); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(t.Progress().Steps, result.Outputs["logits"], result.Loss < 0.1)

	batch["target"] = tensor.Vector[int64](10)
	_, err = t.Step(ctx, batch)
	fmt.Println(t.Progress().Steps, errors.Is(err, graph.ErrInvalidInput))
	// Output:
	// 200 float32[1 10] true
	// 200 true
}

func ExampleStore() {
	dir, err := os.MkdirTemp("", "checkpoints")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	model, err := graph.OpenFS(models.Files, "digits_mlp.onnx")
	if err != nil {
		log.Fatal(err)
	}

	// Each pass stands for one life of a process. Saving and restoring need no runtime.
	for _, position := range []string{"line 100", "line 200"} {
		t, err := train.New(nil, model, train.Config{Loss: graph.CrossEntropy(), Optimizer: alise.DefaultAdam()})
		if err != nil {
			log.Fatal(err)
		}
		store, err := train.OpenStore(dir, 3)
		if err != nil {
			log.Fatal(err)
		}
		restored, err := store.Restore(t)
		if err != nil {
			log.Fatal(err)
		}
		for _, damage := range restored.Damaged {
			log.Print(damage)
		}
		fmt.Printf("continuing from %q\n", t.Note("position"))

		t.SetNote("position", position)
		if _, err := store.Save(t); err != nil {
			log.Fatal(err)
		}
		if err := errors.Join(store.Close(), t.Close()); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// continuing from ""
	// continuing from "line 100"
}
