package rewrite

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// layer says how a weight is laid out and used.
type layer struct {
	// outputsFirst marks a weight that is stored as [out, in...].
	outputsFirst bool
	convolution  bool
}

// site is one use of a weight. A layer of integers takes several nodes to get from floats to floats.
type site struct {
	// product reads the weight, and last gives the result as floats.
	product, last *onnxpb.NodeProto
	input         string
}

// candidate is a weight that only linear layers of one layout read.
type candidate struct {
	slot onnxfile.Slot
	layer
	// shape is that of the weight once it is unpacked.
	shape  []int
	sites  []site
	biases []string
	// dtype is the type in which the layers compute.
	dtype tensor.DType
}

// Adaptable returns the weights that can take an adapter, each with its layers' biases.
func Adaptable(model *onnxpb.ModelProto) map[string][]string {
	biases := map[string][]string{}
	for _, c := range candidates(model) {
		biases[c.slot.Name] = c.biases
	}
	return biases
}

// finder follows weights to the layers that read them.
type finder struct {
	index
	slots map[string]onnxfile.Slot
}

func candidates(model *onnxpb.ModelProto) []candidate {
	f := finder{newIndex(model.GetGraph()), onnxfile.SlotsByName(model)}
	var found []candidate
	for _, slot := range onnxfile.Slots(model) {
		c := candidate{slot: slot, shape: onnxfile.Shape(slot.Tensor)}
		if slot.Graph == model.GetGraph() && !IsAdapter(slot.Name) && f.collect(&c, slot.Name, f.typeOf(slot.Name), false) && len(c.sites) > 0 {
			found = append(found, c)
		}
	}
	return found
}

// typeOf returns the type of a stored tensor, and takes any other value for float32.
func (f finder) typeOf(name string) tensor.DType {
	return cmp.Or(tensor.DType(f.slots[name].Tensor.GetDataType()), tensor.Float32)
}

// collect finds the layers that read a value. Any other reader, such as a tied embedding, would
// change when the adapter is merged, so it rules the weight out.
func (f finder) collect(c *candidate, value string, dtype tensor.DType, transposed bool) bool {
	for _, node := range f.readers[value] {
		if readsOnlyShape(node, value) {
			continue
		}
		if len(node.Output) != 1 {
			return false
		}
		if to, ok := f.carries(node, value, len(c.shape)); ok {
			flips := node.GetOpType() == "Transpose" && !slices.Equal(onnxfile.Attribute(node, "perm").GetInts(), []int64{0, 1})
			if !f.collect(c, node.Output[0], cmp.Or(to, dtype), transposed != flips) {
				return false
			}
		} else if slices.Index(node.Input, value) != 1 || !f.addSite(c, node, dtype, transposed) {
			return false
		}
	}
	return true
}

// carries reports whether a node hands a weight on, and in which type if it changes that.
func (f finder) carries(node *onnxpb.NodeProto, weight string, rank int) (tensor.DType, bool) {
	switch op := node.GetOpType(); {
	case op == "DequantizeLinear" && len(node.Input) > 1:
		return f.typeOf(node.Input[1]), node.Input[0] == weight && !f.typeOf(weight).IsFloat()
	case op == "Cast":
		to := tensor.DType(onnxfile.Attribute(node, "to").GetI())
		return to, to.IsFloat()
	default:
		return 0, onnxfile.IsStandard(node.GetDomain()) && (op == "Identity" || op == "Transpose" && rank == 2)
	}
}

// addSite reports whether a node is a linear layer that reads the weight as the earlier ones do.
func (f finder) addSite(c *candidate, node *onnxpb.NodeProto, dtype tensor.DType, transposed bool) bool {
	s, op := site{node, node, node.Input[0]}, node.GetOpType()
	switch op {
	case "MatMulNBits":
		if len(node.Input) < 3 {
			return false
		}
		in, out := onnxfile.Attribute(node, "K").GetI(), onnxfile.Attribute(node, "N").GetI()
		if packed := 8 * int64(len(c.slot.Tensor.GetRawData())+len(c.slot.Tensor.GetInt32Data())); in < 1 || out < 1 || in > packed/out {
			return false
		}
		c.shape, dtype = []int{int(in), int(out)}, f.typeOf(node.Input[2])
	case "DynamicQuantizeMatMul":
		dtype = tensor.Float32
	case "MatMulIntegerToFloat":
		s.input, dtype = f.unquantized(s.input), tensor.Float32
	case "MatMulInteger", "ConvInteger":
		s.input, s.last, dtype = f.unquantized(s.input), f.soleReader(f.soleReader(node, "Cast"), "Mul"), tensor.Float32
	case "MatMul", "Gemm", "Conv":
		// The side branch would need an alpha too, and no exporter writes one.
		if alpha := onnxfile.Attribute(node, "alpha"); !onnxfile.IsStandard(node.GetDomain()) || alpha != nil && alpha.GetF() != 1 {
			return false
		}
	default:
		return false
	}
	use, fits := layer{outputsFirst: transposed != (onnxfile.Attribute(node, "transB").GetI() != 0)}, len(c.shape) == 2
	if op == "Conv" || op == "ConvInteger" {
		use, fits = layer{outputsFirst: true, convolution: true}, len(c.shape) > 2 && onnxfile.Attribute(node, "group").GetI() <= 1
	}
	if !fits || !dtype.IsFloat() || s.input == "" || s.last == nil || len(c.sites) > 0 && (use != c.layer || dtype != c.dtype) {
		return false
	}
	c.layer, c.dtype, c.sites, c.biases = use, dtype, append(c.sites, s), append(c.biases, f.biasNames(s.last)...)
	return true
}

// unquantized returns the floats that dynamic quantisation made a value from, or "".
func (x index) unquantized(value string) string {
	if node := x.producer[value]; node.GetOpType() == "DynamicQuantizeLinear" && len(node.Input) == 1 {
		return node.Input[0]
	}
	return ""
}

// soleReader returns the only node that reads a node's result if it is the given operator, or nil.
func (x index) soleReader(node *onnxpb.NodeProto, op string) *onnxpb.NodeProto {
	if node == nil {
		return nil
	}
	if readers := x.readers[node.Output[0]]; len(readers) == 1 && readers[0].GetOpType() == op && len(readers[0].Output) == 1 {
		return readers[0]
	}
	return nil
}

func (x index) biasNames(node *onnxpb.NodeProto) []string {
	biases := slices.Clone(node.Input[min(2, len(node.Input)):])
	for _, reader := range x.readers[node.Output[0]] {
		for _, input := range reader.Input {
			if reader.GetOpType() == "Add" && x.producer[input] == nil {
				biases = append(biases, input)
			}
		}
	}
	return biases
}
