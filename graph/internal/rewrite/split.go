package rewrite

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// FrozenPrefix goes before the name of a value that passes between the two parts of a split model.
const FrozenPrefix = ConstantPrefix + "frozen/"

// frozenPart is the nodes whose outputs follow from the inputs and from frozen weights, and from nothing that changes.
// What follows from the inputs alone, such as a mask, is no part of it: that is cheap to compute again.
type frozenPart struct {
	// nodes are in the model's order.
	nodes []*onnxpb.NodeProto
	// lastUse holds the place of the last of those nodes that needs a value, or afterwards.
	lastUse map[string]int
}

const afterwards = math.MaxInt

// Cuts returns the places at which a model's frozen part may end, the latest first. Each lists the values that
// cross it. There is none if that part is too little of the model's work to be worth keeping.
func (t Training) Cuts(model *onnxpb.ModelProto) (cuts [][]string) {
	part := t.frozenPart(model)
	if len(part.nodes) == 0 {
		return nil
	}
	// The frozen part may end within a layer, as it does before an adapter. Few values cross between two layers.
	latest := part.crossing(len(part.nodes) - 1)
	narrowest := latest
	for end := len(part.nodes) - 2; end >= len(part.nodes)*2/3 && len(narrowest) > 1; end-- {
		if values := part.crossing(end); len(values) < len(narrowest) {
			narrowest = values
		}
	}
	return slices.CompactFunc([][]string{latest, narrowest}, slices.Equal)
}

func (t Training) frozenPart(model *onnxpb.ModelProto) (part frozenPart) {
	const leastWeights, leastShare = 1 << 12, 0.25
	graph := model.GetGraph()
	x := newIndex(graph)
	data, needed, sizes := x.downstream(inputNames(graph)...), x.upstream(names(graph.Output)...), matrixSizes(graph)
	t.Changing = slices.Concat(t.Changing, x.layersOfBiases(t.unsteady(model, x), data))
	unsteady, weighted := t.unsteady(model, x), x.downstream(slices.Collect(maps.Keys(sizes))...)

	nodes, _ := onnxfile.Sorted(graph.GetNode()) // the model was checked for cycles when it was read
	var working int
	var multiplied []string
	for _, node := range nodes {
		if !slices.ContainsFunc(node.Output, func(name string) bool { return data[name] && needed[name] }) {
			continue
		}
		working++
		if slices.ContainsFunc(node.Output, func(name string) bool { return weighted[name] && !unsteady[name] }) {
			part.nodes = append(part.nodes, node)
			if node.GetOpType() != "Gather" {
				multiplied = append(multiplied, slices.DeleteFunc(onnxfile.Reads(node), func(name string) bool { return data[name] })...)
			}
		}
	}
	weights := 0
	for name := range x.upstream(multiplied...) {
		weights += sizes[name]
	}
	if weights < leastWeights || float64(len(part.nodes)) < leastShare*float64(working) {
		return frozenPart{}
	}
	part.findLastUses(nodes, names(graph.Output))
	return part
}

// matrixSizes returns the number of values in each stored tensor that has two axes or more.
func matrixSizes(graph *onnxpb.GraphProto) map[string]int {
	sizes := map[string]int{}
	add := func(name string, stored *onnxpb.TensorProto) {
		if len(stored.GetDims()) > 1 {
			sizes[name] = tensor.Elements(onnxfile.Shape(stored))
		}
	}
	for _, stored := range graph.GetInitializer() {
		add(stored.GetName(), stored)
	}
	for _, node := range graph.GetNode() {
		if node.GetOpType() == "Constant" && len(node.Output) == 1 {
			add(node.Output[0], onnxfile.Attribute(node, "value").GetT())
		}
	}
	return sizes
}

// layersOfBiases returns the outputs of the layers to which a trained bias is added. A bias takes its
// fan-in from its layer, so the two must stay together.
func (x index) layersOfBiases(unsteady, data map[string]bool) (layers []string) {
	between := []string{"Add", "Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze"}
	for _, node := range x.producer {
		isBias := func(name string) bool { return unsteady[name] && !data[name] }
		if op := node.GetOpType(); op != "Add" && op != "Sub" || !slices.ContainsFunc(node.Input, isBias) {
			continue
		}
		for node != nil {
			at := slices.IndexFunc(node.Input, func(name string) bool { return data[name] && x.producer[name] != nil })
			if at < 0 {
				break
			}
			layers = append(layers, node.Input[at])
			if node = x.producer[node.Input[at]]; !slices.Contains(between, node.GetOpType()) {
				break
			}
		}
	}
	return layers
}

func (p *frozenPart) findLastUses(all []*onnxpb.NodeProto, outputs []string) {
	p.lastUse = map[string]int{}
	for _, name := range outputs {
		p.lastUse[name] = afterwards
	}
	place := len(p.nodes) - 1
	for _, node := range slices.Backward(all) {
		use := 0
		if place >= 0 && node == p.nodes[place] {
			use, place = place, place-1
		} else {
			for _, name := range node.Output {
				use = max(use, p.lastUse[name])
			}
		}
		for _, name := range onnxfile.Reads(node) {
			p.lastUse[name] = max(p.lastUse[name], use)
		}
	}
}

// crossing returns the values that the nodes up to end compute, and that later ones need.
func (p *frozenPart) crossing(end int) (values []string) {
	for _, node := range p.nodes[:end+1] {
		for _, name := range node.Output {
			if p.lastUse[name] > end {
				values = append(values, name)
			}
		}
	}
	return values
}

// Before returns the part of a model that computes some values, as outputs under [FrozenPrefix].
func Before(model *onnxpb.ModelProto, values []string) (*onnxpb.ModelProto, error) {
	e := edit(model)
	e.graph.Output = nil
	for _, name := range values {
		e.addAs(FrozenPrefix+name, "Identity", []string{name})
		e.graph.Output = append(e.graph.Output, &onnxpb.ValueInfoProto{Name: new(FrozenPrefix + name)})
	}
	e.prune()
	return e.finish()
}

// After returns the rest of that model, which takes those outputs as its first inputs. It keeps the
// matrices of integers and the masks among its own inputs, since a loss of text may read them.
func After(model *onnxpb.ModelProto, given []tensor.Spec) (*onnxpb.ModelProto, error) {
	e := edit(model)
	var inputs []*onnxpb.ValueInfoProto
	x := newIndex(e.graph)
	for _, spec := range given {
		name := strings.TrimPrefix(spec.Name, FrozenPrefix)
		outputs := x.producer[name].Output
		outputs[slices.Index(outputs, name)] = e.fresh(name)
		e.addAs(name, "Identity", []string{spec.Name})
		inputs = append(inputs, onnxfile.Declare(spec))
	}
	e.graph.Input = append(inputs, e.graph.Input...)
	needed := newIndex(e.graph).upstream(names(e.graph.Output)...)
	for _, input := range onnxfile.Inputs(e.graph) {
		isText := len(input.Shape) == 2 && (!input.DType.IsFloat() || strings.Contains(strings.ToLower(input.Name), "mask"))
		needed[input.Name] = needed[input.Name] || isText
	}
	e.remove(func(name string) bool { return !needed[name] })
	return e.finish()
}
