package graph

import (
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
)

// LoRA describes low-rank adapters: a layer with the weight W computes as if it had W + A·B·Alpha/Rank.
type LoRA struct {
	Rank  int
	Alpha float64
	// Patterns picks weights as in [Model.Select], and so each MatMul, Gemm or Conv whose weight or
	// bias is among them, quantised or not. With none, every such layer but a new head's is adapted.
	Patterns []string
	// Seed draws A. B starts at zero, so the model's outputs do not change.
	Seed uint64
}

// WithLoRA adds the weights "W.lora_A" and "W.lora_B" beside each chosen weight W. From then on only
// the adapters and a new head train by default.
func (m *Model) WithLoRA(lora LoRA) (*Model, error) {
	const maxRank = 4096
	switch {
	case m.exported != nil:
		return nil, blame.Input("a model with an exported gradient graph cannot take adapters")
	case len(m.adapters) > 0:
		return nil, blame.Input("the model has adapters already: merge them first")
	case lora.Rank < 1 || lora.Rank > maxRank:
		return nil, blame.Input("LoRA's rank must be from 1 to %d, got %d", maxRank, lora.Rank)
	case !(lora.Alpha > 0) || lora.Alpha > math.MaxFloat32:
		return nil, blame.Input("LoRA's alpha must be positive and finite, got %v; the rank is a common choice", lora.Alpha)
	}
	all, err := m.verdicts()
	if err != nil {
		return nil, err
	}
	chosen, err := m.layersToAdapt(all, lora.Patterns)
	if err != nil {
		return nil, err
	}
	proto, adapters, err := rewrite.AddLoRA(m.working(), rewrite.LoRA{
		Rank: lora.Rank, Scale: lora.Alpha / float64(lora.Rank), Weights: chosen, Seed: lora.Seed,
	})
	if err != nil {
		return nil, blame.Input("%w", err)
	}
	adapted := *m
	adapted.adapters, adapted.aliases = adapters, aliasesOf(adapters, all)
	return adapted.with(proto), nil
}

// layersToAdapt returns the weights of the layers that the patterns pick.
func (m *Model) layersToAdapt(all []weights.Weight, patterns []string) ([]string, error) {
	biases := rewrite.Adaptable(m.working())
	layers := slices.DeleteFunc(slices.Clone(all), func(w weights.Weight) bool {
		_, adaptable := biases[w.Name]
		return !adaptable || w.Verdict != weights.Parameter && !w.Quantized || slices.Contains(m.head, w.Name)
	})
	if len(layers) == 0 {
		return nil, blame.Input("the model has no MatMul, Gemm or ungrouped Conv weight to adapt")
	}
	every := namesOf(layers, func(weights.Weight) bool { return true })
	if len(patterns) == 0 {
		return every, nil
	}
	var chosen []string
	for _, pattern := range patterns {
		matched := matching(all, pattern)
		picked := namesOf(layers, func(layer weights.Weight) bool {
			return slices.ContainsFunc(matched, func(w weights.Weight) bool {
				return w.Name == layer.Name || slices.Contains(biases[layer.Name], w.Name)
			})
		})
		if len(picked) == 0 {
			return nil, blame.Input("the pattern %q matches no weight that can be adapted; those are %s", pattern, glob.Sample(knownAs(layers)))
		}
		chosen = append(chosen, picked...)
	}
	return chosen, nil
}

// aliasesOf lets the patterns that pick a layer pick its adapter too.
func aliasesOf(adapters []rewrite.Adapter, all []weights.Weight) map[string][]string {
	aliases := map[string][]string{}
	for _, adapter := range adapters {
		own := all[slices.IndexFunc(all, func(w weights.Weight) bool { return w.Name == adapter.Weight })].Aliases
		aliases[adapter.Weight], aliases[adapter.A], aliases[adapter.B] = own, nil, nil
		for _, alias := range own {
			aliases[adapter.A], aliases[adapter.B] = append(aliases[adapter.A], alias+".lora_A"), append(aliases[adapter.B], alias+".lora_B")
		}
	}
	return aliases
}

// Merged folds the adapters into their weights, which leaves the graph as it was before
// [Model.WithLoRA]. The sums are rounded to the weights' type, which [Model.ForInference] avoids.
// The adapter of a quantised weight stays beside it. A model without adapters is returned as it is.
func (m *Model) Merged() (*Model, error) {
	if len(m.changes) > 0 { // The sums are made now, and the weights from before them let go.
		return m.with(m.proto()), nil
	} else if len(m.adapters) == 0 {
		return m, nil
	}
	proto, changes, err := rewrite.Merge(m.proto(), m.adapters)
	if err != nil {
		return nil, blame.Input("%w", err)
	}
	merged := *m
	merged.adapters, merged.aliases = nil, nil
	return merged.withChanges(proto, changes), nil
}

func (m *Model) isAdapter(name string) bool {
	return slices.ContainsFunc(m.adapters, func(a rewrite.Adapter) bool { return a.A == name || a.B == name })
}
