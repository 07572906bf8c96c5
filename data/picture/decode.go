package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/disintegration/imaging"

	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

const maxPixels = 1 << 27

// Open decodes a picture, turned the way its camera says. A [data.Record] may hold the result.
func Open(path string) (image.Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Path(path, err)
	}
	defer file.Close()
	picture, err := Decode(file)
	if err != nil {
		return nil, fault.Path(path, err)
	}
	return picture, nil
}

// Decode is like [Open], for a picture that is no file. It refuses one of more than 2²⁷ pixels.
func Decode(r io.Reader) (image.Image, error) {
	var read bytes.Buffer
	r = io.TeeReader(io.LimitReader(r, 16*maxPixels-1), &read)
	config, format, err := image.DecodeConfig(r)
	switch {
	case err != nil || format != "png" && format != "jpeg":
		return nil, errors.New("this is not a PNG or JPEG picture, or it is damaged")
	case config.Width < 1 || config.Height < 1 || int64(config.Width)*int64(config.Height) > maxPixels:
		return nil, fmt.Errorf("it has %d by %d pixels, and the limit is %d in all", config.Width, config.Height, maxPixels)
	}
	picture, _, err := image.Decode(io.MultiReader(bytes.NewReader(read.Bytes()), r))
	if err != nil {
		return nil, fmt.Errorf("the picture is damaged: %w", err)
	}
	if format == "png" {
		return turn(picture, orientation(pngExif(read.Bytes()))), nil
	}
	return turn(picture, orientation(jpegExif(read.Bytes()))), nil
}

// isDeep reports whether a file is a PNG with 16 bits a value.
func isDeep(path string) bool {
	if !strings.EqualFold(filepath.Ext(path), ".png") {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false // decoding it reports the error
	}
	defer file.Close()
	config, _, err := image.DecodeConfig(file)
	return err == nil && pixels.Deep(config.ColorModel)
}

// pngExif returns the eXIf chunk, wherever it is.
func pngExif(file []byte) []byte {
	const signature, framing = 8, 12
	for file = file[signature:]; len(file) >= framing; {
		length := int64(binary.BigEndian.Uint32(file))
		if length > int64(len(file)-framing) {
			break
		} else if string(file[4:8]) == "eXIf" {
			return bytes.TrimPrefix(file[8:8+length], []byte(exifMark))
		}
		file = file[framing+length:]
	}
	return nil
}

const exifMark = "Exif\x00\x00"

// jpegExif returns the Exif segment, whatever segments come before it.
func jpegExif(file []byte) []byte {
	const app1, startOfScan = 0xe1, 0xda
	for file = file[2:]; len(file) >= 4 && file[0] == 0xff && file[1] != startOfScan; {
		if file[1] == 0xff { // padding
			file = file[1:]
			continue
		}
		end := min(2+max(int(binary.BigEndian.Uint16(file[2:])), 2), len(file))
		if exif, ok := bytes.CutPrefix(file[4:end], []byte(exifMark)); ok && file[1] == app1 {
			return exif
		}
		file = file[end:]
	}
	return nil
}

// orientation returns that tag of Exif's first directory, or 0.
func orientation(exif []byte) int {
	const tag, entryBytes = 0x0112, 12
	var order binary.ByteOrder = binary.BigEndian
	if len(exif) < 8 {
		return 0
	} else if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	start := int64(order.Uint32(exif[4:]))
	if start+2 > int64(len(exif)) {
		return 0
	}
	for count, entries := order.Uint16(exif[start:]), exif[start+2:]; count > 0 && len(entries) >= entryBytes; count, entries = count-1, entries[entryBytes:] {
		if order.Uint16(entries) == tag {
			return int(order.Uint16(entries[8:]))
		}
	}
	return 0
}

func turn(picture image.Image, orientation int) image.Image {
	switch {
	case orientation < 2 || orientation > 8:
		return picture
	case pixels.Deep(picture.ColorModel()): // package imaging would keep only 8 bits
		return turned{picture, orientation}
	}
	return []func(image.Image) *image.NRGBA{
		imaging.FlipH, imaging.Rotate180, imaging.FlipV, imaging.Transpose, imaging.Rotate270, imaging.Transverse, imaging.Rotate90,
	}[orientation-2](picture)
}

// turned shows a decoded picture under an orientation. From 5 on, the axes are swapped.
type turned struct {
	image.Image
	orientation int
}

func (t turned) Bounds() image.Rectangle {
	if size := t.Image.Bounds().Max; t.orientation >= 5 {
		return image.Rect(0, 0, size.Y, size.X)
	}
	return t.Image.Bounds()
}

func (t turned) At(x, y int) color.Color {
	if t.orientation >= 5 {
		x, y = y, x
	}
	size := t.Image.Bounds().Max
	if t.orientation == 2 || t.orientation == 3 || t.orientation >= 7 {
		x = size.X - 1 - x
	}
	if t.orientation == 3 || t.orientation == 4 || t.orientation == 6 || t.orientation == 7 {
		y = size.Y - 1 - y
	}
	return t.Image.At(x, y)
}
