package rules

import "github.com/onnxtrain/onnxtrain/graph/internal/autodiff"

// flat lists the operators that take floats, and whose results do not follow them smoothly.
var flat = []string{
	"Ceil", "Floor", "Round", "Sign", "Hardmax",
	"ArgMax", "ArgMin", "NonZero", "NonMaxSuppression", "IsInf", "IsNaN",
	"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual",
	"Shape", "Size", "SequenceLength", "OptionalHasElement", "EyeLike", "MelWeightMatrix",
	"Multinomial", "com.microsoft.GatherBlockQuantized",
	"ai.onnx.ml.Binarizer", "ai.onnx.ml.LabelEncoder", "ai.onnx.ml.OneHotEncoder",
}

// refused lists, by reason, the operators that no gradient can pass.
var refused = map[string][]string{
	"it fuses quantisation in a form that has no gradient: quantise the model dynamically or in the QDQ format, without fusing": {
		"QLinearConv", "QLinearMatMul", "com.microsoft.DynamicQuantizeLSTM", "com.microsoft.QAttention", "com.microsoft.QGemm",
	},
	"decision trees are piecewise constant, so they have no useful gradient": {
		"ai.onnx.ml.TreeEnsemble", "ai.onnx.ml.TreeEnsembleClassifier", "ai.onnx.ml.TreeEnsembleRegressor",
	},
}

func gradientFree() autodiff.Table {
	table := autodiff.Table{}
	for _, name := range flat {
		table[name] = operator{Flat: true}
	}
	for reason, names := range refused {
		for _, name := range names {
			table[name] = operator{Refusal: reason}
		}
	}
	return table
}
