package train

import (
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// An export's metadata says under these keys how many examples its run learned from, and the hash of
// the model that the run started from.
const (
	ExamplesKey = "onnxtrain.examples"
	OriginKey   = "onnxtrain.origin"
)

// Export writes [Trainer.Model] as an ONNX file. The file appears whole or not at all.
func (t *Trainer) Export(path string) error {
	model, err := t.Model()
	if err != nil {
		return err
	}
	return model.Save(path)
}

// Model returns the caller's own graph with the current weights and statistics. It is ready for any
// runtime, as [graph.Model.ForInference] says, and standardisation is built in. Later steps do not change it.
// Once the trainer has learned anything, the metadata has [ExamplesKey] and [OriginKey].
func (t *Trainer) Model() (*graph.Model, error) {
	model, values, scalings, err := t.exportedState()
	if err != nil {
		return nil, err
	}
	if model, err = t.forInference(model, values); err != nil {
		return nil, err
	}
	return model.WithScaling(scalings...)
}

func (t *Trainer) exportedState() (*graph.Model, map[string]*tensor.Tensor, []graph.Scaling, error) {
	t.visible.RLock()
	defer t.visible.RUnlock()
	if t.closed {
		return nil, nil, nil, ErrClosed
	}
	present, _ := t.updater.present()
	if err := t.weights.checkFinite(present); err != nil {
		return nil, nil, nil, err
	}
	return t.stamped(), t.values(), t.scaler.scalings(), nil
}

// stamped returns the model that the trainer runs, with the metadata of an export.
func (t *Trainer) stamped() *graph.Model {
	if t.frozen || t.ledger.Examples == 0 {
		return t.plans.model
	}
	return t.plans.model.WithMetadata(ExamplesKey, strconv.FormatInt(t.ledger.Examples, 10)).WithMetadata(OriginKey, t.model.Hash())
}

// values returns a copy of the trained weights and the statistics.
func (t *Trainer) values() map[string]*tensor.Tensor {
	values := t.updater.copyOfWeights()
	for _, s := range t.statistics.all() {
		values[s.name] = tensor.MustNew(slices.Clone(s.value), s.shape...)
	}
	return values
}

func (t *Trainer) forInference(model *graph.Model, values map[string]*tensor.Tensor) (*graph.Model, error) {
	if t.frozen {
		return model, nil
	}
	return model.ForInference(values)
}
