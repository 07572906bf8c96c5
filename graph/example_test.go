package graph_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func ExampleModel_Select() {
	model, err := graph.OpenFS(models.Files, "digits_cnn.onnx")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Inputs(), model.Outputs())
	names, err := model.Select([]string{"conv*"}, []string{"*.bias"})
	fmt.Println(names, err)
	// Output:
	// ["input" float32[batch 1 8 8]] ["logits" float32[batch 10]]
	// [conv1.weight conv2.weight] <nil>
}

func ExampleModel_WithLoRA() {
	model, err := graph.OpenFS(models.Files, "digits_cnn.onnx")
	if err != nil {
		log.Fatal(err)
	}
	adapted, err := model.WithLoRA(graph.LoRA{Rank: 2, Alpha: 4, Patterns: []string{"conv2.weight"}})
	if err != nil {
		log.Fatal(err)
	}
	for _, weight := range adapted.Weights() {
		if weight.Trainable {
			fmt.Println(weight.Name, weight.Shape)
		}
	}
	// Output:
	// conv2.weight.lora_A [2 16 3 3]
	// conv2.weight.lora_B [32 2 1 1]
}

func ExampleModel_WithHead() {
	rt := openRuntime()
	defer rt.Close()
	model, err := graph.OpenFS(models.Files, "digits_cnn.onnx")
	if err != nil {
		log.Fatal(err)
	}
	oddOrEven, err := model.WithHead(context.Background(), rt, graph.Head{Outputs: 2})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(oddOrEven.Outputs())
	// Output: ["output" float32[batch 2]]
}

// A trainer does this for you. Compile is for running the gradient graph some other way.
func ExampleCompile() {
	ctx := context.Background()
	rt := openRuntime()
	defer rt.Close()
	model, err := graph.OpenFS(models.Files, "digits_cnn.onnx")
	if err != nil {
		log.Fatal(err)
	}
	inputs := map[string]*tensor.Tensor{
		"input":      tensor.MustNew(make([]float32, 2*64), 2, 1, 8, 8),
		graph.Target: tensor.Vector[int64](3, 7),
	}
	program, err := graph.Compile(ctx, rt, model, graph.Request{
		Pass: graph.PassGradient, Parameters: []string{"head.bias"}, Loss: graph.CrossEntropy(), Example: inputs,
	})
	if err != nil {
		log.Fatal(err)
	}

	bias := program.Parameters[0]
	if inputs[bias.Input], err = model.Value(bias.Name); err != nil {
		log.Fatal(err)
	}
	outputs, err := rt.Run(ctx, program.ONNX, inputs)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("loss %.1f over %v terms; gradient %v\n", outputs[program.Loss].At(0), outputs[program.Loss].At(1), outputs[bias.Gradient])
	// Output: loss 2.3 over 2 terms; gradient float32[10]
}

// openRuntime installs ONNX Runtime if this machine has none.
func openRuntime() *onnxrt.Runtime {
	rt, err := onnxrt.Open(onnxrt.Config{})
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		if _, err = onnxrt.Install(context.Background(), onnxrt.InstallConfig{}); err == nil {
			rt, err = onnxrt.Open(onnxrt.Config{})
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	return rt
}
