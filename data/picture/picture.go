// Package picture finds and decodes PNG and JPEG files.
package picture

import (
	"errors"
	"fmt"
	"image"
	"image/color"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/disintegration/imaging"
)

// Limits on what is read.
const (
	MaxPixels = 1 << 27
	maxDepth  = 16
)

// Layout is the size and order of a decoded picture's bytes.
type Layout struct {
	Height, Width int
	// Channels is 1 for grey, 3 for RGB and 4 for RGBA.
	Channels     int
	ChannelsLast bool
}

// Is reports whether a file is named like a picture.
func Is(path string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".jpe", ".jfif"}, strings.ToLower(filepath.Ext(path)))
}

// List returns the pictures below a folder as sorted relative paths with slashes, and counts the other files.
// It follows links, and leaves out what the operating system put there.
func List(folder string) (pictures []string, others int, err error) {
	var walk func(relative string, parents []fs.FileInfo) error
	walk = func(relative string, parents []fs.FileInfo) error {
		path := filepath.Join(folder, relative)
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return err
		case info.Mode().IsRegular() && Is(path):
			pictures = append(pictures, filepath.ToSlash(relative))
			return nil
		case !info.IsDir():
			others++
			return nil
		case len(parents) == maxDepth || slices.ContainsFunc(parents, func(p fs.FileInfo) bool { return os.SameFile(p, info) }):
			return fmt.Errorf("the folder %q holds itself, or lies deeper than the limit of %d", relative, maxDepth)
		}
		entries, err := os.ReadDir(path)
		for i := 0; err == nil && i < len(entries); i++ {
			if name := entries[i].Name(); !isLitter(name) {
				err = walk(filepath.Join(relative, name), append(parents, info))
			}
		}
		return err
	}
	err = walk("", nil)
	return pictures, others, err
}

func isLitter(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"}, name)
}

// Open decodes a picture, turned the way its camera says.
func Open(path string) (image.Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	config, format, err := image.DecodeConfig(file)
	switch {
	case err != nil || format != "png" && format != "jpeg":
		return nil, errors.New("this is not a PNG or JPEG picture, or it is damaged")
	case config.Width < 1 || config.Height < 1 || int64(config.Width)*int64(config.Height) > MaxPixels:
		return nil, fmt.Errorf("it has %d by %d pixels, and the limit is %d in all", config.Width, config.Height, MaxPixels)
	}
	if _, err := file.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	decoded, err := imaging.Decode(file, imaging.AutoOrientation(true))
	if err != nil {
		return nil, fmt.Errorf("the picture is damaged: %w", err)
	}
	return decoded, nil
}

// Read stretches a picture to the layout's size, and writes one byte a value into dst.
// Unless the layout has a channel for it, what is transparent becomes white.
func (l Layout) Read(dst []byte, path string) error {
	decoded, err := Open(path)
	if err != nil {
		return err
	}
	small := imaging.Resize(decoded, l.Width, l.Height, imaging.Linear)
	if l.Channels < 4 && !small.Opaque() {
		small = imaging.Overlay(imaging.New(l.Width, l.Height, color.White), small, image.Point{}, 1)
	}
	if l.Channels == 1 {
		small = imaging.Grayscale(small)
	}
	pixels := l.Height * l.Width
	pixelStep, channelStep := 1, pixels
	if l.ChannelsLast {
		pixelStep, channelStep = l.Channels, 1
	}
	for pixel := range pixels {
		for channel := range l.Channels {
			dst[pixel*pixelStep+channel*channelStep] = small.Pix[4*pixel+channel]
		}
	}
	return nil
}
