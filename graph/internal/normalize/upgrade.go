package normalize

import (
	"errors"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// step rewrites a node whose opset is older than before, and which needs that many inputs.
type step struct {
	before int
	inputs int
	apply  func(*ir.Node) error
}

// always is later than any opset, for operators that the standard has dropped.
const always = math.MaxInt

var (
	explicitBroadcast = []step{{7, 2, alignOperand}}
	reduction         = []step{{18, 1, moveInts("axes", 1)}}
	flattening        = []step{{13, 1, flattenSoftmax}}
	recurrence        = []step{{7, 0, drop("output_sequence")}, {always, 1, putSequenceFirst}}
)

// upgrades lists, oldest first, the changes of form or meaning up to the working opset.
var upgrades = map[string][]step{
	"Add": explicitBroadcast, "Sub": explicitBroadcast, "Mul": explicitBroadcast, "Div": explicitBroadcast,
	"Pow": explicitBroadcast, "And": explicitBroadcast, "Or": explicitBroadcast, "Xor": explicitBroadcast,
	"Equal": explicitBroadcast, "Greater": explicitBroadcast, "Less": explicitBroadcast,

	"ReduceL1": reduction, "ReduceL2": reduction, "ReduceLogSum": reduction, "ReduceLogSumExp": reduction,
	"ReduceMax": reduction, "ReduceMean": reduction, "ReduceMin": reduction, "ReduceProd": reduction,
	"ReduceSumSquare": reduction,

	"Softmax": flattening, "LogSoftmax": flattening, "Hardmax": flattening,
	"RNN": recurrence, "GRU": recurrence, "LSTM": recurrence,

	"BatchNormalization":        {{14, 5, upgradeBatchNorm}},
	"Clip":                      {{11, 1, moveFloat("min", 1)}, {11, 1, moveFloat("max", 2)}},
	"Concat":                    {{always, 1, dropBarrier}},
	"Conv":                      {{always, 2, padDilatedConv}},
	"DFT":                       {{20, 1, upgradeDFT}},
	"Dropout":                   {{12, 1, upgradeDropout}},
	"Gemm":                      {{7, 0, drop("broadcast")}},
	"GridSample":                {{20, 0, upgradeGridSample}},
	"GroupNormalization":        {{21, 3, upgradeGroupNorm}},
	"MeanVarianceNormalization": {{9, 1, upgradeMeanVarianceNorm}},
	"PRelu":                     {{7, 2, alignSlope}},
	"Pad":                       {{11, 1, moveInts("pads", 1)}, {11, 1, moveFloat("value", 2)}},
	"ReduceSum":                 {{13, 1, moveInts("axes", 1)}},
	"Resize":                    {{11, 2, upgradeUpsample}, {13, 1, upgradeResize}},
	"RoiAlign":                  {{16, 0, upgradeRoiAlign}},
	"Scan":                      {{9, 0, upgradeScan}},
	"Slice":                     {{10, 1, moveInts("starts", 1)}, {10, 1, moveInts("ends", 2)}, {10, 1, moveInts("axes", 3)}},
	"Split":                     {{13, 1, moveInts("split", 1)}, {18, 1, countParts}},
	"Squeeze":                   {{13, 1, moveInts("axes", 1)}},
	"TopK":                      {{10, 1, upgradeTopK}},
	"Unsqueeze":                 {{13, 1, moveInts("axes", 1)}},

	"Affine":             {{always, 1, replaceAffine}},
	"Crop":               {{always, 1, replaceCrop}},
	"DynamicSlice":       {{always, 3, rename("Slice")}},
	"ImageScaler":        {{always, 1, replaceImageScaler}},
	"ParametricSoftplus": {{always, 1, replaceScaled("Softplus")}},
	"Scale":              {{always, 1, replaceScale}},
	"ScaledTanh":         {{always, 1, replaceScaled("Tanh")}},
	"Scatter":            {{always, 3, rename("ScatterElements")}},
	"Upsample":           {{always, 1, upgradeUpsample}},
}

func setInput(node *ir.Node, i int, v *ir.Value) {
	for len(node.Inputs) <= i {
		node.Inputs = append(node.Inputs, nil)
	}
	node.Inputs[i] = v
}

func moveInts(name string, input int) func(*ir.Node) error {
	return func(node *ir.Node) error {
		if values := node.Ints(name); len(values) > 0 {
			setInput(node, input, ir.Ints(values...))
		}
		return drop(name)(node)
	}
}

func moveFloat(name string, input int) func(*ir.Node) error {
	return func(node *ir.Node) error {
		if node.Has(name) {
			setInput(node, input, ir.Float(node.Float(name, 0)))
		}
		return drop(name)(node)
	}
}

func drop(names ...string) func(*ir.Node) error {
	return func(node *ir.Node) error {
		for _, name := range names {
			delete(node.Attributes, name)
		}
		return nil
	}
}

func rename(op string) func(*ir.Node) error {
	return func(node *ir.Node) error {
		node.Op = op
		return nil
	}
}

// replace computes the node's only output in another way, under the node's name.
func replace(node *ir.Node, v *ir.Value) error {
	inputs := node.Inputs
	for _, added := range ir.SortedAfter(func(v *ir.Value) bool { return slices.Contains(inputs, v) }, v) {
		added.Name = node.Label()
	}
	node.Out(0).Become(v)
	return nil
}

// dropBarrier removes a Concat of one input, by which an export keeps the runtime from a fusion.
// It would hide the same pattern from the rules.
func dropBarrier(node *ir.Node) error {
	if len(node.Inputs) == 1 {
		node.Out(0).Become(node.In(0))
	}
	return nil
}

func countParts(node *ir.Node) error {
	if node.In(1) == nil {
		node.With("num_outputs", len(node.Outputs))
	}
	return nil
}

func upgradeTopK(node *ir.Node) error {
	setInput(node, 1, ir.Ints(node.Int("k", 1)))
	return drop("k")(node)
}

func upgradeDFT(node *ir.Node) error {
	setInput(node, 2, ir.Int(node.Int("axis", 1)))
	return drop("axis")(node)
}

// upgradeDropout keeps the ratio. Before opset 12 runtimes treat Dropout as the identity, and its
// mask as a float before opset 10.
func upgradeDropout(node *ir.Node) error {
	setInput(node, 1, ir.Float(node.Float("ratio", 0.5)))
	if len(node.Outputs) > 1 && node.Outputs[1] != nil && node.Opset < 10 {
		node.Outputs[1].Become(ir.Full(node.In(0).Dims(), 1))
		node.Outputs = node.Outputs[:1]
	}
	return drop("ratio", "is_test")(node)
}

// upgradeScan nests the first Scan, which has a batch axis, within a scan over that axis.
func upgradeScan(node *ir.Node) error {
	body := node.Body("body")
	if len(node.Inputs) == 0 || body == nil || len(body.Inputs) != len(node.Inputs)-1 {
		return errors.New("its body does not fit its inputs")
	}
	if node.In(0) != nil {
		return errors.New("sequence_lens is not supported: export at opset 9 or later")
	}
	states := len(body.Inputs) - node.Int("num_scan_inputs", 0)
	perExample := func(v *ir.Value, i int) ir.Facts {
		if i >= states && v.Shape != nil {
			return ir.Facts{DType: v.DType, Shape: append([]int{tensor.Dynamic}, v.Shape...)}
		}
		return v.Facts
	}
	inner := ir.NewNode("Scan").With("body", body).With("num_scan_inputs", node.Int("num_scan_inputs", 0))
	if directions := node.Ints("directions"); len(directions) > 0 {
		inner.With("scan_input_directions", directions)
	}
	for i, input := range body.Inputs {
		inner.Inputs = append(inner.Inputs, &ir.Value{Facts: perExample(input, i)})
	}
	for i, output := range body.Outputs {
		inner.Out(i).Facts = perExample(output, i)
	}
	node.Inputs, node.Attributes = node.Inputs[1:], nil
	node.With("body", ir.NewBody(inner.Inputs, inner.Outputs)).With("num_scan_inputs", len(node.Inputs))
	return nil
}

// alignOperand turns a broadcast from a given axis into one that aligns the last axes.
func alignOperand(node *ir.Node) error {
	if axis := node.Int("axis", -1); axis >= 0 && node.Int("broadcast", 0) != 0 {
		node.Inputs[1] = alignFrom(axis, node.Inputs[1], node.Inputs[0])
	}
	return drop("axis", "broadcast")(node)
}

// alignSlope makes PRelu's slopes, which were one per channel, broadcast.
func alignSlope(node *ir.Node) error {
	if slope := node.Inputs[1]; slope.Rank() == 1 && slope.Shape[0] > 1 {
		node.Inputs[1] = alignFrom(1, slope, node.Inputs[0])
	}
	return nil
}

// alignFrom appends axes of size 1 to v, so that its first axis meets the given axis of x.
func alignFrom(axis int, v, x *ir.Value) *ir.Value {
	missing := x.Dims().Dims().Sub(v.Dims().Dims()).Sub(ir.Ints(axis))
	ones := ir.Op("ConstantOfShape", missing).With("value", tensor.Vector[int64](1))
	return v.Reshape(ir.Concat(0, v.Dims(), ones))
}
