package rewrite

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// LoRA says which weights get adapters, and of what size.
type LoRA struct {
	Rank    int
	Scale   float64
	Weights []string
	Seed    uint64
}

// Adapter records one low-rank addition, so that [Merge] can fold it in.
type Adapter struct {
	Weight, A, B string

	layer
	scale float64
	// bases names each layer's output before the addition, and added every value of the side branches.
	bases, added []string
}

// layer says how a weight is laid out and used.
type layer struct {
	// outputsFirst marks a weight that is stored as [out, in...].
	outputsFirst bool
	convolution  bool
}

// candidate is a weight that only linear layers of one layout read.
type candidate struct {
	slot onnxfile.Slot
	layer
	nodes  []*onnxpb.NodeProto
	biases []string
	// dtype is the type in which the layers read the weight.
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

// AddLoRA gives each chosen layer a side branch of two thin weights, the second of them zero.
func AddLoRA(model *onnxpb.ModelProto, lora LoRA) (*onnxpb.ModelProto, []Adapter, error) {
	e := edit(model)
	chosen := slices.DeleteFunc(candidates(e.model), func(c candidate) bool { return !slices.Contains(lora.Weights, c.slot.Name) })
	random := rand.New(rand.NewPCG(lora.Seed, adapterStream))
	var adapters []Adapter
	for _, c := range chosen {
		adapter, err := e.adapt(c, lora, random)
		if err != nil {
			return nil, nil, err
		}
		adapters = append(adapters, adapter)
	}
	edited, err := e.finish()
	return edited, adapters, err
}

func candidates(model *onnxpb.ModelProto) []candidate {
	x := newIndex(model.GetGraph())
	var found []candidate
	for _, slot := range onnxfile.Slots(model) {
		c := candidate{slot: slot}
		if slot.Graph == model.GetGraph() && c.collect(x, slot.Name, tensor.DType(slot.Tensor.GetDataType()), false) && len(c.nodes) > 0 {
			found = append(found, c)
		}
	}
	return found
}

// collect finds the layers that read a value. Any other reader, such as a tied embedding, would
// change when the adapter is merged, so it rules the weight out.
func (c *candidate) collect(x index, value string, dtype tensor.DType, transposed bool) bool {
	rank := len(c.slot.Tensor.GetDims())
	for _, node := range x.readers[value] {
		if readsOnlyShape(node, value) {
			continue
		}
		op := node.GetOpType()
		if !onnxfile.IsStandard(node.GetDomain()) || len(node.Output) != 1 {
			return false
		}
		if to := tensor.DType(attribute(node, "to").GetI()); op == "Identity" || op == "Transpose" && rank == 2 || op == "Cast" && to.IsFloat() {
			flips := op == "Transpose" && !slices.Equal(attribute(node, "perm").GetInts(), []int64{0, 1})
			if !c.collect(x, node.Output[0], cmp.Or(to, dtype), transposed != flips) {
				return false
			}
			continue
		}
		use := layer{outputsFirst: transposed != (attribute(node, "transB").GetI() != 0)}
		fits := (op == "MatMul" || op == "Gemm") && rank == 2
		if alpha := attribute(node, "alpha"); alpha != nil && alpha.GetF() != 1 {
			fits = false // the side branch would need it too, and no exporter writes one
		}
		if op == "Conv" {
			use, fits = layer{outputsFirst: true, convolution: true}, rank > 2 && attribute(node, "group").GetI() <= 1
		}
		if !fits || slices.Index(node.Input, value) != 1 || len(c.nodes) > 0 && (use != c.layer || dtype != c.dtype) {
			return false
		}
		c.layer, c.dtype, c.nodes, c.biases = use, dtype, append(c.nodes, node), append(c.biases, biasNames(x, node)...)
	}
	return true
}

func biasNames(x index, node *onnxpb.NodeProto) []string {
	biases := slices.Clone(node.Input[2:])
	for _, reader := range x.readers[node.Output[0]] {
		for _, input := range reader.Input {
			if reader.GetOpType() == "Add" && x.producer[input] == nil {
				biases = append(biases, input)
			}
		}
	}
	return biases
}

func (e *editor) adapt(c candidate, lora LoRA, random *rand.Rand) (Adapter, error) {
	down, up := c.factors(lora.Rank, random)
	values := []*tensor.Tensor{down, up, tensor.Scalar(float32(lora.Scale))}
	for i := range values {
		var err error
		if values[i], err = values[i].Convert(c.dtype); err != nil {
			return Adapter{}, err
		}
	}
	name := c.slot.Name
	adapter := Adapter{Weight: name, layer: c.layer, scale: values[2].At(0)}
	adapter.A, adapter.B = e.initializer(name+".lora_A", values[0]), e.initializer(name+".lora_B", values[1])
	scale := e.constant(name+".lora_scale", values[2])
	adapter.added = []string{adapter.A, adapter.B, scale}

	for _, node := range c.nodes {
		first := len(e.graph.Node)
		branch := e.sideBranch(node, adapter, scale)
		for _, added := range e.graph.Node[first:] {
			adapter.added = append(adapter.added, added.Output...)
		}
		output, base := node.Output[0], e.fresh(node.Output[0]+"/base")
		node.Output[0] = base
		e.addAs(output, "Add", []string{base, branch})
		adapter.bases = append(adapter.bases, base)
		// With the branch right after its layer, merging restores the nodes' order too.
		added := slices.Clone(e.graph.Node[first:])
		e.graph.Node = slices.Insert(e.graph.Node[:first], slices.Index(e.graph.Node, node)+1, added...)
	}
	return adapter, nil
}

// factors returns A and B: [in, rank] and [rank, out], or a convolution's [rank, in, kernel...] and [out, rank, 1...].
func (c candidate) factors(rank int, random *rand.Rand) (a, b *tensor.Tensor) {
	shape := onnxfile.Shape(c.slot.Tensor)
	if !c.convolution {
		in, out := shape[0], shape[1]
		if c.outputsFirst {
			in, out = out, in
		}
		return uniform(random, in, in, rank), zeros(rank, out)
	}
	fanIn, pointwise := shape[1], []int{shape[0], rank}
	for _, size := range shape[2:] {
		fanIn, pointwise = fanIn*size, append(pointwise, 1)
	}
	return uniform(random, fanIn, append([]int{rank}, shape[1:]...)...), zeros(pointwise...)
}

func (e *editor) sideBranch(node *onnxpb.NodeProto, adapter Adapter, scale string) string {
	x := node.Input[0]
	if adapter.convolution {
		thin := e.add("Conv", []string{x, adapter.A}, onnxfile.CloneNode(node).Attribute...)
		return e.add("Conv", []string{e.add("Mul", []string{thin, scale}), adapter.B})
	}
	if attribute(node, "transA").GetI() != 0 {
		x = e.add("Transpose", []string{x})
	}
	return e.add("MatMul", []string{e.add("Mul", []string{e.add("MatMul", []string{x, adapter.A}), scale}), adapter.B})
}
