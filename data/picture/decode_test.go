package picture

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"testing"
)

// seenAs gives, for each orientation, where Exif's definition puts the pixels of the rows 0 1 2 and 3 4 5.
var seenAs = []string{1: "012345", "210543", "543210", "345012", "031425", "304152", "524130", "251403"}

func exif(orientation int) string {
	return fmt.Sprintf("II\x2a\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00%c\x00\x00\x00\x00\x00\x00\x00", orientation)
}

func segment(payload string) string {
	return "\xff\xe1" + string(binary.BigEndian.AppendUint16(nil, uint16(len(payload)+2))) + payload
}

func chunk(body string) string {
	framed := append(binary.BigEndian.AppendUint32(nil, uint32(len(body)-4)), body...)
	return string(binary.BigEndian.AppendUint32(framed, crc32.ChecksumIEEE([]byte(body))))
}

func TestEveryOrientationInEveryFormat(t *testing.T) {
	const block, step, header, trailer = 8, 10_000, 33, 12
	stored := func(into draw.Image, encode func(*bytes.Buffer, image.Image) error) string {
		for i := range 6 {
			draw.Draw(into, image.Rect(0, 0, block, block).Add(image.Pt(i%3*block, i/3*block)), image.NewUniform(color.Gray16{Y: uint16(i * step)}), image.Point{}, draw.Src)
		}
		var file bytes.Buffer
		if err := encode(&file, into); err != nil {
			t.Fatal(err)
		}
		return file.String()
	}
	size, asPNG := image.Rect(0, 0, 3*block, 2*block), func(w *bytes.Buffer, m image.Image) error { return png.Encode(w, m) }
	photo := stored(image.NewGray(size), func(w *bytes.Buffer, m image.Image) error { return jpeg.Encode(w, m, nil) })
	shallow, deep := stored(image.NewGray(size), asPNG), stored(image.NewGray16(size), asPNG)
	for orientation := 1; orientation <= 8; orientation++ {
		for name, file := range map[string]string{
			"JPEG after XMP":         photo[:2] + segment("http://ns.adobe.com/xap/1.0/\x00") + segment(exifMark+exif(orientation)) + photo[2:],
			"PNG":                    shallow[:header] + chunk("eXIf"+exif(orientation)) + shallow[header:],
			"16 bits, after the end": deep[:len(deep)-trailer] + chunk("eXIf"+exif(orientation)) + deep[len(deep)-trailer:],
		} {
			picture, err := Decode(bytes.NewBufferString(file))
			if err != nil {
				t.Fatal(err)
			}
			got, across := "", picture.Bounds().Dx()/block
			for i := range 6 {
				level, _, _, _ := picture.At(i%across*block+block/2, i/across*block+block/2).RGBA()
				got += fmt.Sprint((level + step/2) / step)
			}
			if got != seenAs[orientation] {
				t.Errorf("%s, orientation %d: got %s, want %s", name, orientation, got, seenAs[orientation])
			}
		}
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add([]byte("\xff\xd8" + segment(exifMark+exif(6))))
	f.Add([]byte("\x89PNG\r\n\x1a\n" + chunk("eXIf"+exif(6))))
	f.Fuzz(func(t *testing.T, file []byte) {
		if len(file) < 8 {
			return // no decoder accepts it
		}
		dot := image.NewGray(image.Rect(0, 0, 1, 1))
		if turn(turn(dot, orientation(pngExif(file))), orientation(jpegExif(file))).Bounds() != dot.Rect {
			t.Error("the picture changed its size")
		}
	})
}
