package rules_test

import (
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// spelling is a LayerNorm as exporters write it out. Most changes to it make another function.
type spelling struct {
	x, meanOf, varianceOf, power, epsilon, scale, bias *ir.Value
	meanAxes, varianceAxes                             []int
	keepsAxis, swapped                                 bool
	weight                                             func(dims ...int) *ir.Value
}

func (s spelling) value() *ir.Value {
	ordered := func(name string, a, b *ir.Value) *ir.Value {
		if s.swapped {
			return op(name, b, a)
		}
		return op(name, a, b)
	}
	centred := s.x.Sub(s.meanOf.MeanKeep(s.meanAxes...))
	squares := op("Pow", s.varianceOf.Sub(s.varianceOf.MeanKeep(-1)), s.power)
	deviation := ordered("Add", squares.Reduce("ReduceMean", s.keepsAxis, s.varianceAxes...), s.epsilon).Sqrt()
	return ordered("Add", ordered("Mul", centred.Div(deviation), s.scale), s.bias)
}

// side is the size of every axis, so that a wrong one still fits.
const side = 3

func spell(weight func(dims ...int) *ir.Value, change func(*spelling)) *ir.Value {
	x := weight(side, side, side)
	s := spelling{
		x: x, meanOf: x, varianceOf: x, power: ir.Float(2), epsilon: ir.Float(0.3), scale: weight(side), bias: weight(side),
		meanAxes: []int{-1}, varianceAxes: []int{-1}, keepsAxis: true, weight: weight,
	}
	change(&s)
	return s.value()
}

func isFused(t *testing.T, change func(*spelling)) (fused bool) {
	var inputs []*ir.Value
	y := spell(func(dims ...int) *ir.Value {
		example, err := tensor.Zeros(tensor.Float32, dims...)
		if err != nil {
			t.Fatal(err)
		}
		inputs = append(inputs, gradcheck.Fed(strconv.Itoa(len(inputs)), example))
		return inputs[len(inputs)-1]
	}, change)
	ir.Walk(gradcheck.DeriveSum(t, y, inputs...).Graph.Roots(), func(node *ir.Node) { fused = fused || node.Op == "LayerNormalization" })
	return fused
}

func TestOnlyALayerNormIsTakenForOne(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*spelling)
		want   bool
	}{
		"as exported":          {func(*spelling) {}, true},
		"operands swapped":     {func(s *spelling) { s.swapped = true }, true},
		"axis from the start":  {func(s *spelling) { s.meanAxes = []int{2} }, true},
		"mean of another axis": {func(s *spelling) { s.meanAxes = []int{1} }, false},
		"variance of two axes": {func(s *spelling) { s.varianceAxes = []int{-1, 1} }, false},
		"axis dropped":         {func(s *spelling) { s.keepsAxis = false }, false},
		"another's mean":       {func(s *spelling) { s.meanOf = s.x.Tanh() }, false},
		"another's variance":   {func(s *spelling) { s.varianceOf = s.x.Tanh() }, false},
		"fourth power":         {func(s *spelling) { s.power = ir.Float(4) }, false},
		"trained epsilon":      {func(s *spelling) { s.epsilon = s.weight().Exp() }, false},
		"one scale":            {func(s *spelling) { s.scale = s.weight(1) }, false},
		"a bias for each row":  {func(s *spelling) { s.bias = s.weight(side, 1) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			if got := isFused(t, c.change); got != c.want {
				t.Errorf("got fused %v, want %v", got, c.want)
			}
			gradcheck.Run(t, func(d *draw) *ir.Value { return spell(d.Weight, c.change) })
		})
	}
}
