package data

import (
	"encoding/binary"
	"image"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Image says how a picture becomes a tensor: it is resized, scaled to between 0 and 1, and then
// each channel becomes (value - Mean) / Std.
type Image struct {
	Height int       `json:"height"`
	Width  int       `json:"width"`
	Mean   []float64 `json:"mean"`
	Std    []float64 `json:"std"`
	// Filter is bicubic or lanczos, or bilinear if it is empty.
	Filter string `json:"filter,omitempty"`
	// Crop is nil if the whole picture is stretched to the size.
	Crop *Crop `json:"crop,omitempty"`
}

// Crop gives the larger size that a picture takes first, and whose centre is then cut out.
type Crop struct {
	Height int `json:"height"`
	Width  int `json:"width"`
	// Stretch gives the picture exactly that size. Otherwise it keeps its shape, and just covers it.
	Stretch bool `json:"stretch,omitempty"`
	// RoundEven rounds a margin of half a pixel to the even side, as torchvision does, and not down.
	RoundEven bool `json:"round_even,omitempty"`
}

func (m *Image) suits(layout pixels.Layout) bool {
	sized := func(want, got int) bool {
		return 0 < got && got <= maxImageSide && (want == tensor.Dynamic || want == got)
	}
	if c := m.Crop; pixels.Filters[m.Filter] == nil || c != nil && (c.Height < m.Height || c.Width < m.Width || max(c.Height, c.Width) > maxImageSide) {
		return false
	}
	return sized(layout.Height, m.Height) && sized(layout.Width, m.Width) && perChannel(m.Mean, layout) && perChannel(m.Std, layout)
}

func perChannel(values []float64, layout pixels.Layout) bool {
	return len(values) == 1 || len(values) == layout.Channels
}

// resize changes the size where one above 0 is given. The crop keeps its share of the picture.
func (m *Image) resize(height, width int) {
	if height < 1 {
		height = m.Height
	}
	if width < 1 {
		width = m.Width
	}
	if m.Crop != nil {
		crop := *m.Crop
		crop.Height, crop.Width = crop.Height*height/m.Height, crop.Width*width/m.Width
		m.Crop = &crop
	}
	m.Height, m.Width = height, width
}

// frame says where the model's input lies in a picture of the given size.
func (m *Image) frame(picture image.Point) pixels.Frame {
	frame, c := pixels.Frame{Filter: m.Filter, Size: image.Pt(m.Width, m.Height)}, m.Crop
	if c == nil {
		return frame
	}
	switch frame.Size = image.Pt(c.Width, c.Height); {
	case c.Stretch:
	case picture.X*c.Height > picture.Y*c.Width:
		frame.Size.X = c.Height * picture.X / picture.Y
	default:
		frame.Size.Y = c.Width * picture.Y / picture.X
	}
	half := func(spare int) int {
		if c.RoundEven {
			return int(math.RoundToEven(float64(spare) / 2))
		}
		return spare / 2
	}
	frame.Corner = image.Pt(half(frame.Size.X-m.Width), half(frame.Size.Y-m.Height))
	return frame
}

// augmentation reads [Options.ImageAugment].
func (o Options) augmentation() (pixels.Augmentation, error) {
	for _, name := range o.ImageAugment {
		if !slices.Contains([]string{"crop", "flip", "color"}, name) {
			return pixels.Augmentation{}, fault.File("", "data.Options.ImageAugment holds %s; it may list crop, flip and color", fault.Quote(name))
		}
	}
	has := func(name string) bool { return slices.Contains(o.ImageAugment, name) }
	return pixels.Augmentation{Crop: has("crop"), Flip: has("flip"), Color: has("color")}, nil
}

// gather copies stored rows into the batch, from its row first on. Place counts the rows of the pass before
// them, and with the seed and the epoch it alone decides a row's augmentation. So ranks and resumed
// runs agree, and a picture that is its own target changes alike on both sides.
func (e *Epoch) gather(f *store.Field, first, place int, stored []byte, rows []int32) {
	if e.order.Skip != nil && f.Expand != nil && (!e.order.Augment || f.Augment == nil) {
		for i, row := range rows {
			if !e.order.Skip(f.Name, e.numbers[first+i]) {
				f.Gather(e.batch[f.Name], first+i, stored, row)
			}
		}
		return
	}
	if !e.order.Augment || f.Augment == nil {
		f.Gather(e.batch[f.Name], first, stored, rows...)
		return
	}
	changed := make([]byte, f.Stride())
	for i, row := range rows {
		var seed [32]byte
		for k, part := range []uint64{e.order.Seed, uint64(e.order.Epoch), uint64(place + i)} {
			binary.LittleEndian.PutUint64(seed[8*k:], part)
		}
		f.Augment(changed, stored[int(row)*len(changed):][:len(changed)], rand.New(rand.NewChaCha8(seed)))
		f.Gather(e.batch[f.Name], first+i, changed, 0)
	}
}
