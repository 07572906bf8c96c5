package array

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// The fields of ONNX's TensorProto. The generated types are private to package graph.
const (
	fieldDims     = 1
	fieldDataType = 2
	fieldFloat    = 4
	fieldInt32    = 5
	fieldString   = 6
	fieldInt64    = 7
	fieldName     = 8
	fieldRaw      = 9
	fieldDouble   = 10
	fieldUint64   = 11
	fieldExternal = 13

	onnxString = 8
)

var errNotTensorProto = errors.New("this is not an ONNX tensor (TensorProto), or it is damaged")

// tensorProto gathers a message's fields. The type may come after the values.
type tensorProto struct {
	array        *Array
	raw, varints []byte
}

func readPB(name string, file *io.SectionReader) ([]*Array, error) {
	if file.Size() > MaxLoadedBytes {
		return nil, errors.New("a .pb file is limited to 2 GiB")
	}
	message := make([]byte, file.Size())
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, file.Size()), message); err != nil {
		return nil, err
	}
	p := tensorProto{array: &Array{Name: name, Loose: true, Shape: []int{}}}
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return nil, errNotTensorProto
		}
		_, _, tagLength := protowire.ConsumeTag(message)
		value := message[tagLength:length]
		if kind == protowire.BytesType { // packed values lie end to end, like single ones
			value, _ = protowire.ConsumeBytes(value)
		}
		if err := p.add(number, value); err != nil {
			return nil, err
		}
		message = message[length:]
	}
	return []*Array{p.array}, p.finish()
}

func (p *tensorProto) add(number protowire.Number, value []byte) error {
	switch a := p.array; number {
	case fieldDims:
		return eachVarint(value, func(dim uint64) bool {
			a.Shape = append(a.Shape, int(min(dim, math.MaxInt32)))
			return len(a.Shape) <= MaxRank
		})
	case fieldDataType:
		return eachVarint(value, func(code uint64) bool {
			a.DType = tensor.DType(code)
			return code < math.MaxInt32
		})
	case fieldName:
		if len(value) > 0 {
			a.Name = string(value)
		}
	case fieldString:
		a.Text = append(a.Text, string(value))
	case fieldRaw, fieldFloat, fieldDouble:
		p.raw = append(p.raw, value...)
	case fieldInt32, fieldInt64, fieldUint64:
		p.varints = append(p.varints, value...)
	case fieldExternal:
		return errors.New("the tensor keeps its values in another file; save it with its data inside")
	}
	return nil
}

func (p *tensorProto) finish() error {
	a := p.array
	itemSize := a.DType.Size()
	if a.DType == onnxString {
		a.DType, itemSize, p.raw = 0, 1, make([]byte, len(a.Text))
	} else if itemSize == 0 || a.Text != nil {
		return errNotTensorProto
	}
	size, err := byteSize(a.Shape, itemSize)
	if err != nil {
		return err
	}
	err = eachVarint(p.varints, func(value uint64) bool {
		p.raw = binary.LittleEndian.AppendUint64(p.raw, value)[:len(p.raw)+itemSize]
		return len(p.raw) <= MaxLoadedBytes
	})
	if err == nil && int64(len(p.raw)) != size {
		err = fmt.Errorf("the shape %v needs %d values, and there are %d", a.Shape, size/int64(itemSize), len(p.raw)/itemSize)
	}
	a.hold(p.raw)
	return err
}

func eachVarint(data []byte, use func(uint64) bool) error {
	for len(data) > 0 {
		value, length := protowire.ConsumeVarint(data)
		if length < 0 || !use(value) {
			return errNotTensorProto
		}
		data = data[length:]
	}
	return nil
}
