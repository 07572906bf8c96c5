package train

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Save writes a checkpoint from which training continues bit for bit. It holds all state but the
// frozen weights and a pending gradient, and only its owner may read it. When Save returns, the file
// is on disk; if it fails, an earlier file at path is untouched. Predictions go on meanwhile, and steps wait.
func (t *Trainer) Save(path string) error {
	return t.save(func(file checkpoint.File) error { return checkpoint.Write(path, file) })
}

// SaveTo writes the bytes of the file that [Trainer.Save] would. [ReadCheckpoint] reads them back.
func (t *Trainer) SaveTo(w io.Writer) error {
	return t.save(func(file checkpoint.File) error { return checkpoint.Encode(w, file) })
}

// save calls write with views of the live state, which it must not keep.
func (t *Trainer) save(write func(checkpoint.File) error) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if t.config.Optimizer == nil {
		return errNoOptimizer // the checkpoint would lack what Load passed over
	}
	s := &snapshot{File: checkpoint.File{Tensors: map[string]*tensor.Tensor{}, Metadata: map[string]string{}}}
	for _, part := range t.parts() {
		if err := part.save(s); err != nil {
			return err
		}
	}
	return write(s.File)
}

// Restore is [OpenCheckpoint] and [Trainer.Load] in one call.
func (t *Trainer) Restore(path string) error {
	opened, err := OpenCheckpoint(path)
	if err != nil {
		return err
	}
	return t.Load(opened)
}

// Load replaces the trainer's state by a checkpoint's, its seed and notes included. If it fails,
// nothing has changed.
//
// The trainer must have the same model, trained weights, kind of optimizer, statistics and
// standardisation as the one that saved. Rates, the schedule and clipping may differ. A trainer
// without an optimizer takes only what predictions need.
func (t *Trainer) Load(from *Checkpoint) error { return t.load(from, t.parts) }

// LoadModel takes only what predictions need from a checkpoint: the weights, statistics and scales.
// The counts, notes and optimizer stay as they are, so a new run can start from another's result.
// Only a checkpoint with other added classes makes the optimizer start afresh.
func (t *Trainer) LoadModel(from *Checkpoint) error {
	return t.load(from, func() []part { return []part{identity{t.model, &t.config}, t.weights, t.statistics, t.scaler} })
}

func (t *Trainer) load(from *Checkpoint, parts func() []part) error {
	if err := t.lock(); err != nil {
		return err
	}
	defer t.learning.Unlock()
	if from == nil {
		return invalidInput("there is no checkpoint to load")
	}
	if !slices.Equal(from.AddedClasses, t.added) {
		return t.loadOtherWidth(from, parts())
	}
	t.visible.Lock()
	defer t.visible.Unlock()
	var changes []func()
	for _, part := range parts() {
		change, err := part.restore(&snapshot{File: from.file})
		if err != nil {
			return inFile(from.Path, err)
		}
		changes = append(changes, change)
	}
	t.discard()
	for _, change := range changes {
		change()
	}
	return nil
}

// Checkpoint is a saved state in memory. Its fields describe it, for a caller who must build a
// trainer that fits.
type Checkpoint struct {
	// Path is empty if the checkpoint came from a reader.
	Path  string
	Notes map[string]string
	Steps int64
	// Weights names the trained weights, in alphabetical order.
	Weights   []string
	BatchNorm graph.BatchNormMode
	Tracked   map[string]string
	// Standardize has its Inputs and Target set.
	Standardize Standardize
	// AddedClasses holds the labels of [Trainer.AddClasses].
	AddedClasses []string

	file checkpoint.File
}

// OpenCheckpoint reads a file and checks that it is whole.
func OpenCheckpoint(path string) (*Checkpoint, error) {
	file, err := checkpoint.Read(path)
	if err != nil {
		return nil, err
	}
	return describe(path, file)
}

// ReadCheckpoint is [OpenCheckpoint] for all that is left in a reader.
func ReadCheckpoint(r io.Reader) (*Checkpoint, error) {
	file, err := checkpoint.Decode(r)
	if err != nil {
		return nil, err
	}
	return describe("", file)
}

// LatestCheckpoint reads the newest whole checkpoint in a [Store]'s folder, and says what was wrong
// with each newer one. It returns nil if there is none at all, and fails if all are damaged. It needs
// no lock, so it may run beside the process that is writing there.
func LatestCheckpoint(dir string) (latest *Checkpoint, damaged []error, err error) {
	file, path, damaged, err := checkpoint.Latest(dir)
	if err == nil && path != "" {
		latest, err = describe(path, file)
	}
	return latest, damaged, err
}

func describe(path string, file checkpoint.File) (*Checkpoint, error) {
	saved, err := fieldsOf[struct {
		identityFields
		ledgerFields
		scalerFields
		addedClasses
	}](&snapshot{File: file})
	if err != nil {
		return nil, inFile(path, err)
	}
	return &Checkpoint{
		Path: path, Notes: withPrefix(file.Metadata, notePrefix), Steps: saved.Steps,
		Weights:   slices.Sorted(maps.Keys(withPrefix(file.Tensors, weightPrefix))),
		BatchNorm: saved.BatchNorm, Tracked: saved.Tracked, Standardize: saved.standardized(), AddedClasses: saved.Labels, file: file,
	}, nil
}

func inFile(path string, err error) error {
	if path == "" {
		return err
	}
	return fmt.Errorf("%s: %w", path, err)
}
