package data

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// pictureField keeps each picture at the model's size, with one or two bytes a value.
func (l *loader) pictureField(spec tensor.Spec, a *Array) (*store.Field, filler, error) {
	layout, ok := pixels.LayoutOf(spec.Shape)
	if !ok || spec.DType == tensor.String {
		return nil, nil, l.faultf("these are pictures, and the model takes %v, which does not have 1, 3 or 4 channels", spec)
	}
	if layout.Depth = a.DType.Size(); l.schema.firstRelease() {
		layout.Depth = 1
	}
	if l.schema.Image == nil {
		if err := l.fitImage(layout, spec, a); err != nil {
			return nil, nil, err
		}
	}
	image := l.schema.Image
	if !image.suits(layout) {
		return nil, nil, l.faultf("data.Options.ImageSize, data.Options.ImageMean and data.Options.ImageStd give the size %d by %d, %d means and %d deviations, "+
			"which do not fit the model's input %v", image.Height, image.Width, len(image.Mean), len(image.Std), spec)
	}
	layout.Height, layout.Width = image.Height, image.Width
	field := &store.Field{Name: spec.Name, DType: spec.DType, Shape: layout.Shape(len(spec.Shape))}
	expand, err := layout.Expander(spec.DType, image.Mean, image.Std)
	if err != nil {
		return nil, nil, l.faultf("with data.Options.ImageMean and data.Options.ImageStd, %w", err)
	}
	field.Packed, field.Expand = tensor.Elements(field.Shape)*layout.Depth, expand
	changes, err := l.options.augmentation()
	if changes != (pixels.Augmentation{}) {
		field.Augment = func(dst, src []byte, random *rand.Rand) { layout.Augment(dst, src, changes, random) }
	}
	return field, func(ctx context.Context) error { return decodePictures(ctx, a, image, layout, field) }, err
}

// fitImage settles the size and the scale: as the options say, as the model last saw, was published
// with or itself expects them, or as is usual for its input.
func (l *loader) fitImage(layout pixels.Layout, spec tensor.Spec, a *Array) error {
	const photoSize, largest, usual = 96, 512, 224
	o, model := l.options, l.task.preprocessing[spec.Name]
	image := Image{Height: layout.Height, Width: layout.Width, Mean: []float64{0}, Std: []float64{1}}
	inherited := l.task.Schema != nil && l.task.Schema.Image != nil && l.task.Schema.Image.suits(layout)
	var published *Image
	var err error
	if inherited {
		image = *l.task.Schema.Image
	} else if published, err = l.publishedImage(layout); err != nil {
		return err
	} else if published != nil {
		image.Height, image.Width, image.Filter, image.Crop = published.Height, published.Width, published.Filter, published.Crop
	}
	if len(o.ImageSize) > 0 {
		image.resize(o.ImageSize[0], o.ImageSize[len(o.ImageSize)-1])
	}
	if image.Height < 1 || image.Width < 1 {
		first, err := a.Picture(0)
		if err != nil {
			return err
		}
		height, width := first.Bounds().Dy(), first.Bounds().Dx()
		if max(height, width) > largest {
			height, width = usual, usual
		}
		image.Height, image.Width = cmp.Or(max(image.Height, 0), height), cmp.Or(max(image.Width, 0), width)
	}
	switch {
	case inherited:
	case spec.DType == tensor.Uint16 && layout.Depth == 2:
		image.Std = []float64{1.0 / math.MaxUint16}
	case !spec.DType.IsFloat() || model.Scales && (math.Abs(model.Gain) < 0.1 || math.Abs(model.Offset) > 10):
		image.Std = []float64{1.0 / math.MaxUint8}
	case published != nil && !model.Scales && perChannel(published.Mean, layout) && perChannel(published.Std, layout):
		image.Mean, image.Std = published.Mean, published.Std
	case layout.Channels == 3 && min(image.Height, image.Width) >= photoSize && !model.Scales && o.ImageMean == nil && o.ImageStd == nil:
		// Models for colour pictures of this size have nearly all been trained on ImageNet.
		image.Mean, image.Std = []float64{0.485, 0.456, 0.406}, []float64{0.229, 0.224, 0.225}
	}
	if len(o.ImageMean) > 0 {
		image.Mean = o.ImageMean
	}
	if len(o.ImageStd) > 0 {
		image.Std = o.ImageStd
	}
	l.schema.Image = &image
	resized := "resized"
	if c := image.Crop; c != nil && c.Stretch {
		resized = fmt.Sprintf("resized to %d by %d, cut", c.Height, c.Width)
	} else if c != nil {
		resized = fmt.Sprintf("resized to cover %d by %d, cut", c.Height, c.Width)
	}
	l.notef("pictures are %s to %d by %d, scaled to between 0 and 1, and normalised with data.Options.ImageMean %.4g and data.Options.ImageStd %.4g",
		resized, image.Height, image.Width, image.Mean, image.Std)
	if !l.fitting && len(l.schema.Targets) > 0 {
		l.notef("the model was not trained on picture files; unless its training data had that scale, the answers mean nothing")
	}
	return nil
}

// publishedImage returns what the model's preprocessor config says, at the size that the model takes, or nil.
func (l *loader) publishedImage(layout pixels.Layout) (*Image, error) {
	path := l.options.ImageConfig
	if path == "" {
		return nil, nil
	}
	published, unfollowed, err := readPreprocessor(path)
	if published == nil {
		return nil, err
	}
	if published.resize(layout.Height, layout.Width); len(unfollowed) > 0 {
		l.guessf("pictures are prepared as %s says, but without %s", filepath.Base(path), strings.Join(unfollowed, " or "))
	} else {
		l.notef("pictures are prepared as %s says", filepath.Base(path))
	}
	return published, nil
}

// decodePictures works on all cores, and stores the pictures in order.
func decodePictures(ctx context.Context, a *Array, image *Image, layout pixels.Layout, field *store.Field) error {
	const perWorker, chunkBytes = 8, 64 << 20
	workers, stride, rows := runtime.GOMAXPROCS(0), field.Stride(), a.Shape[0]
	chunk := max(min(workers*perWorker, rows, chunkBytes/stride), 1)
	stored, errs := make([]byte, chunk*stride), make([]error, chunk)
	for first := 0; first < rows; first += chunk {
		count := min(chunk, rows-first)
		var group sync.WaitGroup
		for worker := range min(workers, count) {
			group.Go(func() {
				for i := worker; i < count && ctx.Err() == nil; i += workers {
					picture, err := a.Picture(first + i)
					if errs[i] = err; err == nil {
						layout.Store(stored[i*stride:][:stride], picture, image.frame(picture.Bounds().Size()))
					}
				}
			})
		}
		group.Wait()
		if err := cmp.Or(cmp.Or(errs...), ctx.Err()); err != nil {
			return err
		}
		if err := field.Add(stored[:count*stride]); err != nil {
			return err
		}
	}
	return nil
}
