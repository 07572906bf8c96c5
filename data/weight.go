package data

import (
	"fmt"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// RowWeights is the name under which a batch holds the values of [Options.Weight]. In a [Set] they
// are divided by their mean.
const RowWeights = graph.RowWeights

// weightColumn returns the column of the weights, if the table has it.
func (f *fitter) weightColumn() []int {
	if f.schema.Weight == "" {
		return nil
	}
	columns, _ := f.names.Pick([]string{f.schema.Weight}) // Binding reports a wrong name.
	return columns
}

// bindWeight adds a field for the weights after the inputs. Only the training data must have their column.
func (l *loader) bindWeight(e *encoder, b binding) error {
	name := l.schema.Weight
	if name == "" {
		return nil
	}
	e.weight, e.fields = absent, append(e.fields, &store.Field{Name: RowWeights, DType: tensor.Float32})
	if header := pick.New(l.schema.Header); l.schema.Unnamed || !e.table.Named {
		if columns, err := header.Pick([]string{name}); err == nil && len(b.lacks(header.Of(columns))) == 0 {
			e.weight = b[header.Of(columns)[0]]
			return nil
		}
	} else if columns, err := pick.New(e.table.Columns).Pick([]string{name}); err == nil {
		e.weight = columns[0]
		return nil
	}
	if l.fitting && l.options.Weight != "" {
		_, err := l.pick("Weight", []string{name})
		return err
	}
	return nil
}

func (e *encoder) encodeWeight(line Line) (err error) {
	at, weight := len(e.slots), 1.0
	if at == len(e.fields) || e.fields[at].Name != RowWeights {
		return nil
	}
	switch {
	case e.weight == absent:
	case !profile.IsGap(line.Cells[e.weight]):
		if weight, err = e.table.Numbers.Parse(e.weight, line.Cells[e.weight]); err == nil && weight < 0 {
			err = fmt.Errorf("the weight %v is negative", weight)
		}
	case e.schema.Missing != MissingFill && e.hasTarget(line):
		err = e.missing(line.Cells[e.weight], "skip, or to fill, which makes the weight 1")
	}
	if err == nil {
		err = store.Put(e.rows[at], tensor.Float32, 0, weight)
	}
	if err != nil {
		return e.rowFault(line, e.weight, err)
	}
	return nil
}

// averageWeights finds the weights' mean. Divided by it, they give the loss that repeating rows would.
func (l *loader) averageWeights() error {
	set := l.set
	if l.content.Table == nil && l.options.Weight != "" && !l.options.Unlabelled {
		return l.faultf("data.Options.Weight names a table's column, and these are arrays or pictures")
	}
	if l.content.Table == nil || l.schema.Weight == "" || l.options.Unlabelled || l.budget.Discard {
		return nil
	}
	sum := 0.0
	for batch, err := range set.Batches(Order{BatchSize: 32, unpadded: true}) {
		if err != nil {
			return err
		}
		for _, weight := range batch[RowWeights].Float32s() {
			sum += float64(weight)
		}
	}
	if set.meanWeight = sum / float64(set.Len()); sum == 0 {
		return l.faultf("every weight is 0, so no row counts")
	}
	return nil
}

func (s *Set) scaleWeights(batch Batch) {
	if weights := batch[RowWeights]; weights != nil && s.meanWeight > 0 {
		for i, weight := range weights.Float32s() {
			weights.Float32s()[i] = float32(float64(weight) / s.meanWeight)
		}
	}
}
