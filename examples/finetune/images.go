package main

import (
	"fmt"
	"image"
	_ "image/jpeg"
	_ "image/png"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/image/draw"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// side is the width and height that the model was exported for.
const side = 64

// ImageNet's statistics, which the model's inputs were scaled by.
var (
	channelMean      = [3]float32{0.485, 0.456, 0.406}
	channelDeviation = [3]float32{0.229, 0.224, 0.225}
)

// imageTask replaces an ImageNet model's classifier, and holds out every fifth image of each class.
func imageTask(folder, model string) (*task, error) {
	classes, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	classes = slices.DeleteFunc(classes, func(entry os.DirEntry) bool { return !entry.IsDir() })
	t := &task{model: model, head: graph.Head{Outputs: len(classes)}, adapted: []string{"layer*.conv?.weight"}, encode: loadImages}
	for label, class := range classes {
		files, err := os.ReadDir(filepath.Join(folder, class.Name()))
		if err != nil {
			return nil, err
		}
		for i, file := range slices.DeleteFunc(files, isNotImage) {
			e := example{filepath.Join(folder, class.Name(), file.Name()), int64(label)}
			if i%5 == 4 {
				t.heldOut = append(t.heldOut, e)
			} else {
				t.training = append(t.training, e)
			}
		}
	}
	if len(classes) < 2 || len(t.heldOut) == 0 {
		return nil, fmt.Errorf("%s needs a folder for each of two or more classes, with five or more images", folder)
	}
	return t, nil
}

func isNotImage(file os.DirEntry) bool {
	return !slices.Contains([]string{".png", ".jpg", ".jpeg"}, strings.ToLower(filepath.Ext(file.Name())))
}

func loadImages(paths []string) (train.Batch, error) {
	values := make([]float32, 0, len(paths)*3*side*side)
	for _, path := range paths {
		pixels, err := loadImage(path)
		if err != nil {
			return nil, err
		}
		for channel := range 3 {
			for i := channel; i < len(pixels.Pix); i += 4 {
				values = append(values, (float32(pixels.Pix[i])/255-channelMean[channel])/channelDeviation[channel])
			}
		}
	}
	return train.Batch{"input": tensor.MustNew(values, len(paths), 3, side, side)}, nil
}

func loadImage(path string) (*image.RGBA, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoded, _, err := image.Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	resized := image.NewRGBA(image.Rect(0, 0, side, side))
	draw.BiLinear.Scale(resized, resized.Bounds(), decoded, decoded.Bounds(), draw.Src, nil)
	return resized, nil
}
