package array

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func readPB(name string, file *io.SectionReader) ([]*data.Array, error) {
	if file.Size() > maxLoadedBytes {
		return nil, errors.New("a .pb file is limited to 2 GiB")
	}
	message, err := io.ReadAll(io.NewSectionReader(file, 0, file.Size()))
	if err != nil {
		return nil, err
	}
	var t onnxpb.TensorProto
	if proto.Unmarshal(message, &t) != nil || !tensor.DType(t.GetDataType()).Supported() {
		return nil, errors.New("this is not an ONNX tensor (TensorProto), or it is damaged")
	} else if len(t.GetExternalData()) > 0 {
		return nil, errors.New("the tensor keeps its values in another file; save it with its data inside")
	}
	a := &data.Array{Name: cmp.Or(t.GetName(), name), Loose: true, DType: tensor.DType(t.GetDataType()), Shape: []int{}}
	for _, dim := range t.GetDims() {
		a.Shape = append(a.Shape, int(min(dim, math.MaxInt32)))
	}
	for _, text := range t.GetStringData() {
		a.Text = append(a.Text, string(text))
	}
	values, itemSize := valuesOf(&t, a.DType.Size()), max(a.DType.Size(), 1)
	if a.At = bytes.NewReader(values); a.DType == tensor.String {
		values = make([]byte, len(a.Text))
	}
	size, err := byteSize(a.Shape, itemSize)
	if err == nil && int64(len(values)) != size {
		err = fmt.Errorf("the shape %v needs %d values, and there are %d", a.Shape, size/int64(itemSize), len(values)/itemSize)
	}
	return []*data.Array{a}, err
}

// valuesOf returns a tensor's numbers as little-endian bytes, whichever of its fields holds them.
func valuesOf(t *onnxpb.TensorProto, itemSize int) []byte {
	values := t.GetRawData()
	for _, field := range []any{t.GetFloatData(), t.GetDoubleData(), t.GetInt64Data()} {
		values, _ = binary.Append(values, binary.LittleEndian, field) // Append fails only for a type of no fixed size
	}
	for _, value := range t.GetInt32Data() { // int32_data holds the narrower types too
		values = binary.LittleEndian.AppendUint64(values, uint64(value))[:len(values)+itemSize]
	}
	for _, value := range t.GetUint64Data() {
		values = binary.LittleEndian.AppendUint64(values, value)[:len(values)+itemSize]
	}
	return values
}
