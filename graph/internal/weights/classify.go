package weights

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Verdict says whether a stored tensor trains.
type Verdict int

const (
	// Impossible means that no true gradient exists, or that training it would break the model.
	Impossible Verdict = iota
	// Constant means that it trains only if the user names it.
	Constant
	// Parameter means that it trains by default.
	Parameter
)

// candidate is one float tensor and the evidence about it.
type candidate struct {
	*evidence
	path
	name  string
	value *ir.Value
	data  *tensor.Tensor
	// literal is true if the exporter stored it the way that it stores the numbers in a model's code.
	literal      bool
	constantNode bool
}

// A rule gives a verdict and its reason, or no reason if it has nothing to say.
type rule func(candidate) (Verdict, string)

// rules is in order of certainty.
var rules = []rule{byGradient, byQuantization, byMark, byUse, byName, byLayer, byArithmetic}

func (c candidate) classify() (Verdict, string) {
	for _, apply := range rules {
		if verdict, reason := apply(c); reason != "" {
			return verdict, reason
		}
	}
	return Parameter, "a guess: it holds several numbers, and a gradient reaches it"
}

func byGradient(c candidate) (Verdict, string) {
	if u, ok := c.withRole(statistic); ok && !c.flow.data[u.operand()] {
		return Impossible, "a running statistic of BatchNormalization"
	}
	if u, ok := c.withRole(quantization); ok && u.index > 0 {
		return Impossible, fmt.Sprintf("quantised: it feeds %s", u.op())
	}
	switch {
	case c.data.Len() == 0:
		return Impossible, "it is empty"
	case len(c.steps)+len(c.ends) == 0 && !c.reachesOutput[c.value]:
		return Impossible, "no output uses it"
	case !c.reachesOutput[c.value]:
		return Impossible, "no gradient reaches it: it only sets options, shapes or comparisons"
	}
	return 0, ""
}

// byQuantization finds the scales that plain arithmetic applies to integer weights, or to their products.
func byQuantization(c candidate) (Verdict, string) {
	if _, ok := c.find(func(u use) bool { return u.op() == "Mul" && isQuantized(u.other()) }); ok {
		return Constant, "the scale of quantised weights"
	}
	return 0, ""
}

// isQuantized reports whether a value is a layer's integer weights, their product, or the scale of its input.
func isQuantized(v *ir.Value) bool {
	for v != nil && v.Producer != nil {
		switch op := v.Producer.Op; {
		case op == "DynamicQuantizeLinear", op == "MatMulInteger", op == "ConvInteger":
			return true
		case !layout[op] && op != "Sub" && op != "Gather":
			return false
		}
		v = v.Producer.In(0)
	}
	return v != nil && v.Const != nil && (v.DType == tensor.Int8 || v.DType == tensor.Uint8) && longAxes(v.Shape) > 1
}

func byMark(c candidate) (Verdict, string) {
	switch mark := c.marks[c.name]; {
	case strings.HasPrefix(c.name, rewrite.ConstantPrefix+"linear."):
		return Constant, "the coefficients of a classical operator, in a model that has other layers"
	case strings.HasPrefix(c.name, rewrite.ConstantPrefix):
		return Constant, "a constant that came with scaling, a head or an adapter"
	case rewrite.IsAdapter(c.name): // B starts as zeros, which would pass for a filler
		return Parameter, "a LoRA adapter"
	case c.literal && c.constantNode && tracedConstantName.MatchString(c.name):
		return Constant, "a constant in the model's code"
	case mark == "PARAMETER":
		return Parameter, "the exporter marks it as a parameter"
	case mark != "":
		return Constant, "the exporter marks it as a " + strings.ToLower(strings.ReplaceAll(mark, "_", " "))
	}
	return 0, ""
}

func byUse(c candidate) (Verdict, string) {
	_, isKernel := c.withRole(kernel)
	if u, ok := c.find(use.isSetting); ok && !isKernel {
		return Constant, "a setting of " + u.op()
	}
	values := c.data.Float32s()
	switch finite := allFinite(values); {
	case !finite && len(values) == 1:
		return Constant, "a scalar constant"
	case !finite:
		return Constant, "a mask: it holds infinities"
	case looksLikeMask(values) && (!isKernel || !parameterName.MatchString(c.name)):
		return Constant, "a guess: a mask, as it holds only zeros and ones or large negative numbers"
	case looksSinusoidal(c.data):
		return Constant, "a guess: a fixed position table, as it holds sines and cosines"
	case c.passes("Sin", "Cos"):
		return Constant, "a guess: the frequencies of a position encoding"
	}
	return 0, ""
}

var (
	parameterName = regexp.MustCompile(`(?i)(^|[./_])(weight|bias|kernel|gamma|beta|embeddings?)(_[a-z0-9_]+)?(:0)?$`)
	bufferName    = regexp.MustCompile(`(?i)(^|[./_])(running_mean|running_var|moving_mean|moving_variance|` +
		`inv_freq|buffer|(cos|sin)_cached?|mel_filters|mask)(:0)?$`)
	// tracedConstantName is how PyTorch's older exporter names what is not a module's own.
	tracedConstantName = regexp.MustCompile(`/Constant(_\d+)?_output_0$`)
	// attributeName fits the path of an attribute in Python, as PyTorch names what a module holds.
	attributeName = regexp.MustCompile(`^[A-Za-z_]\w*(\.\w+)*$`)
)

func byName(c candidate) (Verdict, string) {
	if bufferName.MatchString(c.name) {
		return Constant, "a guess: its name is that of a buffer"
	}
	return 0, ""
}

func byLayer(c candidate) (Verdict, string) {
	u, ok := c.withRole(kernel, bias, gain, state)
	// A number that scales a weight reaches the layer too, but is not the layer's own.
	scalesAnother := c.data.Len() == 1 && slices.ContainsFunc(c.steps, func(u use) bool { return !layout[u.op()] })
	picksElement := u.node != nil && u.op() == "Gather" && len(c.data.Shape()) < 2 && !c.flow.data[u.node.In(1)]
	switch {
	case !ok || scalesAnother || picksElement || c.data.Len() == 1 && c.passes("Expand", "Tile"):
		return 0, ""
	case c.isFiller(u), u.role() == state && rewrite.Uniform(c.data):
		return Constant, fmt.Sprintf("the exporter's filler for an input of %s that the layer does not learn", u.op())
	case u.op() == "MatMul" && u.index == 0 && !parameterName.MatchString(c.name):
		return Parameter, "a guess: the left operand of MatMul, which may also be a fixed matrix"
	case u.op() == "Gather":
		return Parameter, "an embedding table"
	}
	parts := map[role]string{kernel: "the weight", bias: "the bias", gain: "the scale or shift", state: "the first state"}
	return Parameter, parts[u.role()] + " of " + u.op()
}

// isFiller reports whether the tensor stands for an input that the layer did not have. A matrix or a
// bias of zeros is rather a fresh parameter, which folding has robbed of its mark.
func (c candidate) isFiller(u use) bool {
	if !c.literal || !rewrite.Uniform(c.data) {
		return false
	}
	mayBeFresh := u.role() == kernel && u.index > 0 || u.role() == bias && !c.constantNode && c.data.Len() > 1
	return c.data.At(0) == 1 || c.data.At(0) == 0 && !mayBeFresh
}

func byArithmetic(c candidate) (Verdict, string) {
	u, ok := path{ends: c.ends}.find(func(u use) bool { return arithmetic[u.op()] })
	switch {
	case c.data.Len() == 1:
		return c.classifyScalar(u)
	case parameterName.MatchString(c.name):
		return Parameter, "its name is that of a parameter"
	case c.literal && c.constantNode && (rewrite.Uniform(c.data) || longAxes(c.data.Shape()) > 1 || !ok || !c.followsLayer(u)):
		return Constant, "a guess: a Constant node, in a model that keeps its weights as initializers"
	case c.literal && rewrite.Uniform(c.data) && (longAxes(c.data.Shape()) > 1 || !ok):
		return Constant, "a guess: one number repeated, which the exporter does not mark as a parameter"
	case !ok:
		return 0, ""
	case longAxes(c.data.Shape()) > 1:
		return Parameter, "a guess: a learned table, such as of positions"
	case !c.flow.processed[u.other()]:
		return Constant, "a guess: it normalises the model's input"
	case u.index == 1 && (u.op() == "Sub" || u.op() == "Div"), c.passes("Sqrt", "Reciprocal"):
		return Constant, "a guess: a mean or a deviation, as the data is reduced or divided by it"
	case u.op() == "Mul":
		return Parameter, "a gain for each feature"
	default:
		return Parameter, "a bias for each feature"
	}
}

func (c candidate) classifyScalar(u use) (Verdict, string) {
	isBias := u.node != nil && u.op() == "Add" && u.other() != nil && len(c.data.Shape()) > 0 && c.followsLayerOfOneUnit(u)
	switch {
	case isBias:
		return Parameter, "the bias of a layer with one output"
	case c.literal:
	case parameterName.MatchString(c.name) && !c.constantNode:
		return Parameter, "its name is that of a parameter"
	case c.tracedByPyTorch && attributeName.MatchString(c.name) && u.node != nil && c.flow.origin(u.other()) != nil:
		return Parameter, "a guess: a learned scalar, as this exporter keeps fixed ones in Constant nodes"
	}
	return Constant, "a scalar constant"
}

// followsLayer reports whether u combines its operand with what a layer or a norm computed.
func (c candidate) followsLayer(u use) bool { return c.flow.origin(u.other()) != nil }

func (c candidate) followsLayerOfOneUnit(u use) bool {
	layer := u.other().Source().Producer
	for layer != nil && layout[layer.Op] && layer.In(0) != nil {
		layer = layer.In(0).Producer
	}
	if layer == nil || layer.In(1) == nil || (use{layer, 1}).role() != kernel {
		return false
	}
	weight := layer.In(1)
	if transpose := weight.From("Transpose"); transpose != nil {
		weight = transpose.In(0)
	}
	data := weight.Constant()
	return data != nil && (layer.Op == "Conv" && len(data.Shape()) > 0 && data.Shape()[0] == 1 || longAxes(data.Shape()) <= 1)
}
