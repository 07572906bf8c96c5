package pixels

import (
	"encoding/binary"
	"image"
	"math"
	"math/rand/v2"
	"slices"

	"golang.org/x/image/draw"
)

// Augmentation says which random changes are made to a stored picture.
type Augmentation struct{ Crop, Flip, Color bool }

// The reach of the changes: a crop's least share of the area and its most stretch, and the most that
// brightness, contrast and saturation each change by.
const leastArea, mostStretch, mostJitter = 0.5, 4.0 / 3, 0.2

// Augment writes a random variant of a stored picture into dst.
func (l Layout) Augment(dst, src []byte, a Augmentation, random *rand.Rand) {
	area := l.Height * l.Width
	pixelStep, channelStep := l.steps()
	planes := make([][]float64, l.Channels)
	for channel := range planes {
		plane := make([]float64, area)
		for pixel := range plane {
			if i := pixel*pixelStep + channel*channelStep; l.Depth == 1 {
				plane[pixel] = float64(src[i])
			} else {
				plane[pixel] = float64(binary.LittleEndian.Uint16(src[2*i:]))
			}
		}
		planes[channel] = plane
	}
	if a.Crop {
		l.enlarge(planes, l.randomWindow(random))
	}
	if a.Flip && random.IntN(2) == 0 {
		for _, plane := range planes {
			for row := range slices.Chunk(plane, l.Width) {
				slices.Reverse(row)
			}
		}
	}
	top := float64(int(1)<<(8*l.Depth) - 1)
	if a.Color {
		jitter(planes[:min(l.Channels, 3)], top, random)
	}
	for channel, plane := range planes {
		for pixel, value := range plane {
			if i := pixel*pixelStep + channel*channelStep; l.Depth == 1 {
				dst[i] = byte(value + 0.5)
			} else {
				binary.LittleEndian.PutUint16(dst[2*i:], uint16(value+0.5))
			}
		}
	}
}

func (l Layout) randomWindow(random *rand.Rand) image.Rectangle {
	area, stretch := leastArea+(1-leastArea)*random.Float64(), math.Pow(mostStretch, 2*random.Float64()-1)
	side := func(whole int, share float64) int { return min(int(math.Ceil(float64(whole)*math.Sqrt(share))), whole) }
	size := image.Pt(side(l.Width, area*stretch), side(l.Height, area/stretch))
	return image.Rectangle{Max: size}.Add(image.Pt(random.IntN(l.Width-size.X+1), random.IntN(l.Height-size.Y+1)))
}

// enlarge fills each plane with a window of itself.
func (l Layout) enlarge(planes [][]float64, window image.Rectangle) {
	across, down := taps(draw.BiLinear, window.Dx(), l.Width, 0, l.Width), taps(draw.BiLinear, window.Dy(), l.Height, 0, l.Height)
	wide := make([]float64, window.Dy()*l.Width)
	for _, plane := range planes {
		clear(wide)
		for y := range window.Dy() {
			from, to := plane[(window.Min.Y+y)*l.Width+window.Min.X:], wide[y*l.Width:]
			for x, t := range across {
				for k, weight := range t.weights {
					to[x] += weight * from[t.first+k]
				}
			}
		}
		clear(plane)
		for y, t := range down {
			to := plane[y*l.Width:]
			for k, weight := range t.weights {
				for x, value := range wide[(t.first+k)*l.Width:][:l.Width] {
					to[x] += weight * value
				}
			}
		}
	}
}

// jitter changes the saturation, contrast and brightness of one grey plane or three of colour.
func jitter(planes [][]float64, top float64, random *rand.Rand) {
	factor := func() float64 { return 1 + mostJitter*(2*random.Float64()-1) }
	saturation, contrast, brightness := factor(), factor(), factor()
	greys, mean := slices.Clone(planes[0]), 0.0
	for i := range greys {
		if len(planes) == 3 {
			greys[i] = grey(planes[0][i], planes[1][i], planes[2][i])
		}
		mean += greys[i]
	}
	mean /= float64(len(greys))
	for _, plane := range planes {
		for i, value := range plane {
			value = greys[i] + saturation*(value-greys[i])
			plane[i] = min(max(brightness*(mean+contrast*(value-mean)), 0), top)
		}
	}
}
