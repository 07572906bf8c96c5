package train

import (
	"encoding/json"
	"maps"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// part is a piece of a trainer's state. Each owns its entries in a checkpoint, whose names
// docs/checkpoints.md lists. They never change, and new ones are optional.
type part interface {
	// save may put views of the live state into the snapshot.
	save(*snapshot) error
	// restore checks its entries, and returns a change that cannot fail.
	restore(*snapshot) (change func(), err error)
}

// parts lists all that a checkpoint holds. The updater comes last, as its restore alone changes
// state: an optimizer loads in place, to save holding two copies.
func (t *Trainer) parts() []part {
	parts := []part{identity{t.model, &t.config}, addedClasses{t.added}, t.ledger, t.weights, t.statistics, t.scaler}
	if t.config.Optimizer == nil {
		return parts
	}
	return append(parts, t.replay, t.updater)
}

// headerKey is the metadata that holds one JSON object, with the fields of all parts.
const headerKey = "trainer"

// snapshot is a checkpoint's content.
type snapshot struct {
	checkpoint.File
	header map[string]json.RawMessage
}

// putFields adds a struct's JSON fields to the header.
func (s *snapshot) putFields(fields any) error {
	text, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &s.header); err != nil {
		return err
	}
	text, err = json.Marshal(s.header)
	s.Metadata[headerKey] = string(text)
	return err
}

// fieldsOf is the reverse of putFields.
func fieldsOf[T any](s *snapshot) (fields T, err error) {
	if err := json.Unmarshal([]byte(s.Metadata[headerKey]), &fields); err != nil {
		return fields, damaged("it has no readable training state: %w", err)
	}
	return fields, nil
}

// putState adds an optimizer's or an estimator's state, and returns its method.
func (s *snapshot) putState(prefix string, state optimizer.State) string {
	for key, values := range state.Float32 {
		s.Tensors[prefix+"float32/"+key] = tensor.Vector(values...)
	}
	for key, values := range state.Float64 {
		s.Tensors[prefix+"float64/"+key] = tensor.Vector(values...)
	}
	return state.Method
}

// state is the reverse of putState.
func (s *snapshot) state(prefix, method string) (optimizer.State, error) {
	state := optimizer.State{Method: method}
	var err error
	if state.Float32, err = vectors[float32](s, prefix+"float32/"); err != nil {
		return state, err
	}
	state.Float64, err = vectors[float64](s, prefix+"float64/")
	return state, err
}

func vectors[T tensor.Element](s *snapshot, prefix string) (map[string][]T, error) {
	found := map[string][]T{}
	for key, value := range withPrefix(s.Tensors, prefix) {
		var err error
		if found[key], err = tensor.Data[T](value); err != nil {
			return nil, damaged("%q: %w", prefix+key, err)
		}
	}
	return found, nil
}

// withPrefix returns the entries whose keys start with prefix, without it.
func withPrefix[V any](entries map[string]V, prefix string) map[string]V {
	found := map[string]V{}
	for key, value := range entries {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			found[rest] = value
		}
	}
	return found
}

// identity is what a checkpoint must share with the trainer that restores it.
type identity struct {
	model  *graph.Model
	config *Config
}

type identityFields struct {
	Model     string              `json:"model"`
	BatchNorm graph.BatchNormMode `json:"batch_norm"`
	Tracked   map[string]string   `json:"tracked,omitempty"`
}

func (i identity) save(s *snapshot) error {
	return s.putFields(identityFields{i.model.Hash(), i.config.BatchNorm, i.config.Tracked})
}

func (i identity) restore(s *snapshot) (func(), error) {
	saved, err := fieldsOf[identityFields](s)
	switch {
	case err != nil:
	case saved.Model != i.model.Hash():
		err = mismatch("it belongs to another model, with the hash %.12s where this one has %.12s", saved.Model, i.model.Hash())
	case saved.BatchNorm != i.config.BatchNorm:
		err = mismatch("it was trained with another BatchNorm mode")
	case !maps.Equal(saved.Tracked, i.config.Tracked):
		err = mismatch("it tracks %v, and this trainer %v", saved.Tracked, i.config.Tracked)
	}
	return func() {}, err
}
