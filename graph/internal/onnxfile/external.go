package onnxfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// extent is a part of an external file. Tied tensors may share one.
type extent struct{ offset, length int64 }

// loadExternal moves all external data into the tensors that own it.
func loadExternal(model *onnxpb.ModelProto, open func(location string) (fs.File, error)) error {
	files := map[string]map[extent][]*onnxpb.TensorProto{}
	var total int64
	for _, t := range Tensors(model) {
		if t.GetDataLocation() != onnxpb.TensorProto_EXTERNAL {
			continue
		}
		location, part, err := locate(t)
		if err != nil {
			return fmt.Errorf("tensor %q: %w", t.GetName(), err)
		}
		if total += part.length; total > MaxExternalBytes {
			return fmt.Errorf("its external data is over the limit of %d GB", MaxExternalBytes>>30)
		}
		if files[location] == nil {
			files[location] = map[extent][]*onnxpb.TensorProto{}
		}
		files[location][part] = append(files[location][part], t)
	}
	for _, location := range slices.Sorted(maps.Keys(files)) {
		file, err := open(location)
		if err == nil {
			err = readExtents(file, files[location])
			file.Close()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("its weights are in the file %q, which must be beside the model: %w", location, fs.ErrNotExist)
		}
		if err != nil {
			return fmt.Errorf("external data %q: %w", location, err)
		}
	}
	return nil
}

func locate(t *onnxpb.TensorProto) (string, extent, error) {
	entries := Entries(t.GetExternalData())
	location := path.Clean(strings.ReplaceAll(entries["location"], `\`, "/"))
	if location == "." {
		return "", extent{}, errors.New("its external data names no file")
	}
	if hasDrive := len(location) > 1 && location[1] == ':'; hasDrive || !fs.ValidPath(location) {
		return "", extent{}, fmt.Errorf("its external data %q is outside the model's folder", entries["location"])
	}
	size, err := byteSize(t)
	if err != nil {
		return "", extent{}, err
	}
	part := extent{length: size}
	if text, ok := entries["offset"]; ok {
		if part.offset, err = strconv.ParseInt(text, 10, 63); err != nil || part.offset < 0 {
			return "", extent{}, fmt.Errorf("its external data has the offset %q", text)
		}
	}
	if text, ok := entries["length"]; ok {
		// Some writers put 0 for "as long as the shape says".
		if length, err := strconv.ParseInt(text, 10, 64); err != nil || length != size && length != 0 {
			return "", extent{}, fmt.Errorf("its external data has the length %q, and its shape needs %d bytes", text, size)
		}
	}
	return location, part, nil
}

func readExtents(file fs.File, parts map[extent][]*onnxpb.TensorProto) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	var total int64
	for part, owners := range parts {
		if end := part.offset + part.length; end > info.Size() {
			return fmt.Errorf("it is cut short: it has %d bytes, and tensor %q ends at %d", info.Size(), owners[0].GetName(), end)
		}
		total += part.length
	}
	if total > info.Size() {
		return fmt.Errorf("its tensors overlap: it has %d bytes, and they claim %d", info.Size(), total)
	}
	reader, ok := file.(io.ReaderAt)
	if !ok {
		data, err := io.ReadAll(file)
		if err != nil {
			return err
		}
		reader = bytes.NewReader(data)
	}
	memory := map[extent][]byte{}
	for part := range parts {
		memory[part] = newWeights(int(part.length))
	}
	for _, part := range slices.SortedFunc(maps.Keys(parts), func(a, b extent) int { return cmp.Compare(a.offset, b.offset) }) {
		data, owners := memory[part], parts[part]
		if _, err := io.ReadFull(io.NewSectionReader(reader, part.offset, part.length), data); err != nil {
			return err
		}
		for _, t := range owners {
			t.RawData, t.ExternalData, t.DataLocation = data, nil, nil
		}
	}
	return nil
}
