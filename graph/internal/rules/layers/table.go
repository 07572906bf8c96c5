// Package layers holds the gradient rules of network layers: convolution, pooling, normalisation,
// resampling, dropout, recurrence and attention.
package layers

import "github.com/onnxtrain/onnxtrain/graph/internal/autodiff"

type call = autodiff.Call

const (
	firstMaximum    = "The first of equal maxima gets the gradient."
	dilatedPads     = "Windows that are dilated, or two or more apart, need explicit pads."
	straightThrough = "Straight through the rounding. Scales and integer weights do not train."
)

// Table returns the operators of this package.
func Table() autodiff.Table {
	return autodiff.Table{
		"Conv":          {Gradient: convGradient, Frozen: frozenConv},
		"ConvTranspose": {Gradient: convTransposeGradient},
		"DeformConv":    {Lower: lowerDeformConv},

		"AveragePool":       {Gradient: averagePoolGradient, Note: dilatedPads},
		"GlobalAveragePool": {Gradient: globalAveragePoolGradient},
		"GlobalLpPool":      {Gradient: globalLpPoolGradient},
		"GlobalMaxPool":     {Gradient: globalMaxPoolGradient, Note: firstMaximum},
		"LpPool":            {Gradient: lpPoolGradient, Note: dilatedPads},
		"MaxPool":           {Lower: poolBeforeRelu, Gradient: maxPoolGradient, Note: firstMaximum},
		"MaxUnpool":         {Gradient: maxUnpoolGradient, Note: "The last of the values with one index gets the gradient."},

		"BatchNormalization": {
			Rewrite: setBatchNormMode, Lower: foldIntoConv, Gradient: batchNormGradient,
			Note: "Frozen, or with the batch's statistics. The running variance is unbiased, as in PyTorch.",
		},
		"GroupNormalization":           {Lower: lowerGroupNorm},
		"InstanceNormalization":        {Gradient: instanceNormGradient},
		"LRN":                          {Lower: lowerLRN},
		"LayerNormalization":           {Gradient: layerNormGradient, Fuse: fuseRowNorm},
		"LpNormalization":              {Gradient: lpNormGradient},
		"MeanVarianceNormalization":    {Gradient: meanVarianceNormGradient},
		"RMSNormalization":             {Gradient: rmsNormGradient, Fuse: fuseRowNorm},
		"SimplifiedLayerNormalization": {Gradient: rmsNormGradient, Fuse: fuseRowNorm},

		"com.microsoft.SkipLayerNormalization":           {Lower: lowerSkipNorm("LayerNormalization", 2)},
		"com.microsoft.SkipSimplifiedLayerNormalization": {Lower: lowerSkipNorm("SimplifiedLayerNormalization", 1)},

		"Dropout": {
			Rewrite: setDropoutMode,
			Note:    "Driven by the run's seed. It is the identity unless its training_mode input is true.",
		},
		"Bernoulli":         seeded(drawBernoulli),
		"RandomNormal":      seeded(drawNormal),
		"RandomNormalLike":  seeded(drawNormal),
		"RandomUniform":     seeded(drawUniform),
		"RandomUniformLike": seeded(drawUniform),

		"AffineGrid": {Gradient: affineGridGradient},
		"GridSample": {Lower: lowerGridSample},
		"MaxRoiPool": {Lower: lowerMaxRoiPool, Settings: []int{1}},
		"Resize":     {Gradient: resizeGradient, Settings: []int{2}, Note: "Not differentiable in roi."},
		"RoiAlign":   {Lower: lowerRoiAlign},

		"GRU":  {Gradient: recurrentGradient(newGRU, "Sigmoid", "Tanh")},
		"LSTM": {Gradient: recurrentGradient(newLSTM, "Sigmoid", "Tanh", "Tanh")},
		"RNN":  {Gradient: recurrentGradient(newPlainCell, "Tanh")},

		"Attention":       {Lower: lowerAttention, Note: "Without nonpad_kv_seqlen."},
		"RotaryEmbedding": {Lower: lowerRotary},

		"com.microsoft.Attention":               {Lower: lowerFusedAttention, Note: "Without a cache or rotary embedding."},
		"com.microsoft.EmbedLayerNormalization": {Lower: lowerEmbedLayerNorm},
		"com.microsoft.GroupQueryAttention": {
			Lower: lowerGroupQueryAttention,
			Note:  "With an empty cache, and padding on the right. Without a quantised cache or its own norms of queries and keys.",
		},
		"com.microsoft.MultiHeadAttention": {Lower: lowerMultiHeadAttention, Note: "With an empty cache, and without packed inputs."},
		"com.microsoft.RotaryEmbedding":    {Lower: lowerFusedRotary},

		"QuantizeLinear":        quantizer(quantizeGradient, 1),
		"DynamicQuantizeLinear": quantizer(dynamicQuantizeGradient),
		"DequantizeLinear":      quantized(dequantizeGradient, 1),
		"MatMulInteger":         quantized(matMulIntegerGradient),
		"ConvInteger":           quantized(convIntegerGradient),

		"com.microsoft.QuantizeLinear":        quantizer(quantizeGradient, 1),
		"com.microsoft.DequantizeLinear":      quantized(dequantizeGradient, 1),
		"com.microsoft.DynamicQuantizeMatMul": quantized(dynamicQuantizeMatMulGradient, 2),
		"com.microsoft.MatMulIntegerToFloat":  quantized(matMulIntegerToFloatGradient, 2, 3),
		"com.microsoft.MatMulNBits": {
			Gradient: matMulNBitsGradient, Frozen: customMatMulNBits, StandIn: customMatMulNBits,
			Settings: []int{2, 3}, Note: straightThrough,
		},
	}
}

// quantized is an operator that reads integers, whose scales are the given inputs.
func quantized(gradient autodiff.Rule, scales ...int) autodiff.Operator {
	return autodiff.Operator{Gradient: gradient, Settings: scales, Note: straightThrough}
}

// quantizer is an operator that rounds floats to integers.
func quantizer(gradient autodiff.Rule, scales ...int) autodiff.Operator {
	return autodiff.Operator{Gradient: gradient, Settings: scales, Note: straightThrough, Rounds: true}
}
