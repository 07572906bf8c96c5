package rewrite

import (
	"math/rand/v2"
	"regexp"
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

// adapterName fits the factors of an adapter. Those of a second one on the same weight are numbered.
var adapterName = regexp.MustCompile(`\.lora_[AB](_\d+)?$`)

// IsAdapter reports whether a tensor is a factor of an adapter, perhaps one that an export has kept.
func IsAdapter(name string) bool { return adapterName.MatchString(name) }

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

	for _, s := range c.sites {
		node, first := s.last, len(e.graph.Node)
		branch := e.sideBranch(s, adapter, scale)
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
	shape := c.shape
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

func (e *editor) sideBranch(s site, adapter Adapter, scale string) string {
	node, x := s.product, s.input
	if adapter.convolution {
		thin := e.add("Conv", []string{x, adapter.A}, onnxfile.CloneNode(node).Attribute...)
		return e.add("Conv", []string{e.add("Mul", []string{thin, scale}), adapter.B})
	}
	if onnxfile.Attribute(node, "transA").GetI() != 0 {
		x = e.add("Transpose", []string{x})
	}
	return e.add("MatMul", []string{e.add("Mul", []string{e.add("MatMul", []string{x, adapter.A}), scale}), adapter.B})
}
