package graph

import (
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
)

// Tables returns those of a request's Parameters that are large embedding tables, which [Request.Tables]
// may list. The model only looks them up, at indices that follow from a batch alone.
func (m *Model) Tables(request Request) []string {
	// A pass over every row of a smaller table takes less time than finding the few that a batch needs.
	const leastRows, leastValues = 1 << 12, 1 << 16
	if m.exported != nil || request.Unroll {
		return nil
	}
	training := request.training()
	training.BatchStatistics = func(bool) bool { return true } // Even frozen statistics are a program's inputs.
	tables := training.Tables(m.running(), leastRows, leastValues)
	return slices.DeleteFunc(tables, func(name string) bool { return !slices.Contains(request.Parameters, name) })
}

func (r Request) training() rewrite.Training {
	return rewrite.Training{
		Changing: slices.Concat(r.Parameters, slices.Collect(maps.Keys(r.Tracked))),
		Dropout:  !r.NoDropout,
		BatchStatistics: func(exportedTraining bool) bool {
			return r.BatchNorm == BatchNormTraining || exportedTraining && r.BatchNorm == BatchNormAsExported
		},
	}
}
