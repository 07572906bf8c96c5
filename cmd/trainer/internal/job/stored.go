package job

import (
	"path"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// readingKey marks a run that has read its config as this release does. Stored runs without the mark
// read three things differently, and go on doing so: patterns matched only a weight's own name, a
// head sat on top of a scaled output, and nothing was standardised in a run from a scaled export.
const readingKey = "config_reading"

// unmarkedRun returns the stored run if it lacks the mark, and else nil.
func (j *Job) unmarkedRun() *fit.Stored {
	if !j.lookedAtRun && !j.Fresh && !j.Config.ModelOnly {
		run, err := fit.Describe(string(j.Config.Run.Dir)) // Opening the run reports any error.
		if j.lookedAtRun = true; err == nil && run.Settings != nil && run.Settings[readingKey] == "" {
			j.unmarked = run
		}
	}
	return j.unmarked
}

// settings returns what the run's checkpoints keep of the config.
func (j *Job) settings(model *graph.Model) map[string]string {
	if j.unmarkedRun() != nil && model.Metadata()["onnxtrain.standardized"] != "" {
		j.Config.Data.Standardize = false
	}
	settings := j.Config.Fixed()
	if j.unmarkedRun() == nil {
		settings[readingKey] = "2"
	}
	return settings
}

// headValue returns where the config cuts the model. An unmarked run put its head on top of a scaled
// output, or of a classical model's.
func (j *Job) headValue(model *graph.Model) string {
	value, outputs := j.Config.Model.Head.Value, model.Outputs()
	if model.IsClassical() {
		outputs = slices.DeleteFunc(outputs, func(output tensor.Spec) bool { return !output.DType.IsFloat() })
	}
	if value == "" && len(outputs) == 1 && (model.Standardizes(outputs[0].Name) || model.IsClassical()) && j.unmarkedRun() != nil {
		return outputs[0].Name
	}
	return value
}

// loraPatterns returns the config's patterns, or the weights that an unmarked run has adapted.
func (j *Job) loraPatterns() []string {
	var adapted []string
	if run := j.unmarkedRun(); run != nil {
		for _, weight := range run.Weights {
			if name, ok := strings.CutSuffix(weight, ".lora_B"); ok {
				adapted = append(adapted, name)
			}
		}
	}
	if adapted == nil {
		return j.Config.Model.LoRA.Patterns
	}
	return adapted
}

// groupSelector returns what turns an optimizer group's patterns into weights.
func (j *Job) groupSelector(model *graph.Model) func(patterns []string) ([]string, error) {
	if j.unmarkedRun() == nil {
		return func(patterns []string) ([]string, error) { return model.Select(patterns, nil) }
	}
	return func(patterns []string) ([]string, error) {
		names, err := model.Select(patterns, nil)
		return slices.DeleteFunc(names, func(name string) bool {
			return !slices.ContainsFunc(patterns, func(pattern string) bool {
				matched, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00")) // * crosses slashes.
				return matched || pattern == name
			})
		}), err
	}
}
