package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/jpeg"
	_ "image/png" // for image.Decode
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "golang.org/x/image/bmp"  // for image.Decode
	_ "golang.org/x/image/tiff" // likewise
	_ "golang.org/x/image/webp" // likewise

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
	case errors.Is(err, image.ErrFormat):
		return nil, errors.New("this is not a " + formats + " picture, or it is damaged")
	case err != nil:
		return nil, damaged(err)
	case config.Width < 1 || config.Height < 1 || int64(config.Width)*int64(config.Height) > maxPixels:
		return nil, fmt.Errorf("it has %d by %d pixels, and the limit is %d in all", config.Width, config.Height, maxPixels)
	}
	if _, err := io.Copy(io.Discard, r); err != nil { // the tee keeps it
		return nil, err
	}
	file, exif := read.Bytes(), []byte(nil)
	picture, _, err := image.Decode(bytes.NewReader(file))
	if err != nil && format == "jpeg" {
		if plain := withoutRestarts(file); plain != nil {
			picture, err = jpeg.Decode(bytes.NewReader(plain))
		}
	}
	if err != nil {
		return nil, damaged(err)
	}
	switch format {
	case "png":
		exif = pngExif(file)
	case "jpeg":
		exif = jpegExif(file)
	case "tiff": // Exif has TIFF's form
		exif = file
	case "webp":
		exif = webpExif(file)
		widenRange(picture)
	}
	return turn(picture, orientation(exif)), nil
}

func damaged(cause error) error {
	return fmt.Errorf("the picture is damaged, or of a rare kind that must be saved as PNG first: %w", cause)
}

// isDeep reports whether a file has 16 bits a value.
func isDeep(path string) bool {
	if !slices.Contains([]string{".png", ".tif", ".tiff"}, strings.ToLower(filepath.Ext(path))) {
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
	if orientation < 2 || orientation > 8 {
		return picture
	}
	t := turned{picture, orientation}
	if pixels.Deep(picture.ColorModel()) {
		return t
	}
	from, to := pixels.NRGBA(picture), image.NewNRGBA(t.Bounds()) // far quicker than At
	for y := range to.Rect.Max.Y {
		for x := range to.Rect.Max.X {
			to.SetNRGBA(x, y, from.NRGBAAt(t.source(x, y)))
		}
	}
	return to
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

func (t turned) At(x, y int) color.Color { return t.Image.At(t.source(x, y)) }

// source returns where a pixel is stored.
func (t turned) source(x, y int) (int, int) {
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
	return x, y
}
