package job

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/checkpoint"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// The notes that a run keeps in its checkpoints, beside [dataset.SchemaKey]. They never change.
const (
	runNote      = "onnxtrain.run"
	positionNote = "onnxtrain.position"
)

// record is what every command keeps in a checkpoint.
type record struct {
	Command Command         `json:"command"`
	Config  config.Snapshot `json:"config"`
	Seconds float64         `json:"seconds"`
	// UseBest says that the run's result is its best checkpoint, not its last.
	UseBest bool `json:"use_best,omitempty"`
	// ClassAxis is the one that the targets settled, which prediction has none to settle.
	ClassAxis *int `json:"class_axis,omitempty"`
}

// saved describes a checkpoint. The zero value means that there is none.
type saved struct {
	record
	path   string
	schema *dataset.Schema
}

// latest finds the newest checkpoint that is whole, and warns of those that it passes over.
func (f folder) latest(out *console.Console) (saved, error) {
	_, path, damaged, err := checkpoint.Latest(f.path(checkpointsName))
	if err != nil {
		return saved{}, withAdvice(err)
	}
	for _, cause := range damaged {
		out.Warnf("%v", cause)
	}
	if len(damaged) > 0 {
		out.Warnf("falling back to the earlier checkpoint %s; the steps after it are lost", path)
	}
	if path == "" {
		return saved{}, nil
	}
	return readSaved(path)
}

func readSaved(path string) (saved, error) {
	opened, err := train.OpenCheckpoint(path)
	if err != nil {
		return saved{}, err
	}
	s, notes := saved{path: path}, opened.Notes
	if err := json.Unmarshal([]byte(notes[runNote]), &s.record); err != nil {
		return saved{}, withAdvice(usererr.Errorf("%s was not written by trainer", path))
	}
	if text := notes[dataset.SchemaKey]; text != "" {
		s.schema, err = dataset.ParseSchema(text)
	}
	return s, err
}

func withAdvice(err error) error {
	return fmt.Errorf("%w\nTo start again and keep the old run aside, add --fresh; or choose another run.dir", err)
}

// checkFit names the ways in which this command and config differ from the checkpoint's.
func (s *Setup) checkFit(earlier saved) error {
	if earlier.Command != s.Command {
		return withAdvice(usererr.Errorf(`%s holds a run of "trainer %s". To go on from its weights, set model.path to %s in a new run`,
			s.folder, earlier.Command, s.folder.path(modelName)))
	}
	var changes []string
	for _, difference := range s.Config.Fixed().Since(earlier.Config) {
		if s.Command == CommandStream || !strings.HasPrefix(difference.Key, "stream.") {
			changes = append(changes, difference.String())
		}
	}
	return s.checkChanges(changes...)
}

// checkChanges refuses to continue a run under other conditions, unless the user has allowed it.
func (s *Setup) checkChanges(changes ...string) error {
	if len(changes) > 0 && !s.AllowChanges {
		return usererr.Errorf("the config does not fit the checkpoint in %s:\n  %s\n"+
			"Add --fresh to start again (the old run is kept aside), or choose another run.dir.\n"+
			"To go on under a new rate, schedule, batch size or data, add --allow-changes",
			s.folder, strings.Join(changes, "\n  "))
	}
	for _, change := range changes {
		s.Console.Printf("note: %s", change)
	}
	return nil
}
