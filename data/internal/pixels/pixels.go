// Package pixels turns a picture into the values of a model's input.
package pixels

import (
	"encoding/binary"
	"image"
	"image/color"
	"math"
	"slices"

	"golang.org/x/image/draw"
	"golang.org/x/image/math/f64"

	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Layout is the size and order of a stored picture's values.
type Layout struct {
	Height, Width int
	// Channels is 1 for grey, 3 for RGB and 4 for RGBA.
	Channels     int
	ChannelsLast bool
	// Depth is the bytes in one value: 1 or 2.
	Depth int
}

// LayoutOf reads the channels and size from the shape of a model's input. A size that is open stays Dynamic.
func LayoutOf(shape []int) (Layout, bool) {
	isChannels := func(dim int) bool { return dim == 1 || dim == 3 || dim == 4 }
	switch {
	case len(shape) == 4 && isChannels(shape[1]) && (shape[1] != 4 || !isChannels(shape[3]) || shape[3] == 4):
		return Layout{Channels: shape[1], Height: shape[2], Width: shape[3]}, true
	case len(shape) == 4 && isChannels(shape[3]):
		return Layout{Height: shape[1], Width: shape[2], Channels: shape[3], ChannelsLast: true}, true
	case len(shape) == 4 && shape[1] == tensor.Dynamic:
		return Layout{Channels: 3, Height: shape[2], Width: shape[3]}, true
	case len(shape) == 3:
		return Layout{Channels: 1, Height: shape[1], Width: shape[2]}, true
	case len(shape) == 2 && shape[1] > 0:
		for _, channels := range []int{1, 3} {
			if side := int(math.Sqrt(float64(shape[1] / channels))); side*side*channels == shape[1] {
				return Layout{Channels: channels, Height: side, Width: side}, true
			}
		}
	}
	return Layout{}, false
}

// Shape returns one picture's shape, for an input of the given rank.
func (l Layout) Shape(rank int) []int {
	switch {
	case rank == 2:
		return []int{l.Channels * l.Height * l.Width}
	case rank == 3:
		return []int{l.Height, l.Width}
	case l.ChannelsLast:
		return []int{l.Height, l.Width, l.Channels}
	}
	return []int{l.Channels, l.Height, l.Width}
}

// Deep reports whether pictures of this model have 16 bits a value.
func Deep(model color.Model) bool {
	return model == color.Gray16Model || model == color.RGBA64Model || model == color.NRGBA64Model
}

// Frame says how to resize a picture, and where in the result the layout's top left corner lies.
type Frame struct {
	Filter       string
	Size, Corner image.Point
}

// steps returns how many values lie between two pixels, and between two channels.
func (l Layout) steps() (pixel, channel int) {
	if l.ChannelsLast {
		return l.Channels, 1
	}
	return 1, l.Height * l.Width
}

// Store writes the values of a picture's frame into dst. Unless the layout has a channel for it, what
// is transparent becomes white.
func (l Layout) Store(dst []byte, picture image.Image, frame Frame) {
	at := l.shallow
	if l.Depth == 2 && Deep(picture.ColorModel()) {
		at = l.deep
	}
	value, pixels := at(picture, frame), l.Height*l.Width
	pixelStep, channelStep := l.steps()
	for pixel := range pixels {
		for channel := range l.Channels {
			if i := pixel*pixelStep + channel*channelStep; l.Depth == 1 {
				dst[i] = byte(value(pixel, channel))
			} else {
				binary.LittleEndian.PutUint16(dst[2*i:], value(pixel, channel))
			}
		}
	}
}

// shallow resizes with 8 bits a value, and repeats them in both bytes of the result.
func (l Layout) shallow(picture image.Image, frame Frame) func(pixel, channel int) uint16 {
	small := resize(NRGBA(picture), Filters[frame.Filter], frame.Size, image.Rect(0, 0, l.Width, l.Height).Add(frame.Corner))
	return func(pixel, channel int) uint16 {
		c := [4]byte(small.Pix[small.PixOffset(pixel%l.Width, pixel/l.Width):])
		if l.Channels < 4 && c[3] < 255 {
			shown := float64(c[3]) / 255
			white := (1 - shown) * 255 / 255 // whose rounding stored runs depend on
			sum := white + shown
			for i := range 3 {
				c[i] = byte(255*(white/sum) + float64(c[i])*(shown/sum))
			}
		}
		if l.Channels == 1 {
			c[0] = toByte(grey(float64(c[0]), float64(c[1]), float64(c[2])))
		}
		return uint16(c[channel]) * 0x101
	}
}

func grey(red, green, blue float64) float64 { return 0.299*red + 0.587*green + 0.114*blue }

// deep resizes with 16 bits a value.
func (l Layout) deep(picture image.Image, frame Frame) func(pixel, channel int) uint16 {
	small := image.NewNRGBA64(image.Rect(0, 0, l.Width, l.Height))
	if l.Channels < 4 {
		draw.Draw(small, small.Rect, image.White, image.Point{}, draw.Src)
	}
	if _, ok := picture.(image.RGBA64Image); !ok { // the only kind that draw scales into 16 bits
		copied := image.NewRGBA64(picture.Bounds())
		draw.Draw(copied, copied.Rect, picture, copied.Rect.Min, draw.Src)
		picture = copied
	}
	if filter, from := Filters[frame.Filter], picture.Bounds(); frame.Size == small.Rect.Max {
		filter.Scale(small, small.Rect, picture, from, draw.Over, nil)
	} else { // Scale would work out the whole size, which has no limit for a thin picture
		x, y := float64(frame.Size.X)/float64(from.Dx()), float64(frame.Size.Y)/float64(from.Dy())
		move := f64.Aff3{x, 0, -x*float64(from.Min.X) - float64(frame.Corner.X), 0, y, -y*float64(from.Min.Y) - float64(frame.Corner.Y)}
		filter.Transform(small, move, picture, from, draw.Over, nil)
	}
	return func(pixel, channel int) uint16 {
		if l.Channels == 1 {
			return color.Gray16Model.Convert(small.NRGBA64At(pixel%l.Width, pixel/l.Width)).(color.Gray16).Y
		}
		return binary.BigEndian.Uint16(small.Pix[8*pixel+2*channel:])
	}
}

// Expander returns what turns a stored picture into values of a type: each goes from 0 to 1, and then
// becomes (value - mean) / std. There is one mean and deviation, or one for each channel.
func (l Layout) Expander(dtype tensor.DType, mean, std []float64) (func(dst, src []byte), error) {
	size, levels := dtype.Size(), 1<<(8*l.Depth)
	table := make([]byte, l.Channels*levels*size)
	for i := range l.Channels * levels {
		channel := i / levels
		value := (float64(i%levels)/float64(levels-1) - mean[channel%len(mean)]) / std[channel%len(std)]
		if !dtype.IsFloat() {
			value = math.Round(value)
		}
		if err := store.Put(table, dtype, i, value); err != nil {
			return nil, err
		}
	}
	run := l.Height * l.Width
	if l.ChannelsLast {
		run = 1
	}
	return func(dst, src []byte) {
		channel := 0
		for values := range slices.Chunk(src, run*l.Depth) {
			lookUp(dst, values, table[channel*levels*size:], l.Depth, size)
			dst, channel = dst[run*size:], (channel+1)%l.Channels
		}
	}, nil
}

func lookUp(dst, src, table []byte, depth, size int) {
	if depth == 1 && size == 4 { // a fixed size compiles to one move
		for i, b := range src {
			*(*[4]byte)(dst[4*i:]) = [4]byte(table[4*int(b):])
		}
		return
	}
	for i := range len(src) / depth {
		level := int(src[i])
		if depth == 2 {
			level = int(binary.LittleEndian.Uint16(src[2*i:]))
		}
		copy(dst[i*size:], table[level*size:][:size])
	}
}
