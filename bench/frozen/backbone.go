package main

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/jpeg"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/must"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/picture"
	_ "github.com/onnxtrain/onnxtrain/data/text"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

const pictures, sentences, classes = 160, 640, 4

func measureResNet(rt *onnxrt.Runtime) {
	model, folder := filepath.Join(*work, "resnet18.onnx"), filepath.Join(*work, "pictures")
	if _, err := os.Stat(model); err != nil {
		peer("export", model)
	}
	writePictures(folder)
	measureEpochs(rt, "ResNet-18", model, picture.Folder(folder), data.Options{})
	if *python != "" {
		fmt.Printf("%-10s PyTorch takes %.2f s for each epoch\n", "ResNet-18", peer("epoch", folder, classes)[0])
	}
}

func writePictures(folder string) {
	const side = 224
	for i := range pictures {
		waves := image.NewRGBA(image.Rect(0, 0, side, side))
		for at := range waves.Pix {
			waves.Pix[at] = uint8(at/4%side*(1+i%classes) + at/4/side*i/16 + at%4*i)
		}
		path := filepath.Join(folder, strconv.Itoa(i%classes), strconv.Itoa(i)+".jpg")
		must.Do(os.MkdirAll(filepath.Dir(path), 0o777))
		file := must.Get(os.Create(path))
		must.Do(errors.Join(jpeg.Encode(file, waves, nil), file.Close()))
	}
}

func measureMiniLM(rt *onnxrt.Runtime) {
	model := must.Get(must.Get(hub.FromEnvironment()).Model(context.Background(), "hf://Xenova/all-MiniLM-L6-v2")).Path
	words := strings.Fields("the pump is loud and warm but its valve was shut since noon so we stopped it")
	random, records := rand.New(rand.NewPCG(1, 2)), make([]data.Record, sentences)
	for i := range records {
		sentence := make([]string, 8+random.IntN(33))
		for at := range sentence {
			sentence[at] = words[random.IntN(len(words))]
		}
		records[i] = data.Record{"text": strings.Join(sentence, " "), "label": words[i%classes]}
	}
	measureEpochs(rt, "MiniLM", model, data.Records(records), data.Options{
		Text: []string{"text"}, Target: []string{"label"}, Tokenizer: hub.Find(model, "tokenizer.json"),
	})
}

// measureEpochs trains a new head for ten epochs, with validation after each, and compares them with the first.
func measureEpochs(rt *onnxrt.Runtime, name, path string, source data.Source, options data.Options) {
	ctx := context.Background()
	model := must.Get(must.Get(graph.Open(path)).WithHead(ctx, rt, graph.Head{Outputs: classes}))
	marks := []time.Duration{cpuTime()}
	must.Get(fit.Train(ctx, rt, model, source, fit.Config{
		Train: []string{"head"}, Data: options, Epochs: fit.Epochs{Count: 10, ValidationSplit: 0.2},
		Observe: func(event fit.Event) {
			switch event.(type) {
			case fit.Started, fit.EpochEnded:
				marks = append(marks, cpuTime())
			}
		},
	}))
	start, one, ten := (marks[1] - marks[0]).Seconds(), (marks[2] - marks[1]).Seconds(), (marks[len(marks)-1] - marks[1]).Seconds()
	fmt.Printf("%-10s ten epochs take %.2f times one  (%.2f against %.2f s, after %.2f s to start)\n", name, ten/one, ten, one, start)
}
