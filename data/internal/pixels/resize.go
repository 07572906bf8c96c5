package pixels

import (
	"image"
	"image/color"
	"math"

	"golang.org/x/image/draw"
)

// Filters holds the ways to resize, by Pillow's names. The empty name is bilinear too.
var Filters = map[string]*draw.Kernel{
	"": draw.BiLinear, "bilinear": draw.BiLinear, "bicubic": draw.CatmullRom,
	"lanczos": {Support: 3, At: func(t float64) float64 {
		if t *= math.Pi; t == 0 {
			return 1
		}
		return 3 * math.Sin(t) * math.Sin(t/3) / (t * t)
	}},
}

// NRGBA returns a picture with 8 bits a value, and its corner at the origin. It may share the memory.
func NRGBA(picture image.Image) *image.NRGBA {
	bounds := picture.Bounds()
	size := image.Rectangle{Max: bounds.Size()}
	switch p := picture.(type) {
	case *image.NRGBA:
		return &image.NRGBA{Pix: p.Pix, Stride: p.Stride, Rect: size}
	case *image.YCbCr, *image.Gray, *image.CMYK, *image.RGBA:
		if p.(interface{ Opaque() bool }).Opaque() { // so RGBA, which draw converts to quickly, has the same bytes
			solid := image.NewRGBA(size)
			draw.Draw(solid, size, p, bounds.Min, draw.Src)
			return (*image.NRGBA)(solid)
		}
	}
	result := image.NewNRGBA(size)
	for y := range size.Max.Y {
		for x := range size.Max.X {
			c := picture.At(bounds.Min.X+x, bounds.Min.Y+y)
			if deep, ok := c.(color.NRGBA64); ok {
				c = color.NRGBA{R: byte(deep.R >> 8), G: byte(deep.G >> 8), B: byte(deep.B >> 8), A: byte(deep.A >> 8)}
			}
			result.Set(x, y, c)
		}
	}
	return result
}

// tap is the weights of neighbouring pixels, from the first on.
type tap struct {
	first   int
	weights []float64
}

// taps returns those for count pixels from start on, of an axis that is resized from one length to another.
func taps(filter *draw.Kernel, from, to, start, count int) []tap {
	step, all := float64(from)/float64(to), make([]tap, count)
	spread := max(step, 1)
	for i := range all {
		centre, sum := (float64(start+i)+0.5)*step-0.5, 0.0
		t := tap{first: max(int(centre-filter.Support*spread), 0)}
		for at := t.first; at < from && float64(at) <= centre+filter.Support*spread+1; at++ {
			if distance := math.Abs(float64(at)-centre) / spread; distance < filter.Support {
				t.weights = append(t.weights, filter.At(distance))
				sum += filter.At(distance)
			} else if len(t.weights) == 0 {
				t.first++
			}
		}
		for k := range t.weights {
			t.weights[k] /= sum
		}
		all[i] = t
	}
	return all
}

// resize returns a window of a picture at another size. It goes across and then down, and rounds to 8 bits
// after each, as Pillow does and package draw does not. Stored runs know their pictures by a checksum, so
// the order of the arithmetic must stay.
func resize(picture *image.NRGBA, filter *draw.Kernel, size image.Point, window image.Rectangle) *image.NRGBA {
	from, width := picture.Rect.Max, window.Dx()
	if from == size && window.Size() == size {
		return picture
	}
	across, down := taps(filter, from.X, size.X, window.Min.X, width), taps(filter, from.Y, size.Y, window.Min.Y, window.Dy())
	narrow, result := image.NewNRGBA(image.Rect(0, 0, width, from.Y)), image.NewNRGBA(image.Rectangle{Max: window.Size()})
	for y := range from.Y {
		for x, t := range across {
			blend(narrow.Pix[narrow.PixOffset(x, y):], picture.Pix[picture.PixOffset(t.first, y):], 4, t.weights)
		}
	}
	for y, t := range down {
		for x := range width {
			blend(result.Pix[result.PixOffset(x, y):], narrow.Pix[narrow.PixOffset(x, t.first):], narrow.Stride, t.weights)
		}
	}
	return result
}

// blend averages pixels that lie stride bytes apart. Each counts as far as it is opaque.
func blend(dst, src []byte, stride int, weights []float64) {
	var red, green, blue, alpha float64
	for i, weight := range weights {
		pixel := (*[4]byte)(src[i*stride:])
		share := float64(pixel[3]) * weight
		red, green, blue, alpha = red+float64(pixel[0])*share, green+float64(pixel[1])*share, blue+float64(pixel[2])*share, alpha+share
	}
	if alpha != 0 {
		scale := 1 / alpha
		dst[0], dst[1], dst[2], dst[3] = toByte(red*scale), toByte(green*scale), toByte(blue*scale), toByte(alpha)
	}
}

func toByte(x float64) byte { return byte(min(max(int(x+0.5), 0), 255)) }
