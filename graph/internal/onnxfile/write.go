package onnxfile

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

const (
	// Smaller tensors stay inline, where shape inference can read them.
	minExternalBytes = 1024
	// A runtime can map external data that starts on a page.
	externalAlignment = 4096
	hashDigitsInName  = 16
)

var errNotOneFile = errors.New("the model is over 2 GB, so it does not fit one file: save it to a path, with external data")

// Marshal returns a model as one file.
func Marshal(model *onnxpb.ModelProto) ([]byte, error) {
	if proto.Size(model) > MaxFileBytes {
		return nil, errNotOneFile
	}
	return proto.Marshal(model)
}

// Hash identifies a model's graph and weights. Its metadata, and whether its weights were stored
// inline or externally, do not count.
func Hash(model *onnxpb.ModelProto) string { return hashAfter(model, nil) }

func hashAfter(model *onnxpb.ModelProto, changes Changes) string {
	skeleton := Clone(model)
	skeleton.MetadataProps = nil
	hash, data := sha256.New(), changes.reader(skeleton)
	for _, t := range Tensors(skeleton) {
		hash.Write(data(t))
		t.RawData, t.DataLocation = nil, nil
	}
	// Only a missing required field fails, and ONNX has none.
	encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(skeleton)
	hash.Write(encoded)
	return hex.EncodeToString(hash.Sum(nil))
}

// Save writes a model atomically, as it is after the changes. Above maxInline bytes its weights go to a second
// file, whose name holds their hash so that the previous model stays whole until the new one replaces it.
func Save(model *onnxpb.ModelProto, changes Changes, path string, maxInline int) error {
	dataName := ""
	if proto.Size(model) > maxInline {
		dataName = filepath.Base(path) + "." + hashAfter(model, changes)[:hashDigitsInName] + ".data"
		model = Clone(model)
		err := atomicfile.Write(filepath.Join(filepath.Dir(path), dataName), func(w io.Writer) error {
			return moveDataOut(model, changes.reader(model), w, dataName)
		})
		if err != nil {
			return err
		}
	}
	if proto.Size(model) > MaxFileBytes {
		return errNotOneFile
	}
	err := atomicfile.Write(path, func(w io.Writer) error { return stream(w, model, changes.reader(model)) })
	if err == nil && dataName != "" {
		removeOlderData(path, dataName)
	}
	return err
}

func moveDataOut(model *onnxpb.ModelProto, read dataReader, w io.Writer, location string) error {
	offset := 0
	for _, t := range Tensors(model) {
		if len(t.RawData) < minExternalBytes {
			continue
		}
		padding := -offset & (externalAlignment - 1)
		for _, data := range [][]byte{make([]byte, padding), read(t)} {
			if _, err := w.Write(data); err != nil {
				return err
			}
		}
		offset += padding
		t.ExternalData = []*onnxpb.StringStringEntryProto{
			Entry("location", location),
			Entry("offset", strconv.Itoa(offset)),
			Entry("length", strconv.Itoa(len(t.RawData))),
		}
		offset += len(t.RawData)
		t.RawData, t.DataLocation = nil, onnxpb.TensorProto_EXTERNAL.Enum()
	}
	return nil
}

// removeOlderData deletes the weights of earlier saves to path. One that stays only wastes space.
func removeOlderData(path, keep string) {
	ours := regexp.MustCompile(`^(.*)\.[0-9a-f]{` + strconv.Itoa(hashDigitsInName) + `}\.data$`)
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		if match := ours.FindStringSubmatch(entry.Name()); match != nil && match[1] == filepath.Base(path) && entry.Name() != keep {
			os.Remove(filepath.Join(filepath.Dir(path), entry.Name()))
		}
	}
}
