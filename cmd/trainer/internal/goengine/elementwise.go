package goengine

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func unary(f func(float64) float64) operator {
	return define(1, "", func(c *call) (value, error) { return c.input(0).mapped(f), nil })
}

func binary(f func(x, y float64) float64) operator {
	return define(2, "", func(c *call) (value, error) {
		if c.opset < 7 && c.operator == "PRelu" {
			return value{}, errors.New("before operator set 7 it broadcasts in another way")
		}
		result, err := combine(c.input(0), c.input(1), f)
		if result.dtype.IsFloat() {
			return result, err
		}
		return result.mapped(math.Trunc), err
	})
}

func variadic(f func(x, y float64) float64) operator {
	return define(1, "", func(c *call) (result value, err error) {
		result = c.input(0)
		for _, other := range c.arguments[1:] {
			if other != nil && err == nil {
				result, err = combine(result, *other, f)
			}
		}
		return result, err
	})
}

func comparison(holds func(x, y float64) bool) operator {
	return define(2, "", func(c *call) (value, error) {
		result, err := combine(c.input(0), c.input(1), func(x, y float64) float64 { return either(holds(x, y), 1, 0) })
		result.dtype = tensor.Bool
		return result, err
	})
}

// where adds the two sides, each with 0 in place of what the condition does not pick.
func where(c *call) (value, error) {
	yes, yesErr := combine(c.input(1), c.input(0), func(x, condition float64) float64 { return either(condition != 0, x, 0) })
	no, noErr := combine(c.input(2), c.input(0), func(x, condition float64) float64 { return either(condition != 0, 0, x) })
	if err := cmp.Or(yesErr, noErr); err != nil {
		return value{}, err
	}
	return combine(yes, no, add)
}

func either(condition bool, yes, no float64) float64 {
	if condition {
		return yes
	}
	return no
}

func add(x, y float64) float64      { return x + y }
func subtract(x, y float64) float64 { return x - y }
func multiply(x, y float64) float64 { return x * y }
func divide(x, y float64) float64   { return x / y }

func leaky(x, slope float64) float64 { return either(x < 0, slope*x, x) }

func leakyRelu(c *call) (value, error) {
	alpha := c.float("alpha", 0.01)
	return c.input(0).mapped(func(x float64) float64 { return leaky(x, alpha) }), nil
}

func elu(c *call) (value, error) { return exponentialUnit(c.input(0), c.float("alpha", 1), 1), nil }

func selu(c *call) (value, error) {
	return exponentialUnit(c.input(0), c.float("alpha", 1.6732632), c.float("gamma", 1.050701)), nil
}

func exponentialUnit(v value, alpha, gamma float64) value {
	return v.mapped(func(x float64) float64 { return gamma * (max(x, 0) + alpha*math.Expm1(min(x, 0))) })
}

func hardSigmoid(c *call) (value, error) {
	alpha, beta := c.float("alpha", 0.2), c.float("beta", 0.5)
	return c.input(0).mapped(func(x float64) float64 { return min(max(alpha*x+beta, 0), 1) }), nil
}

func gelu(c *call) (value, error) {
	switch form := attribute(c, "approximate", "none"); form {
	case "none":
		return c.input(0).mapped(func(x float64) float64 { return x / 2 * math.Erfc(-x/math.Sqrt2) }), nil
	case "tanh":
		return c.input(0).mapped(func(x float64) float64 {
			return x / 2 * (1 + math.Tanh(math.Sqrt2/math.SqrtPi*(x+0.044715*x*x*x)))
		}), nil
	default:
		return value{}, fmt.Errorf("%q is not an approximation", form)
	}
}

func clip(c *call) (value, error) {
	bounds := [2]float64{c.float("min", float32(math.Inf(-1))), c.float("max", float32(math.Inf(1)))}
	for i := range bounds {
		if bound, ok := c.optional(i + 1); ok {
			if len(bound.data) != 1 {
				return value{}, fmt.Errorf("a bound has the shape %v", bound.shape)
			}
			bounds[i] = bound.data[0]
		}
	}
	return c.input(0).mapped(func(x float64) float64 { return min(max(x, bounds[0]), bounds[1]) }), nil
}
