package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// datatypes holds the protocol's names for the types of elements.
var datatypes = map[tensor.DType]string{
	tensor.Bool: "BOOL", tensor.String: "BYTES",
	tensor.Uint8: "UINT8", tensor.Uint16: "UINT16", tensor.Uint32: "UINT32", tensor.Uint64: "UINT64",
	tensor.Int8: "INT8", tensor.Int16: "INT16", tensor.Int32: "INT32", tensor.Int64: "INT64",
	tensor.Float16: "FP16", tensor.BFloat16: "BF16", tensor.Float32: "FP32", tensor.Float64: "FP64",
}

func parseDatatype(name string) (tensor.DType, error) {
	for dtype, known := range datatypes {
		if known == name {
			return dtype, nil
		}
	}
	return 0, fmt.Errorf("the datatype %s is none of the protocol's, such as FP32, INT64 or BYTES", fault.Quote(name))
}

// parseElements reads valid JSON that is one value, or evenly nested arrays of values, and gives
// the result the shape of that nesting.
func parseElements(text json.RawMessage, dtype tensor.DType) (*tensor.Tensor, error) {
	switch {
	case dtype == tensor.String:
		return parseAs(text, dtype, "a string", func(token []byte) (value string, err error) {
			if token[0] != '"' {
				return "", strconv.ErrSyntax
			}
			err = json.Unmarshal(token, &value)
			return value, err
		})
	case dtype == tensor.Bool:
		return parseAs(text, dtype, "true or false", func(token []byte) (bool, error) { return strconv.ParseBool(string(token)) })
	case dtype == tensor.Uint64:
		return parseAs(text, dtype, "a whole number", func(token []byte) (uint64, error) { return strconv.ParseUint(string(token), 10, 64) })
	case dtype.IsFloat():
		return parseAs(text, dtype, "a number", func(token []byte) (float64, error) { return strconv.ParseFloat(string(token), 64) })
	default:
		return parseAs(text, dtype, "a whole number", func(token []byte) (int64, error) {
			return strconv.ParseInt(string(bytes.TrimSuffix(token, []byte(".0"))), 10, 64)
		})
	}
}

func parseAs[T tensor.Element](text []byte, dtype tensor.DType, want string, parse func([]byte) (T, error)) (*tensor.Tensor, error) {
	var values []T
	shape, err := eachElement(text, func(token []byte) error {
		value, err := parse(token)
		if err != nil {
			return fmt.Errorf("element %d is %s, and should be %s", len(values), fault.Quote(string(token)), want)
		}
		values = append(values, value)
		return nil
	})
	if err != nil {
		return nil, err
	}
	parsed, err := tensor.New(values, shape...)
	if err != nil {
		return nil, errUneven
	}
	return parsed.Convert(dtype)
}

var errUneven = errors.New("the arrays should hold plain values, or arrays of one length")

// eachElement walks valid JSON without building it, since a tree of values takes 30 times its text.
func eachElement(text []byte, use func(token []byte) error) (shape []int, err error) {
	var counts []int // of the arrays that are open
	hasValues := false
	for at := 0; at < len(text); at++ {
		switch c := text[at]; c {
		case ',', ' ', '\t', '\r', '\n':
			continue
		case '{':
			return nil, errUneven
		case '[':
			if counts = append(counts, 0); len(counts) > len(shape) {
				if hasValues {
					return nil, errUneven
				}
				shape = append(shape, tensor.Dynamic)
			}
			continue
		case ']':
			axis := len(counts) - 1
			if shape[axis] != tensor.Dynamic && shape[axis] != counts[axis] {
				return nil, errUneven
			}
			shape[axis], counts = counts[axis], counts[:axis]
		default:
			end := tokenEnd(text, at)
			if len(counts) != len(shape) {
				return nil, errUneven
			}
			if err := use(text[at:end]); err != nil {
				return nil, err
			}
			at, hasValues = end-1, true
		}
		if len(counts) > 0 {
			counts[len(counts)-1]++
		}
	}
	return shape, nil
}

func tokenEnd(text []byte, start int) int {
	if text[start] != '"' {
		if length := bytes.IndexAny(text[start:], ",] \t\r\n"); length >= 0 {
			return start + length
		}
		return len(text)
	}
	end := start + 1
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			end++
		}
	}
	return end + 1
}

// parseData reads a tensor's data, which is flat or nested as its shape says.
func parseData(text json.RawMessage, dtype tensor.DType, shape []int) (*tensor.Tensor, error) {
	parsed, err := parseElements(text, dtype)
	if err != nil {
		return nil, err
	}
	if nesting := parsed.Shape(); len(nesting) > 1 && !slices.Equal(nesting, shape) {
		return nil, fmt.Errorf("the data is nested as %v, and the shape is %v", nesting, shape)
	}
	return parsed.Reshape(shape...)
}

// formatData returns a tensor's elements as a flat array. JSON has no NaN or infinity, so those are null.
func formatData(t *tensor.Tensor) (json.RawMessage, error) {
	switch t.DType() {
	case tensor.String:
		return formatAs[string](t)
	case tensor.Bool:
		return formatAs[bool](t)
	case tensor.Int64:
		return formatAs[int64](t)
	case tensor.Uint64:
		return formatAs[uint64](t)
	}
	format, bits := byte('g'), 32
	if t.DType() == tensor.Float64 {
		bits = 64
	} else if !t.DType().IsFloat() {
		format, bits = 'f', 64
	}
	text := []byte{'['}
	for i := range t.Len() {
		if i > 0 {
			text = append(text, ',')
		}
		if value := t.At(i); math.IsNaN(value) || math.IsInf(value, 0) {
			text = append(text, "null"...)
		} else {
			text = strconv.AppendFloat(text, value, format, -1, bits)
		}
	}
	return append(text, ']'), nil
}

func formatAs[T tensor.Element](t *tensor.Tensor) (json.RawMessage, error) {
	values, err := tensor.Data[T](t)
	if err != nil {
		return nil, err
	}
	return json.Marshal(append([]T{}, values...))
}
