// Package ortcheckpoint reads the weights in a checkpoint of ONNX Runtime's retired training API.
package ortcheckpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The fields that are read, as offsets into each table's index.
const (
	checkpointVersion, checkpointModule             = 4, 6
	moduleTrainable, moduleFrozen, moduleIsNominal  = 4, 6, 8
	tensorName, tensorDims, tensorType, tensorBytes = 4, 8, 10, 12
	tensorExternalOffset                            = 16

	newestVersion = 2
)

var errDamaged = errors.New("it is damaged or cut short")

// Checkpoint is a model's weights. The optimizer's state is not read.
type Checkpoint struct {
	Weights   map[string]*tensor.Tensor
	Trainable []string
}

// Read reads a checkpoint, and the file beside it that holds the weights of a large one.
func Read(path string) (Checkpoint, error) {
	data, err := readAtMost(os.DirFS(filepath.Dir(path)), filepath.Base(path), onnxfile.MaxFileBytes)
	if err != nil {
		return Checkpoint{}, err
	}
	return Parse(data, func() ([]byte, error) {
		root, err := os.OpenRoot(filepath.Dir(path))
		if err != nil {
			return nil, err
		}
		defer root.Close()
		return readAtMost(root.FS(), filepath.Base(path)+".data", onnxfile.MaxExternalBytes)
	})
}

func readAtMost(fsys fs.FS, name string, limit int64) ([]byte, error) {
	info, err := fs.Stat(fsys, name)
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", name)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s is over the limit of %d bytes", name, limit)
	}
	return fs.ReadFile(fsys, name)
}

// Parse reads a checkpoint from memory, which the weights share. It calls external at most once.
func Parse(data []byte, external func() ([]byte, error)) (checkpoint Checkpoint, err error) {
	if len(data) < 8 || string(data[4:8]) != "ODTC" {
		return Checkpoint{}, errors.New("it is not a checkpoint of ONNX Runtime's training API")
	}
	// The flatbuffers library has no verifier, and reports a bad offset by indexing out of range.
	defer func() {
		if recover() != nil {
			checkpoint, err = Checkpoint{}, errDamaged
		}
	}()
	root := flatbuffers.Table{Bytes: data[:len(data):len(data)], Pos: flatbuffers.GetUOffsetT(data)}
	if version := root.GetInt32Slot(checkpointVersion, 0); version > newestVersion {
		return Checkpoint{}, fmt.Errorf("its format is version %d, and the newest known is %d", version, newestVersion)
	}
	at := field(root, checkpointModule)
	if at == 0 {
		return Checkpoint{}, errors.New("it holds no weights")
	}
	module := follow(root, root.Pos+at)
	if module.GetBoolSlot(moduleIsNominal, false) {
		return Checkpoint{}, errors.New("it is a nominal checkpoint, which names the weights but holds no values")
	}
	r := reader{load: external, unclaimed: len(data), weights: map[string]*tensor.Tensor{}}
	trainable, err := r.readList(module, moduleTrainable)
	if err != nil {
		return Checkpoint{}, err
	}
	if _, err := r.readList(module, moduleFrozen); err != nil {
		return Checkpoint{}, err
	}
	return Checkpoint{Weights: r.weights, Trainable: trainable}, nil
}

type reader struct {
	load     func() ([]byte, error)
	external []byte
	// unclaimed keeps many tensors from pointing at the same bytes, each of which might be copied.
	unclaimed int
	weights   map[string]*tensor.Tensor
}

func (r *reader) readList(module flatbuffers.Table, slot flatbuffers.VOffsetT) (names []string, err error) {
	at := field(module, slot)
	if at == 0 {
		return nil, nil
	}
	for i := range module.VectorLen(at) {
		table := follow(module, module.Vector(at)+flatbuffers.UOffsetT(i*flatbuffers.SizeUOffsetT))
		name := string(bytesField(table, tensorName))
		value, err := r.readTensor(table)
		if err != nil {
			return nil, fmt.Errorf("weight %q: %w", name, err)
		}
		if r.unclaimed -= len(name) + len(value.Bytes()); r.unclaimed < 0 || r.weights[name] != nil {
			return nil, errDamaged
		}
		r.weights[name], names = value, append(names, name)
	}
	return names, nil
}

func (r *reader) readTensor(table flatbuffers.Table) (*tensor.Tensor, error) {
	dtype := tensor.DType(table.GetInt32Slot(tensorType, 0))
	var shape []int
	size := dtype.Size()
	if at := field(table, tensorDims); at != 0 {
		if table.VectorLen(at) > onnxfile.MaxRank {
			return nil, errDamaged
		}
		for axis := range table.VectorLen(at) {
			shape = append(shape, int(table.GetInt64(table.Vector(at)+flatbuffers.UOffsetT(axis*flatbuffers.SizeInt64))))
			size *= shape[axis]
		}
	}
	offset := table.GetInt64Slot(tensorExternalOffset, -1)
	if offset < 0 {
		return tensor.FromBytes(dtype, bytesField(table, tensorBytes), shape...)
	}
	if r.external == nil {
		data, err := r.load()
		if err != nil {
			return nil, err
		}
		r.external, r.unclaimed = data[:len(data):len(data)], r.unclaimed+len(data)
	}
	return tensor.FromBytes(dtype, r.external[offset:][:size], shape...)
}

// field returns where a field lies within its table, or 0 if it is absent.
func field(table flatbuffers.Table, slot flatbuffers.VOffsetT) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(table.Offset(slot))
}

func follow(from flatbuffers.Table, pointer flatbuffers.UOffsetT) flatbuffers.Table {
	return flatbuffers.Table{Bytes: from.Bytes, Pos: from.Indirect(pointer)}
}

func bytesField(table flatbuffers.Table, slot flatbuffers.VOffsetT) []byte {
	at := field(table, slot)
	if at == 0 {
		return nil
	}
	return table.ByteVector(table.Pos + at)
}
