package autodiff

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// Statistic is a running estimate that a graph reads.
type Statistic struct {
	// Value is the graph's input for it, named as in the model.
	Value *ir.Value
	// Observation is this batch's value, or nil.
	Observation *ir.Value
	// Decay is the share of the estimate that is kept at each step. 1 asks for a plain average.
	Decay float64

	// updates has an entry for each application of the layer, in the model's order.
	updates []update
}

type update struct {
	node        *ir.Node
	observation *ir.Value
	decay       float64
}

// Track declares a constant to be a running statistic, and turns it into an input. The
// observation is this batch's value, or nil if there is none. Track does nothing if the
// statistic is computed or is an input already.
func (c *Call) Track(statistic, observation *ir.Value, decay float64) {
	e, statistic := c.engine, statistic.Source()
	at := e.statisticIndex(statistic)
	if at < 0 {
		if statistic.Const == nil || statistic.Name == "" {
			return
		}
		e.graph.Promote(statistic)
		statistic.Example = statistic.Example.Clone() // the runtime may write to it
		at, e.Statistics = len(e.Statistics), append(e.Statistics, Statistic{Value: statistic})
	}
	e.Statistics[at].add(update{c.Node, observation, decay})
}

// Tracker returns a node that has tracked a statistic, or nil.
func (c *Call) Tracker(statistic *ir.Value) *ir.Node {
	if at := c.engine.statisticIndex(statistic.Source()); at >= 0 {
		return c.engine.Statistics[at].updates[0].node
	}
	return nil
}

func (e *Engine) statisticIndex(v *ir.Value) int {
	return slices.IndexFunc(e.Statistics, func(s Statistic) bool { return s.Value == v })
}

// add makes Observation and Decay those of the one update that equals all of them in turn.
func (s *Statistic) add(next update) {
	s.updates = append(s.updates, next)
	slices.SortStableFunc(s.updates, func(a, b update) int { return a.node.Position - b.node.Position })
	s.Observation, s.Decay = s.updates[0].observation, s.updates[0].decay
	for i, u := range s.updates[1:] {
		s.Decay *= u.decay
		share := 1 / float64(i+2)
		if s.Decay < 1 {
			share = (1 - u.decay) / (1 - s.Decay)
		}
		if s.Observation != nil && u.observation != nil {
			s.Observation = s.Observation.Scale(1 - share).Add(u.observation.Scale(share)).Like(u.observation)
		}
	}
}
