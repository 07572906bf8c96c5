// Package array reads the tensors in NumPy, safetensors and ONNX .pb files, without loading them whole
// where the format allows it.
package array

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/internal/input"
	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Limits on what is read.
const (
	maxRank   = 32
	maxArrays = 10_000
	maxBytes  = 1 << 40
	// maxLoadedBytes applies to arrays that must be loaded whole: .pb files, text, and NumPy arrays
	// that are big-endian or in Fortran order.
	maxLoadedBytes = 1<<31 - 1
)

// File returns the arrays in a file. The targets of a lone array lie beside it, as y_train.npy does
// beside x_train.npy, or in the file that [data.Options.Target] names.
func File(path string) data.Source { return source{name: path} }

// Section is like [File], for a file that is open.
func Section(name string, r *io.SectionReader) data.Source { return source{name: name, section: r} }

// Folder returns the arrays in the files that [List] gives.
func Folder(path string) data.Source { return source{name: path, folder: true} }

// List returns the paths of the array files that lie directly in a folder.
func List(folder string) (paths []string) {
	entries, _ := os.ReadDir(folder) // a folder that cannot be read holds none
	for _, entry := range entries {
		if !entry.IsDir() && byExtension(entry.Name()) != nil && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

// Is reports whether a file holds arrays, by its content or else its name.
func Is(path string, file *io.SectionReader) bool { return readerFor(path, file) != nil }

type source struct {
	name    string
	section *io.SectionReader
	folder  bool
}

func (s source) Name() string { return s.name }

func (s source) Open(_ context.Context, want data.Want, content *data.Content) error {
	paths := []string{s.name}
	if s.folder {
		paths = List(s.name)
	}
	for _, path := range paths {
		if err := read(path, s.section, content); err != nil {
			return err
		}
	}
	path := targetFile(s.name, want.TargetFile)
	if len(content.Arrays) != 1 || !want.Labelled || path == "" {
		return nil
	}
	if err := read(path, nil, content); err != nil {
		return err
	} else if len(content.Arrays) != 2 {
		return fault.File(path, "a file of targets must hold one array, and this holds %d", len(content.Arrays)-1)
	}
	content.Arrays[1].Target, content.Notes = true, append(content.Notes, "the targets come from "+fault.Printable(path))
	return nil
}

// read adds a file's arrays to the content. An array without a name takes the file's.
func read(path string, section *io.SectionReader, content *data.Content) error {
	if section == nil {
		file, err := input.Open(path)
		if err != nil {
			return err
		}
		section, content.Closers = file.SectionReader, append(content.Closers, file)
	}
	reader := readerFor(path, section)
	if reader == nil {
		return fault.File(path, "this is not a NumPy, safetensors or ONNX .pb file")
	}
	arrays, err := reader(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), section)
	if err != nil {
		return fault.Path(path, err)
	}
	content.Arrays = append(content.Arrays, arrays...)
	return nil
}

// targetFile returns the file that is named, or that lies beside path by custom, or "".
func targetFile(path, named string) string {
	folder, name := filepath.Split(path)
	siblings := pick.Respell(name, pick.InputWord, "y", "Y", "labels", "target", "targets", "output")
	switch {
	case byExtension(named) == nil:
		named = ""
	case filepath.IsAbs(named):
		return named
	default:
		siblings = []string{filepath.Base(named)}
	}
	for _, sibling := range siblings {
		if _, err := os.Stat(filepath.Join(folder, sibling)); err == nil {
			return filepath.Join(folder, sibling)
		}
	}
	return named
}

type reader func(name string, file *io.SectionReader) ([]*data.Array, error)

func byExtension(path string) reader {
	return map[string]reader{".npy": readNPY, ".npz": readNPZ, ".safetensors": readSafetensors, ".pb": readPB}[strings.ToLower(filepath.Ext(path))]
}

func readerFor(path string, file *io.SectionReader) reader {
	var head [128]byte
	n, _ := file.ReadAt(head[:], 0)
	switch start := head[:n]; {
	case bytes.HasPrefix(start, []byte(npyMagic)):
		return readNPY
	case bytes.HasPrefix(start, []byte("PK\x03\x04")) && bytes.Contains(start, []byte(".npy")):
		return readNPZ
	case string(head[4:9]) == "\x00\x00\x00\x00{":
		return readSafetensors
	}
	return byExtension(path)
}

// byteSize refuses a shape beyond the limits, before anything is allocated for it.
func byteSize(shape []int, itemSize int) (int64, error) {
	if len(shape) > maxRank {
		return 0, fmt.Errorf("it has %d dimensions, and the limit is %d", len(shape), maxRank)
	}
	size, bound := int64(itemSize), int64(max(itemSize, 1))
	for _, dim := range shape {
		if dim < 0 || int64(dim) > maxBytes/bound {
			return 0, fmt.Errorf("its shape %v is beyond the limit of 1 TiB", shape)
		}
		size, bound = size*int64(dim), bound*int64(max(dim, 1))
	}
	return size, nil
}
