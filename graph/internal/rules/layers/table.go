// Package layers holds the gradient rules of network layers: convolution, pooling, normalisation,
// resampling, dropout, recurrence and attention.
package layers

import "github.com/onnxtrain/onnxtrain/graph/internal/autodiff"

type call = autodiff.Call

const firstMaximum = "The first of equal maxima gets the gradient."

// Table returns the operators of this package.
func Table() autodiff.Table {
	return autodiff.Table{
		"Conv":          {Gradient: convGradient},
		"ConvTranspose": {Gradient: convTransposeGradient},

		"AveragePool":       {Gradient: averagePoolGradient},
		"GlobalAveragePool": {Gradient: globalAveragePoolGradient},
		"GlobalLpPool":      {Gradient: globalLpPoolGradient},
		"GlobalMaxPool":     {Gradient: globalMaxPoolGradient, Note: firstMaximum},
		"LpPool":            {Gradient: lpPoolGradient},
		"MaxPool":           {Gradient: maxPoolGradient, Note: firstMaximum},
		"MaxUnpool":         {Gradient: maxUnpoolGradient, Note: "The last of the values with one index gets the gradient."},

		"BatchNormalization": {
			Rewrite: setBatchNormMode, Lower: foldIntoConv, Gradient: batchNormGradient,
			Note: "Frozen, or with the batch's statistics. The running variance is unbiased, as in PyTorch.",
		},
		"GroupNormalization":           {Lower: lowerGroupNorm},
		"InstanceNormalization":        {Gradient: instanceNormGradient},
		"LRN":                          {Lower: lowerLRN},
		"LayerNormalization":           {Gradient: layerNormGradient},
		"LpNormalization":              {Gradient: lpNormGradient},
		"MeanVarianceNormalization":    {Gradient: meanVarianceNormGradient},
		"RMSNormalization":             {Gradient: rmsNormGradient},
		"SimplifiedLayerNormalization": {Gradient: rmsNormGradient},

		"com.microsoft.SkipLayerNormalization":           {Lower: lowerSkipNorm("LayerNormalization", 2)},
		"com.microsoft.SkipSimplifiedLayerNormalization": {Lower: lowerSkipNorm("SimplifiedLayerNormalization", 1)},

		"Dropout": {
			Rewrite: setDropoutMode,
			Note:    "Driven by the run's seed. It is the identity unless its training_mode input is true.",
		},
		"Resize": {Gradient: resizeGradient, Settings: []int{2}, Note: "Not differentiable in roi."},
	}
}
