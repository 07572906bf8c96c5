package goengine

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

type operator struct {
	// required counts the inputs that must be present.
	required int
	// attributes lists those that run honours. A node with any other is refused.
	attributes []string
	run        func(*call) (value, error)
}

func define(required int, attributes string, run func(*call) (value, error)) operator {
	return operator{required, strings.Fields(attributes), run}
}

var operators = map[string]operator{
	"Gemm":               define(2, "alpha beta transA transB", gemm),
	"MatMul":             define(2, "", matMul),
	"BatchNormalization": define(5, "epsilon momentum training_mode", batchNormalization),
	"LayerNormalization": define(2, "axis epsilon stash_type", layerNormalization),
	"ReduceMean":         define(1, "axes keepdims noop_with_empty_axes", reduceMean),
	"ReduceSum":          define(1, "axes keepdims noop_with_empty_axes", reduceSum),
	"Softmax":            define(1, "axis", softmax),
	"LogSoftmax":         define(1, "axis", logSoftmax),

	"Add":   binary(add),
	"Sub":   binary(subtract),
	"Mul":   binary(multiply),
	"Div":   binary(divide),
	"Pow":   binary(math.Pow),
	"PRelu": binary(leaky),
	"Min":   variadic(math.Min),
	"Max":   variadic(math.Max),

	"Equal":   comparison(func(x, y float64) bool { return x == y }),
	"Less":    comparison(func(x, y float64) bool { return x < y }),
	"Greater": comparison(func(x, y float64) bool { return x > y }),
	"Not":     unary(func(x float64) float64 { return 1 - x }),
	"Where":   define(3, "", where),

	"Abs":        unary(math.Abs),
	"Neg":        unary(func(x float64) float64 { return -x }),
	"Exp":        unary(math.Exp),
	"Log":        unary(math.Log),
	"Sqrt":       unary(math.Sqrt),
	"Reciprocal": unary(func(x float64) float64 { return 1 / x }),
	"Sin":        unary(math.Sin),
	"Cos":        unary(math.Cos),
	"Erf":        unary(math.Erf),
	"Tanh":       unary(math.Tanh),
	"Relu":       unary(func(x float64) float64 { return max(x, 0) }),
	"Sigmoid":    unary(func(x float64) float64 { return 1 / (1 + math.Exp(-x)) }),
	"Softplus":   unary(func(x float64) float64 { return max(x, 0) + math.Log1p(math.Exp(-math.Abs(x))) }),
	"HardSwish":  unary(func(x float64) float64 { return x * min(max(x/6+0.5, 0), 1) }),

	"LeakyRelu":   define(1, "alpha", leakyRelu),
	"Elu":         define(1, "alpha", elu),
	"Selu":        define(1, "alpha gamma", selu),
	"HardSigmoid": define(1, "alpha beta", hardSigmoid),
	"Gelu":        define(1, "approximate", gelu),
	"Clip":        define(1, "min max", clip),

	"Constant":  define(0, "value value_float value_floats value_int value_ints", constant),
	"Identity":  define(1, "", identity),
	"Dropout":   define(1, "ratio seed", identity),
	"Cast":      define(1, "to saturate", cast),
	"Shape":     define(1, "start end", shapeOf),
	"Reshape":   define(2, "allowzero", reshape),
	"Flatten":   define(1, "axis", flatten),
	"Squeeze":   define(1, "axes", squeeze),
	"Unsqueeze": define(1, "axes", unsqueeze),
	"Transpose": define(1, "perm", transpose),
	"Concat":    define(1, "axis", concat),
	"Gather":    define(2, "axis", gather),
}

// call is one run of a node.
type call struct {
	*operation
	opset int
	// arguments holds nil for an optional input that is left out.
	arguments []*value
	// err is the first attribute that was found to have the wrong type.
	err error
}

func (c *call) run() (value, error) {
	op := operators[c.operator]
	if len(c.arguments) < op.required || slices.Contains(c.arguments[:op.required], nil) {
		return value{}, fmt.Errorf("it needs %d inputs", op.required)
	}
	result, err := op.run(c)
	return result, errors.Join(c.err, err)
}

func (c *call) input(i int) value { return *c.arguments[i] }

func (c *call) optional(i int) (value, bool) {
	if i >= len(c.arguments) || c.arguments[i] == nil {
		return value{}, false
	}
	return c.input(i), true
}

func attribute[T any](c *call, name string, otherwise T) T {
	stored, ok := c.attributes[name]
	if !ok {
		return otherwise
	}
	typed, ok := stored.(T)
	if !ok && c.err == nil {
		c.err = fmt.Errorf("its attribute %q is %T, want %T", name, stored, otherwise)
	}
	return typed
}

func (c *call) float(name string, otherwise float32) float64 {
	return float64(attribute(c, name, otherwise))
}

func (c *call) integer(name string, otherwise int) int {
	return int(attribute(c, name, int64(otherwise)))
}

// axes returns distinct axes, counted from the front. Depending on the operator set, they are an
// attribute or the second input.
func (c *call) axes(name string, rank int) ([]int, error) {
	axes := c.listed(name)
	for i := range axes {
		var err error
		if axes[i], err = normalAxis(axes[i], rank); err != nil {
			return nil, err
		}
		if slices.Contains(axes[:i], axes[i]) {
			return nil, fmt.Errorf("axis %d is repeated", axes[i])
		}
	}
	return axes, nil
}

func (c *call) listed(name string) (list []int) {
	if input, ok := c.optional(1); ok {
		return input.integers()
	}
	for _, n := range attribute[[]int64](c, name, nil) {
		list = append(list, int(n))
	}
	return list
}
