package compile

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/batch"
	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// trackedDecay is the share of a tracked statistic that is kept at each step, as for BatchNorm's.
const trackedDecay = 0.9

// addStatistics describes the running statistics, and the seed of whatever is random.
func addStatistics(t *task, f *forward, d *draft) error {
	for _, s := range f.engine.Statistics {
		if t.model.Exported != nil { // an exported gradient graph has its statistics built in
			s.Value.Const, s.Value.Example = s.Value.Example, nil
			f.g.Inputs = slices.DeleteFunc(f.g.Inputs, func(v *ir.Value) bool { return v == s.Value })
			continue
		}
		d.addStatistic(s.Value, s.Observation, s.Decay)
		d.TrainingDiffers = d.TrainingDiffers || s.Observation != nil
	}
	for _, name := range slices.Sorted(maps.Keys(t.Tracked)) {
		estimate := f.g.Value(name)
		at := slices.IndexFunc(f.outputs, func(output ir.Output) bool { return output.Name == t.Tracked[name] })
		if at < 0 || !f.outputs[at].Value.DType.IsFloat() || !slices.Equal(f.outputs[at].Value.Seen, estimate.Shape) {
			return blame.Input("the tracked input %q needs a float output %q of its shape %v; the model has %s",
				name, t.Tracked[name], estimate.Shape, batch.List(t.declaredOutputs()))
		}
		var observation *ir.Value
		if t.Pass.differentiates() {
			observation = f.outputs[at].Value
		}
		d.addStatistic(estimate, observation, trackedDecay)
	}
	if f.engine.Seed != nil {
		d.Seed, d.TrainingDiffers = f.engine.Seed.Name, true
	}
	return nil
}

func (d *draft) addStatistic(estimate, observation *ir.Value, decay float64) {
	statistic := Statistic{Name: estimate.Name, Input: estimate.Name, Shape: atLeastVector(estimate.Shape), Decay: decay}
	if observation != nil {
		statistic.Observation = d.result("observation", estimate.Name, observation)
	}
	d.Statistics = append(d.Statistics, statistic)
}
