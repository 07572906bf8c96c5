package train

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The names within a checkpoint, which docs/checkpoints.md describes. They never change.
const (
	headerKey       = "trainer"
	notePrefix      = "note/"
	weightPrefix    = "weight/"
	statisticPrefix = "statistic/"
	scalerPrefix    = "scaler/"
	replayPrefix    = "replay/"
	optimizerPrefix = "optimizer/"
)

func estimatorPrefix(index int) string { return fmt.Sprintf("estimator/%d/", index) }

// header is the part of a checkpoint that is not a tensor.
type header struct {
	Model     string              `json:"model"`
	BatchNorm graph.BatchNormMode `json:"batch_norm"`
	Tracked   map[string]string   `json:"tracked,omitempty"`

	Steps    int64  `json:"steps"`
	Examples int64  `json:"examples"`
	Seed     uint64 `json:"seed,string"`

	// Optimizer and FanIn are empty before the first batch.
	Optimizer  string             `json:"optimizer,omitempty"`
	FanIn      map[string]float64 `json:"fan_in,omitempty"`
	Statistics []statisticHeader  `json:"statistics,omitempty"`
	// ScalerCounts gives the observations behind each standardised tensor.
	ScalerCounts map[string]float64 `json:"scaler_counts,omitempty"`
	ReplaySeen   int64              `json:"replay_seen,omitempty"`
}

type statisticHeader struct {
	Name      string  `json:"name"`
	Decay     float64 `json:"decay"`
	Estimator string  `json:"estimator,omitempty"`
}

// SetNote keeps a text of the caller's own in every later checkpoint, such as a position in the data.
func (t *Trainer) SetNote(key, value string) {
	t.learning.Lock()
	defer t.learning.Unlock()
	t.visible.Lock()
	defer t.visible.Unlock()
	t.notes[key] = value
}

// Note returns what [Trainer.SetNote] or the restored checkpoint holds under key, or "".
func (t *Trainer) Note(key string) string {
	t.visible.RLock()
	defer t.visible.RUnlock()
	return t.notes[key]
}

// CheckpointNotes reads a checkpoint's notes, for a caller who needs them to build the trainer.
func CheckpointNotes(path string) (map[string]string, error) {
	file, err := checkpoint.Read(path)
	if err != nil {
		return nil, err
	}
	return withPrefix(file.Metadata, notePrefix), nil
}

// Save writes a checkpoint from which training continues bit for bit. It holds all state but the
// frozen weights and a pending gradient. When Save returns, the file is on disk; if it fails, an
// earlier file at path is untouched. Predictions go on meanwhile, and steps wait.
func (t *Trainer) Save(path string) error {
	return t.save(func(file checkpoint.File) error { return checkpoint.Write(path, file) })
}

// save calls write with views of the live state, which it must not keep.
func (t *Trainer) save(write func(checkpoint.File) error) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if err := t.checkWeights(); err != nil {
		return err
	}
	file := checkpoint.File{Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{}}
	for key, value := range t.notes {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return invalidInput("the note %q is not UTF-8 text", key)
		}
		file.Metadata[notePrefix+key] = value
	}
	text, err := json.Marshal(t.describeState(file.Tensors))
	if err != nil {
		return err
	}
	file.Metadata[headerKey] = string(text)
	return write(file)
}

func (t *Trainer) describeState(tensors map[string]*tensor.Tensor) header {
	h := header{
		Model: t.model.Hash(), BatchNorm: t.config.BatchNorm, Tracked: t.config.Tracked,
		Steps: t.progress.Steps, Examples: t.progress.Examples, Seed: t.seed,
		FanIn: map[string]float64{}, ScalerCounts: map[string]float64{}, ReplaySeen: t.replay.seen,
	}
	for name, value := range t.weights.tensors(t.weights.values) {
		tensors[weightPrefix+name] = value
	}
	if t.optimizer != nil {
		h.Optimizer = putState(tensors, optimizerPrefix, t.optimizer.Save())
		for i, w := range t.weights.list {
			h.FanIn[w.name] = t.fanIn[i]
		}
	}
	for i, s := range t.statistics.all() {
		tensors[statisticPrefix+s.name] = tensor.MustNew(s.value, s.shape...)
		entry := statisticHeader{Name: s.name, Decay: s.decay}
		if s.estimator != nil {
			entry.Estimator = putState(tensors, estimatorPrefix(i), s.estimator.Save())
		}
		h.Statistics = append(h.Statistics, entry)
	}
	for _, f := range t.scaler.features {
		m := f.committed
		h.ScalerCounts[f.batchName] = m.count
		tensors[scalerPrefix+f.batchName] = tensor.MustNew(slices.Concat(m.mean, m.squares), 2, len(m.mean))
	}
	if t.replay.seen > 0 {
		for _, column := range t.replay.columns {
			tensors[replayPrefix+column.name] = column.kept.tensor(column.row, t.replay.size())
		}
	}
	return h
}

// putState adds an optimizer's or an estimator's state to tensors, and returns its method.
func putState(tensors map[string]*tensor.Tensor, prefix string, state optimizer.State) string {
	for key, values := range state.Float32 {
		tensors[prefix+"float32/"+key] = tensor.Vector(values...)
	}
	for key, values := range state.Float64 {
		tensors[prefix+"float64/"+key] = tensor.Vector(values...)
	}
	return state.Method
}

// takeState is the reverse of putState.
func takeState(tensors map[string]*tensor.Tensor, prefix, method string) (optimizer.State, error) {
	state := optimizer.State{Method: method}
	var err error
	if state.Float32, err = takeVectors[float32](tensors, prefix+"float32/"); err != nil {
		return state, err
	}
	state.Float64, err = takeVectors[float64](tensors, prefix+"float64/")
	return state, err
}

func takeVectors[T tensor.Element](tensors map[string]*tensor.Tensor, prefix string) (map[string][]T, error) {
	vectors := map[string][]T{}
	for key, value := range withPrefix(tensors, prefix) {
		var err error
		if vectors[key], err = tensor.Data[T](value); err != nil {
			return nil, fmt.Errorf("%w: %q: %w", ErrCheckpointDamaged, prefix+key, err)
		}
	}
	return vectors, nil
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
