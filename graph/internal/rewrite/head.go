package rewrite

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The ways to pool a value into one vector for each example.
const (
	PoolMean    = "mean"
	PoolFirst   = "first"
	PoolAverage = "average"
	PoolNone    = "none"
)

// Head describes a fresh linear layer.
type Head struct {
	// Value is where the model is cut, with the shape that it has there.
	Value   tensor.Spec
	Pool    string
	Mask    string
	Outputs int
	Seed    uint64
}

// AddHead replaces whatever follows a value with pooling and a linear layer, and returns the names
// of the layer's weights.
func AddHead(model *onnxpb.ModelProto, head Head) (*onnxpb.ModelProto, []string, error) {
	e := edit(model)
	features := head.Value.Name
	if e.hasOtherFloats() {
		features = e.cast(features, tensor.Float32)
	}
	features, shape, err := e.pool(features, head)
	if err != nil {
		return nil, nil, err
	}
	width := shape[len(shape)-1]
	if width < 1 {
		return nil, nil, fmt.Errorf("a layer needs a fixed width, which %v does not have", head.Value)
	}
	const maxOutputs = 1 << 22
	if limit := min(maxOutputs, onnxfile.MaxFileBytes/4/width); head.Outputs > limit {
		return nil, nil, fmt.Errorf("graph.Head.Outputs is %d, and the limit for a layer from %v is %d", head.Outputs, head.Value, limit)
	}
	e.graph.Output = []*onnxpb.ValueInfoProto{{Name: &features}}
	e.prune() // first, so that the old head's names are free

	random := rand.New(rand.NewPCG(head.Seed, headStream))
	weight := e.initializer("head.weight", uniform(random, width, width, head.Outputs))
	bias := e.initializer("head.bias", uniform(random, width, head.Outputs))
	output := tensor.Spec{Name: e.fresh("output"), DType: tensor.Float32, Shape: shape, DimNames: head.Value.DimNames}
	output.Shape[len(shape)-1] = head.Outputs
	if len(shape) == 2 {
		e.addAs(output.Name, "Gemm", []string{features, weight, bias})
	} else {
		e.addAs(output.Name, "Add", []string{e.add("MatMul", []string{features, weight}), bias})
	}
	e.graph.Output = []*onnxpb.ValueInfoProto{onnxfile.Declare(output)}
	edited, err := e.finish()
	return edited, []string{weight, bias}, err
}

// hasOtherFloats reports whether any value of the model may be of a float type besides float32.
func (e *editor) hasOtherFloats() bool {
	other := func(dtype tensor.DType) bool { return dtype.IsFloat() && dtype != tensor.Float32 }
	for _, t := range onnxfile.Tensors(e.model) {
		if other(tensor.DType(t.GetDataType())) {
			return true
		}
	}
	return slices.ContainsFunc(onnxfile.Inputs(e.graph), func(input tensor.Spec) bool { return other(input.DType) }) ||
		slices.ContainsFunc(e.graph.Node, func(node *onnxpb.NodeProto) bool { return other(tensor.DType(onnxfile.Attribute(node, "to").GetI())) })
}

// pool returns the features and their shape, whose last axis the layer reads.
func (e *editor) pool(value string, head Head) (string, []int, error) {
	shape := slices.Clone(head.Value.Shape)
	pool := head.Pool
	if pool == "" {
		pool = []string{PoolNone, PoolNone, PoolNone, PoolMean, PoolAverage}[min(len(shape), 4)]
	}
	if head.Mask != "" && pool != PoolMean {
		return "", nil, fmt.Errorf("a mask applies only to the pool %q, not to %q", PoolMean, pool)
	}
	switch {
	case !slices.Contains([]string{PoolMean, PoolFirst, PoolAverage, PoolNone}, pool):
		return "", nil, fmt.Errorf("the pool %q is none of %s, %s, %s and %s", pool, PoolMean, PoolFirst, PoolAverage, PoolNone)
	case pool == PoolNone && len(shape) > 2 && !slices.ContainsFunc(shape[2:], func(dim int) bool { return dim != 1 }):
		return e.add("Flatten", []string{value}), shape[:2], nil // a map that the model has pooled already
	case pool == PoolNone && len(shape) >= 2:
		return value, shape, nil
	case pool == PoolAverage && len(shape) >= 3:
		return e.add("Flatten", []string{e.add("GlobalAveragePool", []string{value})}), shape[:2], nil
	case pool == PoolFirst && len(shape) == 3:
		first := e.constant("first", tensor.Scalar[int64](0))
		return e.add("Gather", []string{value, first}, intAttribute("axis", 1)), []int{shape[0], shape[2]}, nil
	case pool == PoolMean && len(shape) == 3:
		mean, err := e.meanOverTokens(value, head.Mask)
		return mean, []int{shape[0], shape[2]}, err
	default:
		return "", nil, fmt.Errorf("the pool %q does not fit %v: %s and %s take [batch, tokens, features], "+
			"%s takes [batch, channels, ...], and %s takes [batch, ..., features]",
			pool, head.Value, PoolMean, PoolFirst, PoolAverage, PoolNone)
	}
}

func (e *editor) meanOverTokens(value, mask string) (string, error) {
	var masks []string
	for _, input := range onnxfile.Inputs(e.graph) {
		named := input.Name == mask || mask == "" && strings.Contains(strings.ToLower(input.Name), "mask")
		if named && (input.Shape == nil || len(input.Shape) == 2) {
			masks = append(masks, input.Name)
		}
	}
	switch {
	case len(masks) > 1:
		return "", fmt.Errorf("the inputs %q could each be the mask: name one", masks)
	case len(masks) == 0 && mask != "":
		return "", fmt.Errorf("the mask must be an input of the shape [batch, tokens], and %q is not", mask)
	case len(masks) == 0:
		return e.addWithAxes("ReduceMean", value, []int64{1}, intAttribute("keepdims", 0)), nil
	}
	kept := e.cast(masks[0], tensor.Float32)
	tiny := e.constant("tiny", tensor.Scalar[float32](1e-9)) // a row that is all padding gives 0, not NaN
	count := e.add("Add", []string{e.addWithAxes("ReduceSum", kept, []int64{1}), tiny})
	shares := e.addWithAxes("Unsqueeze", e.add("Div", []string{kept, count}), []int64{1})
	return e.add("Flatten", []string{e.add("MatMul", []string{shares, value})}), nil
}

// Each rewrite draws from its own random stream, so that one seed can serve both.
const headStream, adapterStream = 1, 2

// uniform draws weights within ±1/√fanIn, as PyTorch does for a linear layer.
func uniform(random *rand.Rand, fanIn int, shape ...int) *tensor.Tensor {
	t := zeros(shape...)
	values, bound := t.Float32s(), 1/math.Sqrt(float64(fanIn))
	for i := range values {
		values[i] = float32((2*random.Float64() - 1) * bound)
	}
	return t
}

func zeros(shape ...int) *tensor.Tensor {
	return tensor.MustNew(make([]float32, tensor.Elements(shape)), shape...)
}
