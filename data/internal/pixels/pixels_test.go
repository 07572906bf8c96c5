package pixels

import (
	"hash/crc32"
	"image"
	"image/color"
	"image/color/palette"
	"math/rand/v2"
	"runtime"
	"testing"
)

// samples returns noise in each type that PNG and JPEG decode to.
func samples() []image.Image {
	random, size := rand.NewChaCha8([32]byte{1}), image.Rect(0, 0, 24, 18)
	grey, deep, glass, deepGlass := image.NewGray(size), image.NewGray16(size), image.NewNRGBA(size), image.NewNRGBA64(size)
	solid, ink, photo := image.NewRGBA(size), image.NewCMYK(size), image.NewYCbCr(size, image.YCbCrSubsampleRatio420)
	indexed := image.NewPaletted(size, append(color.Palette{color.NRGBA{R: 200, G: 7, A: 3}}, palette.Plan9[1:]...))
	for _, values := range [][]byte{grey.Pix, deep.Pix, glass.Pix, deepGlass.Pix, solid.Pix, ink.Pix, photo.Y, photo.Cb, photo.Cr, indexed.Pix} {
		_, _ = random.Read(values) // never fails
	}
	for i := 3; i < len(solid.Pix); i += 4 {
		solid.Pix[i] = 255
	}
	return []image.Image{grey, deep, glass, deepGlass, solid, ink, photo, indexed}
}

// Runs of the first release know their pictures by a checksum, so not one bit may change.
func TestStretchingIsThatOfTheFirstRelease(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("other processors fuse multiplications with additions, in that release too")
	}
	sum := crc32.NewIEEE()
	for _, picture := range samples() {
		for _, size := range []image.Point{{24, 18}, {12, 9}, {24, 5}, {7, 18}, {48, 31}, {1, 1}} {
			for _, channels := range []int{1, 3, 4} {
				stored := make([]byte, size.X*size.Y*channels)
				Layout{Height: size.Y, Width: size.X, Channels: channels, ChannelsLast: true, Depth: 1}.Store(stored, picture, Frame{Size: size})
				sum.Write(stored)
			}
		}
	}
	if got, want := sum.Sum32(), uint32(0xc7c2bcc1); got != want {
		t.Errorf("the checksum is %#x, want %#x", got, want)
	}
}
