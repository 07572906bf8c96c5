package serve

import (
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestDataKeepsEveryValueOfItsType(t *testing.T) {
	for datatype, text := range map[string]string{
		"BOOL": `[true,false]`, "BYTES": `["a,]\\\"[","é"]`, "INT8": `[-128,127]`, "UINT32": `[0,4294967295]`,
		"INT64": `[-9223372036854775808,9007199254740993]`, "UINT64": `[0,18446744073709551615]`,
		"FP16": `[0.5,65504]`, "BF16": `[1.5,-2]`, "FP32": `[0.1,3.4028235e+38]`, "FP64": `[0.30000000000000004,5e-324]`,
	} {
		dtype, _ := parseDatatype(datatype)
		value, err := parseData([]byte(text), dtype, []int{2, 1})
		if err != nil {
			t.Fatalf("%s: %v", datatype, err)
		}
		if got, err := formatData(value); string(got) != text || value.DType() != dtype {
			t.Errorf("%s %s became %v %s, %v", datatype, text, value, got, err)
		}
	}
	if got, _ := formatData(tensor.Vector(math.NaN(), math.Inf(1))); string(got) != "[null,null]" {
		t.Errorf("got %s", got)
	}
	if _, err := parseData([]byte(`[[1,2],[3,4],[5,6]]`), tensor.Float32, []int{2, 3}); err == nil {
		t.Error("data that is nested the other way round was taken")
	}
}

// shapeOf is the plain way to do what parseElements does.
func shapeOf(value any) (shape []int, numbers []float64, ok bool) {
	items, isList := value.([]any)
	if number, isNumber := value.(float64); !isList {
		return nil, []float64{number}, isNumber
	}
	for i, item := range items {
		inner, more, ok := shapeOf(item)
		if !ok || i > 0 && !slices.Equal(inner, shape) {
			return nil, nil, false
		}
		shape, numbers = inner, append(numbers, more...)
	}
	return append([]int{len(items)}, shape...), numbers, true
}

func FuzzElementsAreReadAsEncodingJSONReadsThem(f *testing.F) {
	for _, seed := range []string{
		`1`, `[]`, `[[],[]]`, " [ [1 ,2],\n[3,-4e1] ]", `[[1,2,3],[4]]`, `[1,[2]]`, `[[1],2]`, `[[],1]`, `[1,[]]`, `[[1],[[]]]`, `[[[]],[]]`, `["1\\"]`, `[{"a":[1]}]`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var value any
		if json.Unmarshal(text, &value) != nil {
			return
		}
		shape, numbers, even := shapeOf(value)
		got, err := parseElements(text, tensor.Float64)
		if even != (err == nil) {
			t.Fatalf("%s: even is %v, and the error %v", text, even, err)
		}
		if values, _ := tensor.Data[float64](got); even && (!slices.Equal(got.Shape(), shape) || !slices.Equal(values, numbers)) {
			t.Errorf("%s: got %v %v, want %v %v", text, got, values, shape, numbers)
		}
	})
}
