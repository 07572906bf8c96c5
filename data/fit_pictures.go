package data

import (
	"fmt"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/picture"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Models for colour pictures of this size and more have nearly all been trained on ImageNet.
const photoSize = 96

var imageNet = Image{Mean: []float64{0.485, 0.456, 0.406}, Std: []float64{0.229, 0.224, 0.225}}

// pictureLayout reads the channels and size from a model's input. A size that is open stays Dynamic.
func pictureLayout(spec tensor.Spec) (picture.Layout, bool) {
	isChannels := func(dim int) bool { return dim == 1 || dim == 3 || dim == 4 }
	switch shape := spec.Shape; {
	case len(shape) == 4 && isChannels(shape[1]) && (shape[1] != 4 || !isChannels(shape[3]) || shape[3] == 4):
		return picture.Layout{Channels: shape[1], Height: shape[2], Width: shape[3]}, true
	case len(shape) == 4 && isChannels(shape[3]):
		return picture.Layout{Height: shape[1], Width: shape[2], Channels: shape[3], ChannelsLast: true}, true
	case len(shape) == 4 && shape[1] == tensor.Dynamic:
		return picture.Layout{Channels: 3, Height: shape[2], Width: shape[3]}, true
	case len(shape) == 3:
		return picture.Layout{Channels: 1, Height: shape[1], Width: shape[2]}, true
	case len(shape) == 2 && shape[1] > 0:
		for _, channels := range []int{1, 3} {
			if side := int(math.Sqrt(float64(shape[1] / channels))); side*side*channels == shape[1] {
				return picture.Layout{Channels: channels, Height: side, Width: side}, true
			}
		}
	}
	return picture.Layout{}, false
}

// fitImage settles the size and the normalisation. First is a picture whose size serves if nothing else gives one.
func fitImage(layout picture.Layout, spec tensor.Spec, o Options, first string) (*Image, error) {
	image := &Image{Height: layout.Height, Width: layout.Width, Mean: []float64{0}, Std: []float64{1}}
	if old := o.Inherited; old != nil && old.Image != nil && old.Image.suits(layout) {
		*image = *old.Image
	} else if err := image.chooseSize(o.ImageSize, first); err != nil {
		return nil, err
	} else if !spec.DType.IsFloat() {
		image.Std = []float64{1.0 / 255}
	} else if layout.Channels == 3 && min(image.Height, image.Width) >= photoSize && o.ImageMean == nil && o.ImageStd == nil {
		image.Mean, image.Std = imageNet.Mean, imageNet.Std
	}
	if len(o.ImageSize) > 0 {
		image.Height, image.Width = o.ImageSize[0], o.ImageSize[len(o.ImageSize)-1]
	}
	if len(o.ImageMean) > 0 {
		image.Mean = o.ImageMean
	}
	if len(o.ImageStd) > 0 {
		image.Std = o.ImageStd
	}
	return image, nil
}

func (image *Image) chooseSize(given []int, first string) error {
	const largest, usual = 512, 224
	if len(given) > 0 {
		image.Height, image.Width = given[0], given[len(given)-1]
	}
	if image.Height > 0 && image.Width > 0 {
		return nil
	}
	decoded, err := picture.Open(first)
	if err != nil {
		return fileFault(first, err)
	}
	height, width := decoded.Bounds().Dy(), decoded.Bounds().Dx()
	if max(height, width) > largest {
		height, width = usual, usual
	}
	if image.Height < 1 {
		image.Height = height
	}
	if image.Width < 1 {
		image.Width = width
	}
	return nil
}

func (image *Image) suits(layout picture.Layout) bool {
	const maxSide = 1 << 14
	sized := func(want, got int) bool { return 0 < got && got <= maxSide && (want == tensor.Dynamic || want == got) }
	perChannel := func(values []float64) bool { return len(values) == 1 || len(values) == layout.Channels }
	return sized(layout.Height, image.Height) && sized(layout.Width, image.Width) && perChannel(image.Mean) && perChannel(image.Std)
}

// expander returns what turns a picture's bytes into the model's input.
func (image *Image) expander(layout picture.Layout, dtype tensor.DType) (func(dst, src []byte), error) {
	size := dtype.Size()
	lookup := make([]byte, layout.Channels*256*size)
	for i := range layout.Channels * 256 {
		channel := i / 256
		value := (float64(i%256)/255 - image.Mean[channel%len(image.Mean)]) / image.Std[channel%len(image.Std)]
		if !dtype.IsFloat() {
			value = math.Round(value)
		}
		if err := put(lookup, dtype, i, value); err != nil {
			return nil, fmt.Errorf("with data.image.mean and data.image.std, %w", err)
		}
	}
	run := layout.Height * layout.Width
	if layout.ChannelsLast {
		run = 1
	}
	return func(dst, src []byte) {
		channel := 0
		for values := range slices.Chunk(src, run) {
			lookUp(dst, values, lookup[channel*256*size:], size)
			dst, channel = dst[len(values)*size:], (channel+1)%layout.Channels
		}
	}, nil
}

func lookUp(dst, src, lookup []byte, size int) {
	if size == 4 { // a fixed size compiles to one move
		for i, b := range src {
			*(*[4]byte)(dst[4*i:]) = [4]byte(lookup[4*int(b):])
		}
		return
	}
	for i, b := range src {
		copy(dst[i*size:], lookup[int(b)*size:][:size])
	}
}
