package onnxfile

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Decode returns a stored tensor's values, in the same memory wherever its encoding allows.
func Decode(t *onnxpb.TensorProto) (*tensor.Tensor, error) {
	dtype, shape := tensor.DType(t.GetDataType()), Shape(t)
	switch {
	case dtype.Size() == 0:
		return nil, fmt.Errorf("values of type %v are not supported", onnxpb.TensorProto_DataType(dtype))
	case len(t.RawData) > 0:
		return tensor.FromBytes(dtype, t.RawData, shape...)
	case dtype == tensor.Float32:
		return tensor.New(t.FloatData, shape...)
	case dtype == tensor.Float64:
		return tensor.New(t.DoubleData, shape...)
	case dtype == tensor.Int64:
		return tensor.New(t.Int64Data, shape...)
	case dtype == tensor.Uint32 || dtype == tensor.Uint64:
		return narrow(tensor.Vector(t.Uint64Data...), dtype, shape)
	default:
		return narrow(tensor.Vector(t.Int32Data...), dtype, shape)
	}
}

// narrow keeps the low bytes of each element. ONNX stores narrow types, and float16's bits, in wider integers.
func narrow(wide *tensor.Tensor, dtype tensor.DType, shape []int) (*tensor.Tensor, error) {
	data := make([]byte, 0, wide.Len()*dtype.Size())
	for i := range wide.Len() {
		data = append(data, wide.Bytes()[i*wide.DType().Size():][:dtype.Size()]...)
	}
	return tensor.FromBytes(dtype, data, shape...)
}

// Encode returns a stored tensor that shares value's memory.
func Encode(name string, value *tensor.Tensor) *onnxpb.TensorProto {
	t := &onnxpb.TensorProto{Name: proto.String(name)}
	SetData(t, value)
	return t
}

// SetData replaces a stored tensor's type, shape and values, and keeps its name and notes.
func SetData(t *onnxpb.TensorProto, value *tensor.Tensor) {
	t.DataType = proto.Int32(int32(value.DType()))
	t.Dims = make([]int64, len(value.Shape()))
	for axis, dim := range value.Shape() {
		t.Dims[axis] = int64(dim)
	}
	t.RawData, t.StringData = value.Bytes(), nil
	if value.DType() == tensor.String {
		text, _ := tensor.Data[string](value)
		t.RawData = nil
		for _, s := range text {
			t.StringData = append(t.StringData, []byte(s))
		}
	}
	t.FloatData, t.DoubleData, t.Int32Data, t.Int64Data, t.Uint64Data = nil, nil, nil, nil, nil
}

// Shape returns a stored tensor's dimensions.
func Shape(t *onnxpb.TensorProto) []int {
	shape := make([]int, len(t.GetDims()))
	for axis, dim := range t.GetDims() {
		shape[axis] = int(dim)
	}
	return shape
}

// ConstantValue returns the tensor that a Constant node holds, or nil for any other node and for a
// sparse or string constant.
func ConstantValue(node *onnxpb.NodeProto) *onnxpb.TensorProto {
	if node.GetOpType() != "Constant" || !IsStandard(node.GetDomain()) || len(node.Attribute) != 1 || len(node.Output) != 1 {
		return nil
	}
	switch attribute := node.Attribute[0]; {
	case attribute.GetRefAttrName() != "":
		return nil
	case attribute.GetName() == "value_float":
		return Encode("", tensor.Scalar(attribute.GetF()))
	case attribute.GetName() == "value_floats":
		return Encode("", tensor.Vector(attribute.Floats...))
	case attribute.GetName() == "value_int":
		return Encode("", tensor.Scalar(attribute.GetI()))
	case attribute.GetName() == "value_ints":
		return Encode("", tensor.Vector(attribute.Ints...))
	default:
		return attribute.T
	}
}

// Spec describes a declared input or output.
func Spec(info *onnxpb.ValueInfoProto) tensor.Spec {
	declared := info.GetType().GetTensorType()
	spec := tensor.Spec{Name: info.GetName(), DType: tensor.DType(declared.GetElemType())}
	if declared.GetShape() == nil {
		return spec
	}
	dims := declared.GetShape().GetDim()
	spec.Shape, spec.DimNames = make([]int, len(dims)), make([]string, len(dims))
	for axis, dim := range dims {
		spec.Shape[axis], spec.DimNames[axis] = tensor.Dynamic, dim.GetDimParam()
		if fixed, ok := dim.GetValue().(*onnxpb.TensorShapeProto_Dimension_DimValue); ok && fixed.DimValue > 0 {
			spec.Shape[axis] = int(fixed.DimValue)
		}
	}
	return spec
}

// Declare is the inverse of [Spec].
func Declare(spec tensor.Spec) *onnxpb.ValueInfoProto {
	declared := &onnxpb.TypeProto_Tensor{ElemType: proto.Int32(int32(spec.DType))}
	if spec.Shape != nil {
		declared.Shape = &onnxpb.TensorShapeProto{}
	}
	for axis, size := range spec.Shape {
		dim := &onnxpb.TensorShapeProto_Dimension{}
		if size != tensor.Dynamic {
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(size)}
		} else if axis < len(spec.DimNames) && spec.DimNames[axis] != "" {
			dim.Value = &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: spec.DimNames[axis]}
		}
		declared.Shape.Dim = append(declared.Shape.Dim, dim)
	}
	return &onnxpb.ValueInfoProto{
		Name: proto.String(spec.Name),
		Type: &onnxpb.TypeProto{Value: &onnxpb.TypeProto_TensorType{TensorType: declared}},
	}
}

// elementBits returns the stored width of a type, or 0 for strings and for types newer than this package.
func elementBits(dataType onnxpb.TensorProto_DataType) int64 {
	switch dataType {
	case onnxpb.TensorProto_COMPLEX64:
		return 64
	case onnxpb.TensorProto_COMPLEX128:
		return 128
	case onnxpb.TensorProto_FLOAT8E4M3FN, onnxpb.TensorProto_FLOAT8E4M3FNUZ, onnxpb.TensorProto_FLOAT8E5M2,
		onnxpb.TensorProto_FLOAT8E5M2FNUZ, onnxpb.TensorProto_FLOAT8E8M0:
		return 8
	case onnxpb.TensorProto_UINT4, onnxpb.TensorProto_INT4, onnxpb.TensorProto_FLOAT4E2M1:
		return 4
	case onnxpb.TensorProto_UINT2, onnxpb.TensorProto_INT2:
		return 2
	default:
		return 8 * int64(tensor.DType(dataType).Size())
	}
}

// elements returns the product of dims, if it is within the limits for elements of this width.
func elements(dims []int64, bits int64) (int64, error) {
	if len(dims) > MaxRank {
		return 0, fmt.Errorf("it has %d dimensions, and the limit is %d", len(dims), MaxRank)
	}
	count, nonZero := int64(1), int64(1)
	for _, dim := range dims {
		if dim < 0 {
			return 0, fmt.Errorf("its shape %v has a negative dimension", dims)
		}
		if dim > MaxTensorBytes*8/max(bits, 8)/nonZero {
			return 0, fmt.Errorf("its shape %v is over the limit of %d GB for one tensor", dims, MaxTensorBytes>>30)
		}
		count, nonZero = count*dim, nonZero*max(dim, 1)
	}
	return count, nil
}

// byteSize returns the length of a tensor's raw data.
func byteSize(t *onnxpb.TensorProto) (int64, error) {
	dataType := onnxpb.TensorProto_DataType(t.GetDataType())
	bits := elementBits(dataType)
	if bits == 0 {
		return 0, fmt.Errorf("values of type %v cannot be stored as bytes", dataType)
	}
	count, err := elements(t.GetDims(), bits)
	return (count*bits + 7) / 8, err
}

// checkData fails unless a tensor holds as many values as its shape says.
func checkData(t *onnxpb.TensorProto) error {
	dtype := tensor.DType(t.GetDataType())
	bits := elementBits(onnxpb.TensorProto_DataType(dtype))
	count, err := elements(t.GetDims(), bits)
	switch {
	case err != nil:
		return err
	case dtype <= 0:
		return fmt.Errorf("its type is %d, which ONNX does not define", dtype)
	case len(t.RawData) > 0 && bits > 0:
		if size := (count*bits + 7) / 8; int64(len(t.RawData)) != size {
			return fmt.Errorf("its shape %v needs %d bytes, and it holds %d", t.GetDims(), size, len(t.RawData))
		}
	case dtype.Size() > 0:
		if _, err := Decode(t); err != nil {
			return fmt.Errorf("it does not hold the %d values that its shape %v needs", count, t.GetDims())
		}
	}
	return nil
}
