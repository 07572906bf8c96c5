package fit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// recipe is the part of a [Config] that checkpoints keep, so that a run can be continued without
// repeating it. A field with the tag "setting" may change only under [Config.AllowChanges].
type recipe struct {
	Loss        graph.Loss   `json:"loss" setting:"Loss"`
	Optimizer   storedMethod `json:"optimizer" setting:"Optimizer"`
	Scheduled   bool         `json:"scheduled,omitempty" setting:"Schedule"`
	BatchSize   int          `json:"batch_size" setting:"BatchSize"`
	Seed        uint64       `json:"seed,string" setting:"Seed"`
	Standardize bool         `json:"standardize,omitempty" setting:"Standardize"`
	ClipNorm    float64      `json:"clip_norm,omitempty" setting:"ClipNorm"`
	NoDropout   bool         `json:"no_dropout,omitempty" setting:"NoDropout"`
	ID          string       `json:"id,omitempty" setting:"Data.ID"`
	Time        string       `json:"time,omitempty" setting:"Data.Time"`
	Weight      string       `json:"weight,omitempty" setting:"Data.Weight"`
	Augment     []string     `json:"augment,omitempty" setting:"Data.ImageAugment"`

	Epochs          int           `json:"epochs,omitempty"`
	Accumulate      int           `json:"accumulate" setting:"Epochs.Accumulate"`
	InOrder         bool          `json:"in_order,omitempty" setting:"Epochs.InOrder"`
	ValidationSplit float64       `json:"validation_split,omitempty" setting:"Epochs.ValidationSplit"`
	EarlyStopping   EarlyStopping `json:"early_stopping"`

	MaxSteps   int64   `json:"max_steps,omitempty"`
	Window     int     `json:"window,omitempty"`
	NewClasses int     `json:"new_classes,omitempty"`
	Warmup     int     `json:"warmup" setting:"Stream.Warmup"`
	Replay     int     `json:"replay,omitempty" setting:"Stream.Replay"`
	LabelDelay int     `json:"label_delay,omitempty" setting:"Stream.LabelDelay"`
	TimeUnit   float64 `json:"time_unit" setting:"Stream.TimeUnit"`
}

func (c *Config) recipe() *recipe {
	e, s := c.Epochs, c.Stream
	return &recipe{
		Loss: c.Loss, Optimizer: storeMethod(c.Optimizer), Scheduled: c.Schedule != nil, BatchSize: c.BatchSize, Seed: c.Seed,
		Standardize: c.Standardize, ClipNorm: c.ClipNorm, NoDropout: c.NoDropout, Time: c.Data.Time, ID: c.Data.ID, Weight: c.Data.Weight,
		Augment: c.Data.ImageAugment,
		Epochs:  e.Count, Accumulate: e.Accumulate, InOrder: e.InOrder, ValidationSplit: e.ValidationSplit, EarlyStopping: e.EarlyStopping,
		MaxSteps: c.MaxSteps, Window: s.Window, Warmup: s.Warmup, Replay: s.Replay, TimeUnit: s.TimeUnit, LabelDelay: s.LabelDelay, NewClasses: s.NewClasses,
	}
}

// adopt fills what is zero from a stored run. The optimizer stays nil if the run could not keep it.
func (c *Config) adopt(earlier *stored) {
	r, e, s := earlier.Recipe, &c.Epochs, &c.Stream
	if c.Loss.Kind == "" {
		c.Loss = r.Loss
	}
	if c.Optimizer == nil {
		c.Optimizer = r.Optimizer.method()
	}
	if c.Data.ImageAugment == nil {
		c.Data.ImageAugment = r.Augment
	}
	if c.Tracked == nil {
		c.Tracked = earlier.checkpoint.Tracked
	}
	c.BatchNorm = cmp.Or(c.BatchNorm, earlier.checkpoint.BatchNorm)
	c.BatchSize, c.Seed, c.Standardize = cmp.Or(c.BatchSize, r.BatchSize), cmp.Or(c.Seed, r.Seed), c.Standardize || r.Standardize
	c.ClipNorm, c.NoDropout, c.Data.Time = cmp.Or(c.ClipNorm, r.ClipNorm), c.NoDropout || r.NoDropout, cmp.Or(c.Data.Time, r.Time)
	e.Count, e.Accumulate, e.InOrder = cmp.Or(e.Count, r.Epochs), cmp.Or(e.Accumulate, r.Accumulate), e.InOrder || r.InOrder
	e.EarlyStopping = cmp.Or(e.EarlyStopping, r.EarlyStopping)
	if e.Validation == nil {
		e.ValidationSplit = cmp.Or(e.ValidationSplit, r.ValidationSplit)
	}
	c.Data.Weight = cmp.Or(c.Data.Weight, r.Weight)
	c.Data.ID, s.LabelDelay = cmp.Or(c.Data.ID, r.ID), cmp.Or(s.LabelDelay, r.LabelDelay)
	s.Window, s.Warmup, s.NewClasses = cmp.Or(s.Window, r.Window), cmp.Or(s.Warmup, r.Warmup), cmp.Or(s.NewClasses, r.NewClasses)
	s.Replay = cmp.Or(s.Replay, r.Replay)
}

// changesSince describes each setting that differs from a stored run's. It passes over those that
// only one side has, so that a release with new settings continues an older run.
func (c *Config) changesSince(earlier *stored) (changes []string) {
	was, is := earlier.Settings, c.Settings
	if was == nil || is == nil {
		was, is = earlier.Recipe.settings(earlier.Loop), c.recipe().settings(earlier.Loop)
	}
	for _, name := range slices.Sorted(maps.Keys(is)) {
		if before, ok := was[name]; ok && before != is[name] {
			changes = append(changes, fmt.Sprintf("%s was %s and is now %s", name, shown(before), shown(is[name])))
		}
	}
	return changes
}

func shown(value string) string {
	if value == "null" {
		return "unset"
	}
	return value
}

// settings gives the values that a loop's run must not change, as text, by their fields' names.
func (r *recipe) settings(loop loop) map[string]string {
	settings, unread := map[string]string{}, "Stream."
	if loop == byRows {
		unread = "Epochs."
	}
	for field, value := range reflect.ValueOf(*r).Fields() {
		if name := field.Tag.Get("setting"); name != "" && !strings.HasPrefix(name, unread) {
			addSetting(settings, "fit.Config."+name, value.Interface())
		}
	}
	if r.Loss.Output == "" { // The model settles it.
		delete(settings, "fit.Config.Loss.Output")
	}
	return settings
}

// addSetting adds a value, or each field of a struct.
func addSetting(settings map[string]string, name string, setting any) {
	if stored, ok := setting.(storedMethod); ok {
		if setting = stored.method(); setting == nil {
			return
		}
		settings[name] = stored.Type
	}
	value := reflect.ValueOf(setting)
	switch {
	case value.Kind() == reflect.Struct:
		for field, value := range value.Fields() {
			if field.IsExported() {
				addSetting(settings, name+"."+field.Name, value.Interface())
			}
		}
	case value.Kind() == reflect.Slice && value.Len() == 0:
		settings[name] = "null"
	default:
		text, _ := json.Marshal(setting) // What JSON cannot hold is never stored, so it cannot differ.
		settings[name] = string(text)
	}
}

// storedMethod is an optimizer's settings. It is empty for one that holds code, such as a
// user's own or one of groups.
type storedMethod struct {
	Type     string          `json:"type,omitempty"`
	Settings json.RawMessage `json:"settings,omitempty"`
}

// storable reads the optimizers whose settings are plain data. Checkpoints hold these names.
var storable = map[string]func([]byte) optimizer.Method{
	"alise.Adam":       readMethod[alise.Adam],
	"optimizer.AdamW":  readMethod[optimizer.AdamW],
	"optimizer.SGD":    readMethod[optimizer.SGD],
	"vekf.Variational": readMethod[vekf.Variational],
	"vekf.Full":        readMethod[vekf.Full],
	"vekf.FixedRate":   readMethod[vekf.FixedRate],
}

func readMethod[M optimizer.Method](text []byte) optimizer.Method {
	var method M
	if json.Unmarshal(text, &method) != nil {
		return nil
	}
	return method
}

func storeMethod(method optimizer.Method) storedMethod {
	name := fmt.Sprintf("%T", method)
	text, err := json.Marshal(method)
	if storable[name] == nil || err != nil {
		return storedMethod{}
	}
	return storedMethod{name, text}
}

func (s storedMethod) method() optimizer.Method {
	if read := storable[s.Type]; read != nil {
		return read(s.Settings)
	}
	return nil
}

var errOptimizerUnknown = explain(train.ErrInvalidConfig,
	"the stored run does not hold its optimizer's settings: set fit.Config.Optimizer to the one that it was started with")
