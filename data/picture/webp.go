package picture

import (
	"bytes"
	"encoding/binary"
	"image"
)

// webpExif returns the EXIF chunk.
func webpExif(file []byte) []byte {
	const header, framing = 12, 8
	for file = file[header:]; len(file) >= framing; {
		length := int64(binary.LittleEndian.Uint32(file[4:]))
		if length > int64(len(file)-framing) {
			break
		} else if string(file[:4]) == "EXIF" {
			return bytes.TrimPrefix(file[framing:framing+length], []byte(exifMark))
		}
		file = file[min(framing+length+length%2, int64(len(file))):]
	}
	return nil
}

// widenRange corrects a lossy WebP picture. Its brightness goes from 16 to 235 and its colour from
// 16 to 240, as in video, but package image takes both to go from 0 to 255.
func widenRange(picture image.Image) {
	planes, ok := picture.(*image.YCbCr)
	if withAlpha, has := picture.(*image.NYCbCrA); has {
		planes = &withAlpha.YCbCr
	} else if !ok {
		return
	}
	widen := func(plane []byte, zero, newZero, span float64) {
		for i, value := range plane {
			plane[i] = byte(min(max((float64(value)-zero)*255/span+newZero+0.5, 0), 255))
		}
	}
	widen(planes.Y, 16, 0, 219)
	widen(planes.Cb, 128, 128, 224)
	widen(planes.Cr, 128, 128, 224)
}
