package ir

import (
	"strconv"

	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Words returns the elements of a constant as text, with numbers in decimal. It is nil for any other value.
func (v *Value) Words() []string {
	if data := v.Constant(); data != nil {
		return wordsOf(data)
	}
	return storedWords(v.Source().Opaque)
}

// Words is like [Value.Words] for the first of these attributes that is set.
func (n *Node) Words(names ...string) []string {
	for _, name := range names {
		switch list := n.Attributes[name].(type) {
		case []string:
			return n.Texts(name)
		case []int:
			return wordsOf(tensor.Vector(convert[int64](list)...))
		case []float64:
			return wordsOf(tensor.Vector(convert[float32](list)...))
		case *tensor.Tensor:
			return wordsOf(list)
		case *onnxpb.AttributeProto:
			return storedWords(list.GetT())
		}
	}
	return nil
}

func storedWords(stored *onnxpb.TensorProto) []string {
	var words []string
	for _, text := range stored.GetStringData() {
		words = append(words, string(text))
	}
	return words
}

func wordsOf(data *tensor.Tensor) []string {
	var words []string
	if data.DType().IsFloat() {
		for _, value := range data.Float32s() {
			words = append(words, strconv.FormatFloat(float64(value), 'f', -1, 32))
		}
		return words
	}
	for _, value := range IntsOf(data) {
		words = append(words, strconv.Itoa(value))
	}
	return words
}
