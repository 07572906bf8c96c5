// Package picture reads PNG, JPEG, WebP, BMP and TIFF files, each labelled by the folder that it lies in.
package picture

import (
	"context"
	"fmt"
	"image"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const maxDepth, formats = 16, "PNG, JPEG, WebP, BMP or TIFF"

// Folder returns the pictures below a folder. To learn from, it holds one folder for each class.
func Folder(path string) data.Source { return source{name: path, folder: true} }

// File returns one picture, without a label.
func File(path string) data.Source { return source{name: path} }

// Is reports whether a file is named like a picture.
func Is(path string) bool {
	return isPNGOrJPEG(path) || slices.Contains([]string{".webp", ".bmp", ".tif", ".tiff"}, strings.ToLower(filepath.Ext(path)))
}

func isPNGOrJPEG(path string) bool {
	return slices.Contains([]string{".png", ".jpg", ".jpeg", ".jpe", ".jfif"}, strings.ToLower(filepath.Ext(path)))
}

type source struct {
	name   string
	folder bool
}

func (s source) Name() string { return s.name }

func (s source) Open(ctx context.Context, want data.Want, content *data.Content) (err error) {
	folder, files, others := filepath.Dir(s.name), []string{filepath.Base(s.name)}, 0
	takes, taken := Is, formats
	if want.OnlyPNGAndJPEG {
		takes, taken = isPNGOrJPEG, "PNG or JPEG, to which a run of the first release keeps"
	}
	if s.folder {
		folder = s.name
		if files, others, err = list(folder, takes); err != nil {
			return err
		}
	}
	if others > 0 {
		content.Notes = append(content.Notes, fmt.Sprintf("files left out because they are not %s: %d", taken, others))
	}
	pictures := &data.Array{DType: tensor.Uint8, Shape: []int{len(files)}}
	pictures.Picture = func(row int) (image.Image, error) { return Open(filepath.Join(folder, files[row])) }
	if slices.ContainsFunc(files, func(file string) bool { return ctx.Err() == nil && isDeep(filepath.Join(folder, file)) }) {
		pictures.DType = tensor.Uint16
	}
	content.Arrays, content.Files = []*data.Array{pictures, labels(files)}, files
	return ctx.Err()
}

// labels returns the folder that each picture lies in.
func labels(files []string) *data.Array {
	a, seen := &data.Array{Target: true, DType: tensor.String, Shape: []int{len(files)}}, map[string]bool{}
	for _, file := range files {
		class, _, inFolder := strings.Cut(file, "/")
		if a.Text, seen[class] = append(a.Text, class), true; !inFolder && a.Err == nil {
			a.Err = fmt.Errorf("%s has no label; keep the pictures in one folder for each class", fault.Quote(file))
		}
	}
	if seen["train"] && (seen["test"] || seen["val"] || seen["valid"] || seen["validation"]) && strings.Count(files[0], "/") > 1 {
		a.Err = fmt.Errorf("its folders %s look like parts of a data set, and not classes; give one of them", fault.List(slices.Compact(slices.Clone(a.Text))))
	}
	return a
}

// List returns the pictures below a folder as sorted relative paths with slashes. It follows links,
// and leaves out what the operating system put there.
func List(folder string) ([]string, error) {
	pictures, _, err := list(folder, Is)
	return pictures, err
}

func list(folder string, takes func(path string) bool) (pictures []string, others int, err error) {
	var walk func(relative string, parents []fs.FileInfo) error
	walk = func(relative string, parents []fs.FileInfo) error {
		path := filepath.Join(folder, relative)
		info, err := os.Stat(path)
		switch {
		case err != nil:
			return err
		case info.Mode().IsRegular() && takes(path):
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
	if err := walk("", nil); err != nil {
		return nil, 0, &data.Error{File: folder, Err: err}
	}
	return pictures, others, nil
}

func isLitter(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"__MACOSX", "Thumbs.db", "desktop.ini", "@eaDir"}, name)
}
