package weights

import "slices"

// role is the part that an input plays in a layer.
type role int

const (
	noRole role = iota
	kernel      // a matrix, a filter or a lookup table
	bias        // of a layer that has a kernel
	gain        // a norm's scale or shift, or PRelu's slope
	state       // a recurrent layer's first state
	statistic
	quantization
)

// roles lists, for each layer, the role of each input.
var roles = map[string][]role{
	"MatMul": {kernel, kernel}, "FusedMatMul": {kernel, kernel}, "Einsum": {kernel, kernel, kernel, kernel},
	"Gemm": {kernel, kernel, bias}, "FusedGemm": {kernel, kernel, bias},
	"Conv": {noRole, kernel, bias}, "FusedConv": {noRole, kernel, bias}, "ConvTranspose": {noRole, kernel, bias},
	"DeformConv": {noRole, kernel, noRole, bias},
	"Gather":     {kernel},

	"RNN":  {noRole, kernel, kernel, bias, noRole, state},
	"GRU":  {noRole, kernel, kernel, bias, noRole, state},
	"LSTM": {noRole, kernel, kernel, bias, noRole, state, state, bias},

	"BatchNormalization":    {noRole, gain, gain, statistic, statistic},
	"InstanceNormalization": {noRole, gain, gain}, "GroupNormalization": {noRole, gain, gain},
	"LayerNormalization": {noRole, gain, gain}, "RMSNormalization": {noRole, gain},
	"SimplifiedLayerNormalization":     {noRole, gain},
	"SkipLayerNormalization":           {noRole, noRole, gain, gain, bias},
	"SkipSimplifiedLayerNormalization": {noRole, noRole, gain, bias},
	"EmbedLayerNormalization":          {noRole, noRole, kernel, kernel, kernel, gain, gain},
	"PRelu":                            {noRole, gain},
	"BiasGelu":                         {noRole, bias}, "FastGelu": {noRole, bias},
}

// quantizers round their first input, or may.
var quantizers = setOf("QuantizeLinear", "DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM", "QAttention",
	"MatMulNBits", "MatMulBnb4")

// quantized operators compute with integer weights.
var quantized = setOf("DequantizeLinear", "MatMulInteger", "ConvInteger", "QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul",
	"QGemm", "MatMulIntegerToFloat", "GatherBlockQuantized")

func (u use) role() role {
	switch list := roles[u.op()]; {
	case quantizers[u.op()] || quantized[u.op()]:
		return quantization
	case u.node.Operator() == "com.microsoft.Attention" && (u.index == 1 || u.index == 2):
		return []role{1: kernel, 2: bias}[u.index]
	case u.op() == "Scan" && u.index < len(u.node.Inputs)-u.node.Int("num_scan_inputs", 0), u.op() == "Loop" && u.index > 1:
		return state
	case u.index < len(list):
		return list[u.index]
	default:
		return noRole
	}
}

func (p path) withRole(wanted ...role) (use, bool) {
	return p.find(func(u use) bool { return slices.Contains(wanted, u.role()) })
}

// settings lists the float inputs that configure an operator, though a gradient could reach some.
var settings = map[string][]int{
	"Clip": {1, 2}, "Pad": {2}, "Pow": {1}, "Dropout": {1}, "Resize": {1, 2}, "Range": {0, 1, 2}, "OneHot": {1, 2},
	"SoftmaxCrossEntropyLoss": {2}, "NegativeLogLikelihoodLoss": {2}, "RotaryEmbedding": {1, 2, 3}, "STFT": {2},
	"GridSample": {1}, "Attention": {3}, "GroupQueryAttention": {7, 8},
}

func (u use) isSetting() bool { return slices.Contains(settings[u.op()], u.index) }
