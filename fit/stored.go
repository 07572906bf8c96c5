package fit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// The notes that a run keeps in its checkpoints, beside [data.SchemaKey]. They never change.
const (
	runNote      = "onnxtrain.run"
	positionNote = "onnxtrain.position"
)

// loop names the way in which a run learns, after the command that starts such a run.
type loop string

const (
	byEpochs loop = "train"
	byRows   loop = "stream"
)

// header is what every run keeps in a checkpoint, besides its loop's position.
type header struct {
	Loop     loop              `json:"command"`
	Settings map[string]string `json:"config"`
	Recipe   *recipe           `json:"recipe,omitempty"`
	Seconds  float64           `json:"seconds"`
	// UseBest says that the run's result is its best checkpoint, not its last.
	UseBest bool `json:"use_best,omitempty"`
	// Guarded says that a learner had trusted rows.
	Guarded bool `json:"guarded,omitempty"`
	// ClassAxis is the one that the targets settled. Prediction has no targets to settle it.
	ClassAxis *int `json:"class_axis,omitempty"`
	// AddedClasses labels the classes that the run has added. A best checkpoint may have fewer.
	AddedClasses []string `json:"added_classes,omitempty"`
	// Errors is what a regression's intervals go by.
	Errors *metric.Errors `json:"errors,omitempty"`
}

// stored is a run as one of its checkpoints describes it.
type stored struct {
	header
	checkpoint *train.Checkpoint
	schema     *data.Schema
}

// Stored describes the run in a folder.
type Stored struct {
	// Settings are the run's [Config.Settings], and Weights names those that it trains.
	Settings map[string]string
	Weights  []string
	// Learner says that the run is a [Learner]'s.
	Learner bool
	// Journalled says that rows have come since the checkpoint, which [Load] needs a runtime to learn.
	Journalled bool
}

// Describe reads the newest checkpoint in a run's folder. Without one, it fails with [ErrNoRun].
func Describe(dir string) (*Stored, error) {
	earlier, err := folder(dir).latest(func(Event) {})
	if earlier == nil {
		return nil, cmp.Or(err, ErrNoRun)
	}
	return &Stored{earlier.Settings, earlier.checkpoint.Weights, earlier.Loop == byRows, earlier.hasJournal(folder(dir))}, nil
}

// latest reads the newest checkpoint that is whole, and warns of those that it passes over. It
// returns nil if there is none.
func (f folder) latest(observe func(Event)) (*stored, error) {
	checkpoint, damaged, err := train.LatestCheckpoint(f.path(checkpointsName))
	if err != nil {
		return nil, withWayOut(err)
	}
	if checkpoint == nil {
		return nil, nil
	}
	for _, cause := range damaged {
		observe(Warning{cause})
	}
	if len(damaged) > 0 {
		observe(Warning{fmt.Errorf("falling back to the earlier checkpoint %s; the steps after it are lost", checkpoint.Path)})
	}
	return readStored(checkpoint)
}

func readStored(checkpoint *train.Checkpoint) (s *stored, err error) {
	s = &stored{checkpoint: checkpoint}
	if json.Unmarshal([]byte(checkpoint.Notes[runNote]), &s.header) != nil {
		return nil, withWayOut(explain(train.ErrCheckpointMismatch, "%s was written by neither trainer nor package fit", checkpoint.Path))
	}
	if s.Recipe == nil {
		s.Recipe = recipeFromSettings(s.Loop, s.Settings)
	}
	if text := checkpoint.Notes[data.SchemaKey]; text != "" {
		if s.schema, err = data.ParseSchema(text); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// position reads how far the loop had come.
func (s *stored) position(position any) error {
	if err := json.Unmarshal([]byte(s.checkpoint.Notes[positionNote]), position); err != nil {
		return fmt.Errorf("%w: its position in the data is unreadable: %w", train.ErrCheckpointDamaged, err)
	}
	return nil
}

// recipeFromSettings migrates a checkpoint that holds only the command's settings. Their values are
// YAML, which is JSON too except for bare words.
func recipeFromSettings(loop loop, settings map[string]string) *recipe {
	r := &recipe{}
	var dropout, shuffle bool
	var schedule string
	var warmupSteps int
	batchSize := map[bool]string{true: "data.batch_size", false: "stream.batch_size"}[loop == byEpochs]
	for key, field := range map[string]any{
		"loss.kind": (*string)(&r.Loss.Kind), "loss.output": &r.Loss.Output, "loss.class_axis": &r.Loss.ClassAxis,
		"loss.class_weights": &r.Loss.ClassWeights, "loss.label_smoothing": &r.Loss.LabelSmoothing,
		"loss.ignore_label": &r.Loss.IgnoreLabel, "loss.delta": &r.Loss.Delta,
		"optimizer.schedule.kind": &schedule, "optimizer.schedule.warmup_steps": &warmupSteps,
		"optimizer.clip_norm": &r.ClipNorm, "optimizer.accumulate": &r.Accumulate, "model.dropout": &dropout,
		"run.seed": &r.Seed, "run.early_stopping.metric": &r.EarlyStopping.Metric, batchSize: &r.BatchSize,
		"data.standardize": &r.Standardize, "data.time": &r.Time, "data.shuffle": &shuffle, "data.validation_split": &r.ValidationSplit,
		"stream.warmup": &r.Warmup, "stream.replay": &r.Replay, "stream.time_unit": &r.TimeUnit,
	} {
		if word, isWord := field.(*string); json.Unmarshal([]byte(settings[key]), field) != nil && isWord {
			*word = strings.Trim(settings[key], "'")
		}
	}
	if r.Loss.Kind != graph.LossHuber {
		r.Loss.Delta = 0
	}
	r.NoDropout, r.InOrder, r.Scheduled = !dropout, !shuffle, schedule != "constant" || warmupSteps > 0
	return r
}
