package ir

import "github.com/onnxtrain/onnxtrain/tensor"

// Add returns v + w.
func (v *Value) Add(w *Value) *Value {
	return arithmetic("Add", v, w, func(a, b int) int { return a + b })
}

// Sub returns v - w.
func (v *Value) Sub(w *Value) *Value {
	return arithmetic("Sub", v, w, func(a, b int) int { return a - b })
}

// Mul returns v * w.
func (v *Value) Mul(w *Value) *Value {
	return arithmetic("Mul", v, w, func(a, b int) int { return a * b })
}

// Scale returns v times a number.
func (v *Value) Scale(factor float64) *Value {
	if factor == 1 {
		return v
	}
	return v.Mul(Float(factor))
}

// Plus returns v plus a number.
func (v *Value) Plus(term float64) *Value {
	if term == 0 {
		return v
	}
	return v.Add(Float(term))
}

// Square returns v * v.
func (v *Value) Square() *Value { return v.Mul(v) }

// Where returns a where v is true and b elsewhere.
func (v *Value) Where(a, b *Value) *Value { return Op("Where", v, a, b) }

// Cast returns v as another type.
func (v *Value) Cast(dtype tensor.DType) *Value {
	if v.DType == dtype {
		return v
	}
	if data := v.Constant(); data != nil {
		if converted, err := data.Convert(dtype); err == nil {
			return Const(converted)
		}
	}
	return Op("Cast", v).With("to", dtype)
}

// Float returns v as float32. True becomes 1.
func (v *Value) Float() *Value { return v.Cast(tensor.Float32) }

// Div returns v / w.
func (v *Value) Div(w *Value) *Value { return Op("Div", v, w) }

// Pow returns v to the power w.
func (v *Value) Pow(w *Value) *Value { return Op("Pow", v, w) }

// Max returns the larger of v and w.
func (v *Value) Max(w *Value) *Value { return Op("Max", v, w) }

// Min returns the smaller of v and w.
func (v *Value) Min(w *Value) *Value { return Op("Min", v, w) }

// MatMul returns the matrix product of v and w.
func (v *Value) MatMul(w *Value) *Value { return Op("MatMul", v, w) }

// Equal returns v == w.
func (v *Value) Equal(w *Value) *Value { return Op("Equal", v, w) }

// Greater returns v > w.
func (v *Value) Greater(w *Value) *Value { return Op("Greater", v, w) }

// GreaterOrEqual returns v >= w.
func (v *Value) GreaterOrEqual(w *Value) *Value { return Op("GreaterOrEqual", v, w) }

// Less returns v < w.
func (v *Value) Less(w *Value) *Value { return Op("Less", v, w) }

// LessOrEqual returns v <= w.
func (v *Value) LessOrEqual(w *Value) *Value { return Op("LessOrEqual", v, w) }

// And returns v && w.
func (v *Value) And(w *Value) *Value { return Op("And", v, w) }

// Or returns v || w.
func (v *Value) Or(w *Value) *Value { return Op("Or", v, w) }

// Not returns !v.
func (v *Value) Not() *Value { return Op("Not", v) }

// Neg returns -v.
func (v *Value) Neg() *Value { return Op("Neg", v) }

// Abs returns |v|.
func (v *Value) Abs() *Value { return Op("Abs", v) }

// Reciprocal returns 1 / v.
func (v *Value) Reciprocal() *Value { return Op("Reciprocal", v) }

// Sqrt returns the square root of v.
func (v *Value) Sqrt() *Value { return Op("Sqrt", v) }

// Exp returns e to the power v.
func (v *Value) Exp() *Value { return Op("Exp", v) }

// Log returns the natural logarithm of v.
func (v *Value) Log() *Value { return Op("Log", v) }

// Sigmoid returns the logistic function of v.
func (v *Value) Sigmoid() *Value { return Op("Sigmoid", v) }

// Tanh returns the hyperbolic tangent of v.
func (v *Value) Tanh() *Value { return Op("Tanh", v) }

// Gemm returns the product of two matrices, each perhaps transposed first.
func Gemm(a, b *Value, transposeA, transposeB bool) *Value {
	product := Op("Gemm", a, b)
	if transposeA {
		product.With("transA", 1)
	}
	if transposeB {
		product.With("transB", 1)
	}
	return product
}

// arithmetic computes at once on int64 constants of one shape, so static sizes cost no nodes.
func arithmetic(op string, v, w *Value, apply func(a, b int) int) *Value {
	if v.DType != tensor.Int64 || w.DType != tensor.Int64 || v.Rank() != 1 || w.Rank() != 1 {
		return Op(op, v, w)
	}
	left, leftKnown := v.ConstInts()
	right, rightKnown := w.ConstInts()
	if !leftKnown || !rightKnown || len(left) != len(right) {
		return Op(op, v, w)
	}
	for i := range left {
		left[i] = apply(left[i], right[i])
	}
	return Ints(left...)
}
