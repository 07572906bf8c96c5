package graph

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/preprocess"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
)

// Preprocessing is what a model itself does to an input before its first layer. Whoever feeds the
// model must leave that work to it.
type Preprocessing struct {
	// Raw says that the model counts on the input's own units, so it must not be standardised. It
	// follows from each of the fields below, and also from a threshold or a logarithm.
	Raw bool
	// Scales says that the model shifts or scales the input by constants, to Gain*x + Offset. Where
	// those differ between channels or columns, these are their means.
	Scales       bool
	Gain, Offset float64
	// FillsGaps says that the model replaces NaN, or an empty string, with a value of its own.
	FillsGaps bool
	// Index says that the input holds whole numbers that stand for things, even if its type is float.
	Index bool
	// Lookup, if above 0, is the size of the table that it indexes: values run from 0 to Lookup-1.
	Lookup int
	// Categories lists the values that an encoder in the graph knows, with numbers in decimal.
	// RefusesOthers says that any other value makes the model fail.
	Categories    []string
	RefusesOthers bool

	columns []preprocess.Treatment
}

// Column returns the preprocessing of value i of a row. It differs from that of the whole input
// where the graph takes columns apart, as scikit-learn's ColumnTransformer does.
func (p Preprocessing) Column(i int) Preprocessing {
	if i < 0 || i >= len(p.columns) {
		return p
	}
	return preprocessingOf(p.columns[i])
}

// Preprocessing reads from the graph what the model does to an input. For the input as a whole,
// Raw, Scales and Index hold if they do for any column, and the rest if they do for all.
func (m *Model) Preprocessing(input string) Preprocessing {
	columns := m.treatments()[input]
	whole := preprocessingOf(preprocess.Overall(columns))
	if len(columns) > 1 {
		whole.columns = columns
	}
	return whole
}

func preprocessingOf(t preprocess.Treatment) Preprocessing {
	return Preprocessing{
		Raw: t.Raw, Scales: t.Scales, Gain: t.Gain, Offset: t.Offset, FillsGaps: t.FillsGaps,
		Index: t.Index, Lookup: t.Lookup, Categories: slices.Clone(t.Categories), RefusesOthers: t.RefusesOthers,
	}
}

// findTreatments finds nothing in a graph that cannot be read.
func (m *Model) findTreatments() map[string][]preprocess.Treatment {
	survey, err := m.survey()
	if err != nil {
		return nil
	}
	g, err := weights.Read(m.proto())
	if err != nil {
		return nil
	}
	learned := map[*ir.Value]bool{}
	for _, w := range survey.Weights {
		learned[g.Value(w.Name)] = w.Verdict == weights.Parameter
	}
	return preprocess.Find(g, learned)
}
