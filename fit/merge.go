package fit

import (
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// MergeError says why one of the exports cannot be merged. It matches [graph.ErrInvalidInput].
type MergeError struct {
	// Index is the export's place among them, from 0.
	Index int
	Cause error
}

func (e *MergeError) Error() string {
	return fmt.Sprintf("export %d cannot be merged: %v", e.Index+1, e.Cause)
}

func (e *MergeError) Unwrap() []error { return []error{e.Cause, graph.ErrInvalidInput} }

// Merge averages exports of one model, each by the examples that it has learned from, as
// [graph.Average] and [data.Schema.Merge] say. The result is an export with the sum of their examples,
// so merges can be merged. An export that does not match the first gives a [*MergeError].
func Merge(exports ...*graph.Model) (*graph.Model, error) {
	if len(exports) == 0 {
		return nil, explain(graph.ErrInvalidInput, "there are no exports to merge")
	}
	var schema *data.Schema
	var total int64
	weights := make([]float64, len(exports))
	for i, export := range exports {
		examples, own, err := readExport(export)
		if total += examples; err == nil && i > 0 {
			if err = checkKinship(exports[0], export); err == nil {
				own, err = schema.Merge(own, float64(examples)/float64(total))
			}
		}
		if err != nil {
			return nil, &MergeError{i, err}
		}
		schema, weights[i] = own, float64(examples)
	}
	merged, err := graph.Average(exports, weights)
	if err != nil {
		return nil, err
	}
	// The errors of the devices' own models say nothing of this one's, so it gives no intervals.
	if merged, err = withErrors(merged, &metric.Errors{}); err != nil {
		return nil, err
	}
	if schema != nil {
		merged = merged.WithMetadata(data.SchemaKey, schema.String())
	}
	return merged.WithMetadata(train.ExamplesKey, strconv.FormatInt(total, 10)), nil
}

func readExport(export *graph.Model) (examples int64, schema *data.Schema, err error) {
	const countBits = 54 // Counts stay exact as float64, and their sum cannot overflow in any real fleet.
	if export == nil {
		return 0, nil, errors.New("it is nil")
	}
	if examples, err = strconv.ParseInt(export.Metadata()[train.ExamplesKey], 10, countBits); err != nil || examples < 1 {
		return 0, nil, errors.New("it does not say that it has learned from any examples; if it has, export it again from its run")
	}
	schema, err = schemaOf(export)
	return examples, schema, err
}

func schemaOf(export *graph.Model) (*data.Schema, error) {
	if text := export.Metadata()[data.SchemaKey]; text != "" {
		return data.ParseSchema(text)
	}
	return nil, nil
}

// checkKinship refuses a model whose weights do not mean what the first one's do.
func checkKinship(first, other *graph.Model) error {
	differing, err := first.Compare(other)
	if err != nil {
		return err
	}
	want, _, wantErr := data.StoredLoss(first)
	got, _, gotErr := data.StoredLoss(other)
	if err := errors.Join(wantErr, gotErr); err != nil {
		return err
	} else if got.Kind != want.Kind {
		return fmt.Errorf("its loss is %q in place of %q", got.Kind, want.Kind)
	}
	if first.Metadata()[train.OriginKey] == other.Metadata()[train.OriginKey] {
		return nil
	}
	// One layer may start anywhere, as a new head does. Two that start apart order their hidden units differently.
	unrelated := ""
	for _, name := range differing {
		if !areUnrelated(first, other, name) {
			continue
		}
		if unrelated != "" {
			return fmt.Errorf("it started from other weights, and its %q and %q have little in common with the first one's", unrelated, name)
		}
		unrelated = name
	}
	return nil
}

// areUnrelated reports whether two models' values of a matrix point in much different directions.
func areUnrelated(first, other *graph.Model, name string) bool {
	const leastCosine = 0.5
	a, errA := first.Value(name)
	b, errB := other.Value(name)
	if errA != nil || errB != nil || len(a.Shape()) < 2 {
		return false
	}
	var ab, aa, bb float64
	for i := range a.Len() {
		x, y := a.At(i), b.At(i)
		ab, aa, bb = ab+x*y, aa+x*x, bb+y*y
	}
	return ab < leastCosine*math.Sqrt(aa*bb)
}
