package job

import (
	"path"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
)

// layerPatternsKey marks a run whose patterns match a layer by any of its names. A stored run
// without the mark keeps the adapters and the optimizer groups that weights' own names gave it, and its head's place.
const layerPatternsKey = "patterns_match_layers"

// unmarkedRun returns the stored run if its patterns need the narrower matching, and else nil.
func (j *Job) unmarkedRun() *fit.Stored {
	c := j.Config
	if j.Fresh || c.ModelOnly || len(c.Optimizer.Groups)+len(c.Model.LoRA.Patterns)+c.Model.Head.Outputs == 0 {
		return nil
	}
	run, err := fit.Describe(string(c.Run.Dir)) // Opening the run reports any error.
	if err != nil || run.Settings == nil || run.Settings[layerPatternsKey] != "" {
		return nil
	}
	return run
}

// headValue returns where the config cuts the model. An unmarked run put its head on top of a scaled output.
func (j *Job) headValue(model *graph.Model) string {
	value, outputs := j.Config.Model.Head.Value, model.Outputs()
	if value == "" && len(outputs) == 1 && model.Standardizes(outputs[0].Name) && j.unmarkedRun() != nil {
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

// groupSelector returns what turns an optimizer group's patterns into weights, and marks the settings of a new run.
func (j *Job) groupSelector(model *graph.Model, settings map[string]string) func(patterns []string) ([]string, error) {
	if j.unmarkedRun() == nil {
		settings[layerPatternsKey] = "true"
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
