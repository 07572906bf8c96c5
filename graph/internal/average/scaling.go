package average

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
)

// units relates the models' own standard units to the pooled ones. A value z in a model's units is
// z*width[model][feature] + offset[model][feature] in the pooled.
type units struct{ width, offset [][]float64 }

// poolScalings gives the average the scales of all the data, and carries the dense layers next to
// them over into those units. Outputs go first, since one layer may lie next to both.
func (b *blend) poolScalings(differs func(...string) bool) {
	var shifted []rewrite.Dense // the last layers of the outputs whose scales differ
	for _, spec := range slices.Backward(boundaries(b.first)) {
		terms, found := rewrite.FindScaling(b.first, spec.Name)
		if !found || !differs(terms.Mean, terms.Deviation, terms.Low, terms.High) || !b.isWhole(terms) {
			continue
		}
		u := b.poolScaling(terms)
		if !terms.IsInput {
			layer, ok := rewrite.DenseWriting(b.first, terms.Inner)
			if shifted = append(shifted, layer); ok {
				b.rescaleOutputs(layer, u)
			}
		} else if layer, before, ok := rewrite.DenseReading(b.first, terms.Inner); ok {
			b.refitInputs(layer, before, u, len(shifted) == 0 || slices.Contains(shifted, layer))
		}
	}
}

func (b *blend) isWhole(terms rewrite.ScalingTerms) bool {
	size := b.size(terms.Mean)
	hasLimits := b.size(terms.Low) == size && b.size(terms.High) == size
	return size > 0 && b.size(terms.Deviation) == size && (hasLimits || terms.Low == "" && terms.High == "")
}

func (b *blend) poolScaling(terms rewrite.ScalingTerms) units {
	means, deviations, lows, highs := b.each(terms.Mean), b.each(terms.Deviation), b.each(terms.Low), b.each(terms.High)
	u, variances := units{b.each(terms.Deviation), b.each(terms.Mean)}, b.each(terms.Deviation)
	for k := range variances {
		for i, deviation := range deviations[k] {
			// A feature that never varied has the deviation 1 as a stand-in, and limits around its one value.
			if deviation == 1 && terms.Low != "" && lows[k][i] == -highs[k][i] {
				u.width[k][i] = 0
			}
			variances[k][i] = u.width[k][i] * u.width[k][i]
		}
	}
	mean, deviation := b.pool(means, variances)
	low, high := slices.Repeat([]float64{math.MaxFloat32}, len(mean)), slices.Repeat([]float64{-math.MaxFloat32}, len(mean))
	for i := range mean {
		isConstant := !slices.ContainsFunc(variances, func(v []float64) bool { return v[i] > 0 }) &&
			!slices.ContainsFunc(means, func(m []float64) bool { return m[i] != means[0][i] })
		if deviation[i] = math.Sqrt(deviation[i]); isConstant {
			mean[i], deviation[i] = means[0][i], 1
		}
		for k := range means {
			u.width[k][i], u.offset[k][i] = u.width[k][i]/deviation[i], (means[k][i]-mean[i])/deviation[i]
			if isConstant {
				u.width[k][i] = 1
			}
			if terms.Low != "" { // The limits let through whatever one of the models did.
				low[i] = max(min(low[i], lows[k][i]*deviations[k][i]/deviation[i]+u.offset[k][i]), -math.MaxFloat32)
				high[i] = min(max(high[i], highs[k][i]*deviations[k][i]/deviation[i]+u.offset[k][i]), math.MaxFloat32)
			}
		}
	}
	if b.settled[terms.Mean], b.settled[terms.Deviation] = mean, deviation; terms.Low != "" {
		b.settled[terms.Low], b.settled[terms.High] = low, high
	}
	return u
}

// matrix views a layer's weights as [inputs, outputs].
type matrix struct {
	inputs, outputs int
	outputsFirst    bool
}

func (b *blend) matrixOf(layer rewrite.Dense) (m matrix, ok bool) {
	shape := onnxfile.Shape(b.slots[0][layer.Weight].Tensor)
	if len(shape) != 2 || b.size(layer.Weight) == 0 {
		return m, false
	}
	if layer.OutputsFirst {
		return matrix{shape[1], shape[0], true}, true
	}
	return matrix{shape[0], shape[1], false}, true
}

func (m matrix) at(input, output int) int {
	if m.outputsFirst {
		return output*m.inputs + input
	}
	return input*m.outputs + output
}

// applyToUniform returns what weights give if every input has the same value.
func (m matrix) applyToUniform(weights []float64, value float64) []float64 {
	sums := make([]float64, m.outputs)
	for output := range sums {
		for input := range m.inputs {
			sums[output] += value * weights[m.at(input, output)]
		}
	}
	return sums
}

// rescaleOutputs makes each model's last layer give the same answers in the pooled units.
func (b *blend) rescaleOutputs(layer rewrite.Dense, u units) {
	m, ok := b.matrixOf(layer)
	if !ok || b.size(layer.Bias) != m.outputs || len(u.width[0]) != m.outputs {
		return
	}
	weights, biases := b.each(layer.Weight), b.each(layer.Bias)
	for k := range weights {
		for output, width := range u.width[k] {
			biases[k][output] = biases[k][output]*width + u.offset[k][output]
			for input := range m.inputs {
				weights[k][m.at(input, output)] *= width
			}
		}
	}
	b.edited[layer.Weight], b.edited[layer.Bias] = weights, biases
}

// The least share of a feature's pooled variance that is taken to lie within the models' own data.
// Where their offsets are left out of the fit, the larger floor keeps a slope from being carried far
// beyond the data that it was learned on.
const leastVariance, leastVarianceWithoutOffsets = 1e-6, 0.04

// refitInputs finds the first layer that comes closest, in least squares, to giving what each model's
// gave on that model's own data. Features are taken as uncorrelated within a model's data. With
// equal scales, that is the plain mean.
//
// Without fitOffsets only the slopes are matched. That suits the hidden layer of a regression, in
// which each model's offset has gone into the scale of its target.
func (b *blend) refitInputs(layer rewrite.Dense, before rewrite.Affine, u units, fitOffsets bool) {
	m, ok := b.matrixOf(layer)
	hasBias := b.size(layer.Bias) == m.outputs
	if !ok || len(u.width[0]) != m.inputs || before.Shift != 0 && !hasBias {
		return
	}
	// centres holds what each model's layer gives at the centre of its own data.
	centres := make([][]float64, len(b.shares))
	within, fitted := make([]float64, m.inputs), mat.NewDense(m.inputs, m.outputs, nil)
	for k, share := range b.shares {
		weights := b.of(k, layer.Weight)
		if centres[k] = m.applyToUniform(weights, before.Shift); hasBias {
			floats.Add(centres[k], b.of(k, layer.Bias))
		}
		for input, width := range u.width[k] {
			within[input] += share * width * width
			for output := range m.outputs {
				fitted.RawRowView(input)[output] += share * width * weights[m.at(input, output)]
			}
		}
	}
	floor := leastVarianceWithoutOffsets
	if fitOffsets {
		floor = leastVariance
	}
	for input := range within {
		within[input] = max(within[input], floor)
	}
	fitted.Apply(func(input, _ int, sum float64) float64 { return sum / within[input] }, fitted)
	centre := b.mean(func(model int) []float64 { return centres[model] })
	if fitOffsets {
		b.matchOffsets(fitted, within, u.offset, func(model, output int) float64 {
			return (centres[model][output] - centre[output]) / before.Factor
		})
	}
	weights := make([]float64, m.inputs*m.outputs)
	for input := range m.inputs {
		for output, weight := range fitted.RawRowView(input) {
			weights[m.at(input, output)] = weight
		}
	}
	if b.settled[layer.Weight] = weights; hasBias {
		b.settled[layer.Bias] = floats.SubTo(centre, centre, m.applyToUniform(weights, before.Shift))
	}
}

// matchOffsets corrects slopes so that each model's offset gives about what is wanted there. It is a
// Kalman update with one observation for each model.
func (b *blend) matchOffsets(slopes *mat.Dense, within []float64, offsets [][]float64, wanted func(model, output int) float64) {
	observed := mat.NewDense(len(offsets), len(within), slices.Concat(offsets...))
	var gain, innovation, residual, solved, correction mat.Dense
	gain.Apply(func(input, _ int, offset float64) float64 { return offset / within[input] }, observed.T())
	innovation.Mul(observed, &gain)
	residual.Mul(observed, slopes)
	for k, share := range b.shares {
		innovation.Set(k, k, innovation.At(k, k)+1/share)
	}
	residual.Apply(func(model, output int, given float64) float64 { return given - wanted(model, output) }, &residual)
	_ = solved.Solve(&innovation, &residual) // The innovation is positive definite, and Values refuses a result that is not finite.
	correction.Mul(&gain, &solved)
	slopes.Sub(slopes, &correction)
}
