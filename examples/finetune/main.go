// Command finetune adapts a pretrained model to new classes: its head alone, through LoRA, or in
// full. docs/fine-tuning.md has the commands and the results.
//
//	finetune -brown brown.zip -tune lora               MiniLM, on the genre of a passage
//	finetune -images DIR -model resnet18.onnx          ResNet-18, on a folder of images for each class
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

var (
	brownPath  = flag.String("brown", "", "the Brown corpus, as NLTK's brown.zip")
	imagesPath = flag.String("images", "", "a folder that holds a folder of PNG or JPEG images for each class")
	modelPath  = flag.String("model", "", "with -images, an ImageNet model from tools/export.py")
	tune       = flag.String("tune", "head", "what to train: head, lora or full")
	methodName = flag.String("optimizer", "alise", "alise, adamw or vekf")
	rate       = flag.Float64("rate", 0, "the learning rate; the default is 1e-2 for head, 1e-3 for lora and 1e-4 for full")
	preset     = flag.String("preset", "default", "the EKF's preset: default, transformer or pretrained")
	steps      = flag.Int("steps", 100, "the number of batches to train on")
	outPath    = flag.String("out", "", "where to write the tuned model")
	recordPath = flag.String("record", "", "where to write the batches and losses, for compare.py")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	method, err := chooseMethod()
	if err != nil {
		return err
	}
	task, err := chooseTask(ctx)
	if err != nil {
		return err
	}
	rt, err := openRuntime(ctx)
	if err != nil {
		return err
	}
	defer rt.Close()
	model, trained, err := adapt(ctx, rt, task)
	if err != nil {
		return err
	}
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: method, Train: trained}
	if *tune != "head" {
		config.BatchNorm = graph.BatchNormTraining // an export in eval mode freezes the statistics
	}
	trainer, err := train.New(rt, model, config)
	if err != nil {
		return err
	}
	defer trainer.Close()
	if err := learn(ctx, trainer, task); err != nil || *outPath == "" {
		return err
	}
	return trainer.Export(*outPath) // folds LoRA into the weights
}

// adapt gives the model a new head, and returns the patterns of the weights to train.
func adapt(ctx context.Context, rt *onnxrt.Runtime, task *task) (*graph.Model, []string, error) {
	model, err := graph.Open(task.model)
	if err != nil {
		return nil, nil, err
	}
	if model, err = model.WithHead(ctx, rt, task.head); err != nil {
		return nil, nil, err
	}
	switch *tune {
	case "head":
		return model, []string{"head.*"}, nil
	case "lora":
		model, err = model.WithLoRA(graph.LoRA{Rank: 8, Alpha: 16, Patterns: task.adapted})
		return model, []string{"head.*", "*.lora_*"}, err
	default:
		return model, nil, nil
	}
}

func chooseTask(ctx context.Context) (*task, error) {
	switch {
	case *steps < 1:
		return nil, errors.New("-steps must be at least 1")
	case *brownPath != "":
		return genreTask(ctx, *brownPath)
	case *imagesPath != "" && *modelPath != "":
		return imageTask(*imagesPath, *modelPath)
	}
	return nil, errors.New("give -brown, or -images and -model; see -help")
}

func chooseMethod() (optimizer.Method, error) {
	usual, known := map[string]float64{"head": 1e-2, "lora": 1e-3, "full": 1e-4}[*tune]
	if !known {
		return nil, fmt.Errorf("-tune is head, lora or full, not %q", *tune)
	}
	if *rate == 0 {
		*rate = usual
	}
	switch *methodName {
	case "alise":
		adam := alise.DefaultAdam()
		adam.LearningRate = *rate
		return adam, nil
	case "adamw":
		adamw := optimizer.DefaultAdamW()
		adamw.LearningRate, adamw.WeightDecay = *rate, 0.01
		return adamw, nil
	case "vekf":
		return choosePreset()
	}
	return nil, fmt.Errorf("-optimizer is alise, adamw or vekf, not %q", *methodName)
}

func choosePreset() (optimizer.Method, error) {
	switch *preset {
	case "default":
		return vekf.Default(), nil
	case "transformer":
		return vekf.Transformer(), nil
	case "pretrained":
		return vekf.Pretrained(), nil
	}
	return nil, fmt.Errorf("-preset is default, transformer or pretrained, not %q", *preset)
}

func openRuntime(ctx context.Context) (*onnxrt.Runtime, error) {
	rt, err := onnxrt.Open(onnxrt.Config{})
	if !errors.Is(err, onnxrt.ErrNotInstalled) {
		return rt, err
	}
	if _, err := onnxrt.Install(ctx, onnxrt.InstallConfig{Log: os.Stderr}); err != nil {
		return nil, err
	}
	return onnxrt.Open(onnxrt.Config{})
}
