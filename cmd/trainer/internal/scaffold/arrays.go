package scaffold

import (
	"context"
	"math"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
)

// planArrays reads the target of arrays as plain numbers, to see which loss it calls for.
func (p *planner) planArrays(ctx context.Context) error {
	if p.computesLoss() || p.givenLoss() != "" && !p.mirrorsInput() {
		return p.chooseLoss(nil)
	}
	set, err := p.load(ctx, data.Task{Inputs: p.task.Inputs, Kind: graph.TargetValues})
	if err != nil && p.mirrorsInput() && len(p.given.Data.Target) == 0 {
		p.reconstruct()
		return p.chooseLoss(&targetFacts{width: p.outputWidth()})
	} else if err != nil { // words or folders; any other fault comes up again when the data is read in earnest
		return p.chooseLoss(&targetFacts{width: 1, labels: true, pair: true})
	}
	defer set.Close()
	batch, rows, err := p.sample(set)
	if err != nil {
		return err
	}
	return p.chooseLoss(sampleFacts(batch[data.Target].Float32s(), rows))
}

func sampleFacts(values []float32, rows int) *targetFacts {
	facts := &targetFacts{width: max(len(values)/rows, 1), labels: true, zeroOrOne: true, sumsToOne: true}
	for row := range slices.Chunk(values, facts.width) {
		total := 0.0
		for _, value := range row {
			facts.labels = facts.labels && float64(value) == math.Trunc(float64(value))
			facts.zeroOrOne = facts.zeroOrOne && (value == 0 || value == 1)
			total += float64(value)
		}
		facts.sumsToOne = facts.sumsToOne && math.Abs(total-1) < 1e-3
	}
	facts.pair = len(slices.Compact(slices.Sorted(slices.Values(values)))) == 2
	return facts
}
