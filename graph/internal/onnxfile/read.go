package onnxfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

var errTooLarge = errors.New("it is over 2 GB, the limit for one ONNX file: larger models keep their weights as external data")

// Open reads a model, and its external data from the same folder.
func Open(name string) (*onnxpb.ModelProto, error) {
	data, err := readFile(os.Open(name))
	if err != nil {
		return nil, err
	}
	return load(data, func(location string) (fs.File, error) {
		if blob, ok := cachedBlob(filepath.Dir(name), location); ok {
			return openRegular(os.DirFS(path.Dir(blob)), path.Base(blob))
		}
		root, err := os.OpenRoot(filepath.Dir(name)) // refuses links that lead out of the folder
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return openRegular(root.FS(), location)
	})
}

// OpenFS is like [Open] for a file system. It cannot tell where a link leads, so it follows none
// on the way to external data.
func OpenFS(fsys fs.FS, name string) (*onnxpb.ModelProto, error) {
	data, err := readFile(fsys.Open(name))
	if err != nil {
		return nil, err
	}
	return load(data, func(location string) (fs.File, error) {
		walked := path.Dir(name)
		for element := range strings.SplitSeq(location, "/") {
			walked = path.Join(walked, element)
			if info, err := fs.Lstat(fsys, walked); err == nil && info.Mode()&fs.ModeSymlink != 0 {
				return nil, errors.New("it is a symbolic link, which could leave the model's folder")
			}
		}
		return openRegular(fsys, walked)
	})
}

// Parse reads a model that has no external data. It does not keep data.
func Parse(data []byte) (*onnxpb.ModelProto, error) {
	if len(data) > MaxFileBytes {
		return nil, errTooLarge
	}
	return load(bytes.Clone(data), func(string) (fs.File, error) {
		return nil, errors.New("a model that is parsed from memory has no folder: open it from a file")
	})
}

func load(data []byte, open func(location string) (fs.File, error)) (*onnxpb.ModelProto, error) {
	model, err := decode(data)
	if err != nil {
		return nil, err
	}
	if err := loadExternal(model, open); err != nil {
		return nil, err
	}
	if err := Validate(model); err != nil {
		return nil, err
	}
	return model, nil
}

// readFile takes the results of an Open call, and closes the file.
func readFile(file fs.File, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder, not an ONNX file")
	case info.Size() > MaxFileBytes:
		return nil, errTooLarge
	case info.Mode()&fs.ModeDevice != 0:
		return nil, errors.New("it is a device, not an ONNX file")
	}
	// The size is only a hint, as a pipe reports none.
	buffer := bytes.NewBuffer(newWeights(int(info.Size()) + bytes.MinRead)[:0])
	if _, err := buffer.ReadFrom(io.LimitReader(file, MaxFileBytes+1)); err != nil {
		return nil, err
	}
	if buffer.Len() > MaxFileBytes {
		return nil, errTooLarge
	}
	return buffer.Bytes(), nil
}

// openRegular looks first, because opening a named pipe would block.
func openRegular(fsys fs.FS, name string) (fs.File, error) {
	info, err := fs.Stat(fsys, name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return fsys.Open(name)
}
