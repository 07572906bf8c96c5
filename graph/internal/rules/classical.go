package rules

import (
	"math"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

const linearNote = "With a row of coefficients and an intercept for each score, it becomes a Gemm that trains. Otherwise gradients only pass through."

// classical holds the operators of scikit-learn's exports that a gradient may pass through.
var classical = autodiff.Table{
	"ai.onnx.ml.Scaler": gradient(func(c *call) *ir.Value {
		return c.DY.Mul(ir.Floats(c.Floats("scale")...)).ReshapeLike(c.X)
	}),
	"ai.onnx.ml.Imputer": gradient(func(c *call) *ir.Value {
		missing := ir.Op("IsNaN", c.X)
		if marker := c.Float("replaced_value_float", 0); !math.IsNaN(marker) {
			missing = c.X.Equal(ir.Float(marker))
		}
		return missing.Where(zero(), c.DY)
	}),
	"ai.onnx.ml.Normalizer": lowering(normalizer),
	"ai.onnx.ml.ArrayFeatureExtractor": lowering(func(c *call) *ir.Value {
		return asRows(c.X).Gather(-1, c.In(1).ReshapeTo(-1))
	}),
	"ai.onnx.ml.FeatureVectorizer": lowering(func(c *call) *ir.Value {
		columns := make([]*ir.Value, len(c.Inputs))
		for i, width := range c.Ints("inputdimensions") {
			rows := asRows(c.In(i).Float()).Flatten(1)
			columns[i] = resizeAxis(rows, 1, rows.Dim(1), ir.Ints(width))
		}
		return ir.Concat(1, columns...)
	}),
	"ai.onnx.ml.LinearRegressor": noted(linearNote, lowering(func(c *call) *ir.Value {
		return linearScores(c, c.Int("targets", 1))
	})),
	"ai.onnx.ml.LinearClassifier": {Note: linearNote, Lower: func(c *call) []*ir.Value {
		classes := len(c.Floats("intercepts"))
		if classes < 2 {
			return c.Refuse("it has one row of coefficients, and only a row for each class is supported")
		}
		return list(nil, linearScores(c, classes))
	}},
}

// asRows treats a vector as a single row.
func asRows(v *ir.Value) *ir.Value {
	if v.Rank() == 1 {
		return v.Unsqueeze(0)
	}
	return v
}

// normalizer leaves a row as it is where its norm is zero.
func normalizer(c *call) *ir.Value {
	reduction := map[string]string{"MAX": "ReduceMax", "L1": "ReduceL1", "L2": "ReduceL2"}[c.Text("norm", "MAX")]
	norm := c.X.Reduce(reduction, true, -1)
	return c.X.Div(norm.Equal(zero()).Where(one(), norm))
}

func linearScores(c *call, targets int) *ir.Value {
	scores := ir.Gemm(asRows(c.X), ir.Floats(c.Floats("coefficients")...).ReshapeTo(targets, -1), false, true)
	if intercepts := c.Floats("intercepts"); len(intercepts) == targets {
		scores = scores.Add(ir.Floats(intercepts...))
	}
	switch transform := c.Text("post_transform", "NONE"); {
	case transform == "NONE":
		return scores
	case transform == "LOGISTIC" && targets > 1:
		return scores.Sigmoid()
	case transform == "SOFTMAX" && targets > 1:
		return ir.Op("Softmax", scores)
	default:
		c.Refuse("its post_transform %s is not supported for %d scores", transform, targets)
		return nil
	}
}
