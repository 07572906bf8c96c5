package rules_test

import (
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/gradcheck"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

var productCases = cases{
	"Gemm": func(d *draw) *ir.Value {
		m, k, n := d.Batch(), d.Size(1, 4), d.Size(1, 4)
		flags := gradcheck.Pick(d, 0, 1, 2, 3)
		a, b := d.Weight(oriented(flags&1, m, k)...), d.Weight(oriented(flags>>1, k, n)...)
		y := op("Gemm", a, b, maybe(d, d.Weight(d.Broadcast([]int{m, n})...)))
		return y.With("transA", flags&1).With("transB", flags>>1).With("alpha", d.Float(0.5, 2)).With("beta", d.Float(0.5, 2))
	},
	"MatMul": func(d *draw) *ir.Value {
		batch, k := d.Shape(d.Int(0, 2)), d.Size(1, 4)
		return d.Weight(append(d.Broadcast(batch), d.Size(1, 3), k)...).MatMul(d.Weight(append(d.Broadcast(batch), k, d.Size(1, 3))...))
	},
	"MatMul/vector": func(d *draw) *ir.Value {
		k := d.Size(1, 4)
		shapes := gradcheck.Pick(d, [2][]int{{k}, {k}}, [2][]int{{k}, {k, 2}}, [2][]int{{k}, {3, k, 2}}, [2][]int{{2, k}, {k}}, [2][]int{{3, 2, k}, {k}})
		return d.Weight(shapes[0]...).MatMul(d.Weight(shapes[1]...))
	},
	"MatMul/transposed": func(d *draw) *ir.Value {
		return d.Weight(append(d.Shape(d.Int(1, 3)), 3)...).MatMul(op("Transpose", d.Weight(2, 3)))
	},
	"com.microsoft.FusedMatMul": func(d *draw) *ir.Value {
		operand := func(rows, columns int) (*ir.Value, int, int) {
			transpose, batch := d.Int(0, 1), d.Int(0, 1)
			matrix := oriented(transpose, rows, columns)
			if batch == 1 {
				return d.Weight(matrix[0], 2, 3, matrix[1]), transpose, batch
			}
			return d.Weight(2, 3, matrix[0], matrix[1]), transpose, batch
		}
		a, transA, batchA := operand(d.Batch(), 4)
		b, transB, batchB := operand(4, 2)
		return op("com.microsoft.FusedMatMul", a, b).With("alpha", d.Float(0.5, 2)).
			With("transA", transA).With("transB", transB).With("transBatchA", batchA).With("transBatchB", batchB)
	},
	"com.microsoft.FusedGemm": func(d *draw) *ir.Value {
		y := op("com.microsoft.FusedGemm", d.Weight(d.Batch(), 3), d.Weight(2, 3), d.Weight(2)).With("transB", 1)
		if d.Bool() {
			return y.With("activation", "LeakyRelu").With("activation_alpha", 0.3)
		}
		return y.With("activation", gradcheck.Pick(d, "Relu", "Tanh", "Sigmoid"))
	},
	"com.microsoft.FusedConv": func(d *draw) *ir.Value {
		activation := gradcheck.Pick(d, "Relu", "LeakyRelu", "Clip", "HardSigmoid", "Sigmoid")
		y := op("com.microsoft.FusedConv", d.Weight(d.Batch(), 2, 3, 3), d.Weight(2, 2, 2, 2), d.Weight(2), maybe(d, d.Weight(d.Batch(), 2, 2, 2)))
		if parameters, ok := map[string][]float64{"LeakyRelu": {0.3}, "Clip": {-1, 2}, "HardSigmoid": {0.1, 0.4}}[activation]; ok {
			y.With("activation_params", parameters)
		}
		return y.With("activation", activation)
	},
	"Einsum/products": einsum("ij,jk->ik", "bhid,bhjd->bhij", "i,j->ij", "i,i", "ij,jk,kl->li", "kj, ji"),
	"Einsum/sums":     einsum("ij->ji", "ijk->j", "ij,k->i", "ij->", "ij,->ij", "aB,Bc"),
	"Einsum/diagonal": einsum("ii->i", "ii", "iij->j", "bii,bj->ij", "iji,j->i", "...ii->...i"),
	"Einsum/ellipsis": einsum("...ij,...jk->...ik", "...i,ij->...j", "i...j,j->...", "...ij,...j", "...,...->...", "b...c,c->b..."),
	"Det": func(d *draw) *ir.Value {
		size := gradcheck.Pick(d, 1, 2, 3, 9, d.Free(2, 3))
		x := d.WeightIn(-0.3, 0.3, append(d.Shape(d.Int(0, 2)), size, size)...)
		index := ir.Iota(x.Dim(-1))
		return op("Det", x.Add(index.Unsqueeze(1).Equal(index).Float()))
	},
	"Det/singular": func(d *draw) *ir.Value {
		return op("Det", d.Weight(3, 3).Mul(ir.Floats(1, 0, 1)).Add(d.WeightIn(0, 0, 3, 3)))
	},
}

func oriented(transposed, rows, columns int) []int {
	if transposed != 0 {
		return []int{columns, rows}
	}
	return []int{rows, columns}
}

func einsum(equations ...string) gradcheck.Case {
	return func(d *draw) *ir.Value {
		equation := gradcheck.Pick(d, equations...)
		left, _, _ := strings.Cut(strings.NewReplacer(" ", "", "...", ".").Replace(equation), "->")
		sizes, ellipsis := map[rune]int{}, d.Shape(d.Int(1, 2))
		var operands []*ir.Value
		for term := range strings.SplitSeq(left, ",") {
			var dims []int
			for _, label := range term {
				if label == '.' {
					stretched := d.Broadcast(ellipsis)
					dims = append(append(dims, ellipsis[:len(ellipsis)-len(stretched)]...), stretched...)
					continue
				}
				if sizes[label] == 0 {
					sizes[label] = d.Size(2, 3)
				}
				dims = append(dims, sizes[label])
			}
			operands = append(operands, d.Weight(dims...))
		}
		return op("Einsum", operands...).With("equation", equation)
	}
}

var lossCases = cases{
	"NegativeLogLikelihoodLoss": func(d *draw) *ir.Value { return classLoss(d, "NegativeLogLikelihoodLoss") },
	"SoftmaxCrossEntropyLoss": func(d *draw) *ir.Value {
		loss := classLoss(d, "SoftmaxCrossEntropyLoss")
		if d.Bool() {
			d.Also(loss.Producer.Out(1))
		}
		return loss
	},
}

func classLoss(d *draw, operator string) *ir.Value {
	reduction, rest := gradcheck.Pick(d, "mean", "sum", "none"), d.Shape(d.Int(0, 2))
	labels := d.Indices(0, 3, append([]int{7}, rest...)...)
	loss := op(operator, d.Weight(append([]int{7, 4}, rest...)...), labels, maybe(d, d.WeightIn(0.5, 2, 4)))
	if d.Bool() {
		loss.With("ignore_index", 2)
	}
	return loss.With("reduction", reduction)
}

var signalCases = cases{
	"DFT": func(d *draw) *ir.Value {
		kind := gradcheck.Pick(d, "real", "complex", "onesided", "inverse")
		parts := map[string]int{"real": 1, "complex": 2, "onesided": 1, "inverse": d.Int(1, 2)}[kind]
		x := d.Weight(d.Batch(), d.Size(3, 6), d.Size(3, 5), parts)
		y := op("DFT", x, maybe(d, ir.Int(d.Int(3, 7))), ir.Int(gradcheck.Pick(d, 1, 2, -2, -3)))
		if kind == "onesided" || kind == "inverse" {
			y.With(kind, 1)
		}
		return y
	},
	"DFT/to real": func(d *draw) *ir.Value {
		bins := d.Int(3, 5)
		x := d.Weight(d.Batch(), bins, 2)
		return op("DFT", x, maybe(d, ir.Int(2*bins-d.Int(1, 2))), ir.Int(1)).With("inverse", 1).With("onesided", 1)
	},
	"STFT": func(d *draw) *ir.Value {
		length := d.Int(3, 6)
		x := d.Weight(d.Batch(), d.Size(8, 12), 1)
		return op("STFT", x, ir.Int(d.Int(1, 3)), maybe(d, d.Weight(length)), ir.Int(length)).With("onesided", d.Int(0, 1))
	},
}

var classicalCases = cases{
	"ai.onnx.ml.Scaler": func(d *draw) *ir.Value {
		count := gradcheck.Pick(d, 1, 3)
		return op("ai.onnx.ml.Scaler", d.Weight(d.Batch(), 3)).With("offset", floats(d, count)).With("scale", floats(d, count))
	},
	"ai.onnx.ml.Imputer": func(d *draw) *ir.Value {
		x := d.Mask(d.Batch(), 3).Where(d.Weight(d.Batch(), 3), ir.Float(7))
		return op("ai.onnx.ml.Imputer", x).With("replaced_value_float", 7.0).With("imputed_value_floats", floats(d, 3))
	},
	"ai.onnx.ml.Normalizer": func(d *draw) *ir.Value {
		x := d.Weight(d.Batch(), 3).Add(ir.Floats(3, 0, 0))
		return op("ai.onnx.ml.Normalizer", x).With("norm", gradcheck.Pick(d, "MAX", "L1", "L2"))
	},
	"ai.onnx.ml.ArrayFeatureExtractor": func(d *draw) *ir.Value {
		return op("ai.onnx.ml.ArrayFeatureExtractor", d.Weight(append(d.Shape(d.Int(0, 2)), 4)...), d.Indices(0, 3, 3))
	},
	"ai.onnx.ml.FeatureVectorizer": func(d *draw) *ir.Value {
		y := op("ai.onnx.ml.FeatureVectorizer", d.Weight(d.Batch(), 3), d.Weight(d.Batch(), 2))
		return y.With("inputdimensions", d.Ints(2, 2, 3))
	},
	"ai.onnx.ml.LinearRegressor": func(d *draw) *ir.Value {
		targets := d.Int(1, 3)
		y := op("ai.onnx.ml.LinearRegressor", d.Weight(d.Batch(), 4)).With("targets", targets)
		return y.With("coefficients", floats(d, 4*targets)).With("intercepts", floats(d, targets))
	},
	"ai.onnx.ml.LinearClassifier": func(d *draw) *ir.Value {
		classes := d.Int(2, 3)
		labels := op("ai.onnx.ml.LinearClassifier", d.Weight(d.Batch(), 4)).With("classlabels_ints", ir.Span(0, classes))
		labels.With("coefficients", floats(d, 4*classes)).With("intercepts", floats(d, classes))
		return labels.With("post_transform", gradcheck.Pick(d, "NONE", "LOGISTIC", "SOFTMAX")).Producer.Out(1)
	},
}

func floats(d *draw, count int) []float64 {
	values := make([]float64, count)
	for i := range values {
		values[i] = d.Float(-1, 1)
	}
	return values
}
