package config

import (
	"regexp"
	"strings"
)

// keyOf says which key sets a field of the library. A type stands for all its fields that a section
// has under the same name, so only a field whose key is named otherwise needs a line of its own.
var keyOf = map[string]string{
	"data.Options":  "data",
	"table.Options": "data",
	"graph.Loss":    "loss",
	"graph.Head":    "model.head",
	"graph.LoRA":    "model.lora",
	"serve.Options": "serve",

	"data.Options.Tokenizer": "model.tokenizer",
	"data.Options.ImageSize": "data.image.size",
	"data.Options.ImageMean": "data.image.mean",
	"data.Options.ImageStd":  "data.image.std",

	"data.Options.ImageAugment": "data.image.augment",

	"fit.Config":                      "run",
	"fit.Config.Loss":                 "loss",
	"fit.Config.Data":                 "data",
	"fit.Config.Stream":               "stream",
	"fit.Config.Optimizer":            "optimizer",
	"fit.Config.Epochs.EarlyStopping": "run.early_stopping",

	"fit.Config.Fresh":                  "--fresh",
	"fit.Config.AllowChanges":           "--allow-changes",
	"fit.Config.Standardize":            "data.standardize",
	"fit.Config.BatchSize":              "data.batch_size",
	"fit.Config.Schedule":               "optimizer.schedule",
	"fit.Config.ClipNorm":               "optimizer.clip_norm",
	"fit.Config.Stream.Trusted":         "data.validation",
	"fit.Config.Stream.MaxWait":         "stream.max_wait_hours",
	"fit.Config.Epochs.Count":           "run.epochs",
	"fit.Config.Epochs.Accumulate":      "optimizer.accumulate",
	"fit.Config.Epochs.Validation":      "data.validation",
	"fit.Config.Epochs.ValidationSplit": "data.validation_split",

	"graph.Model.WithGradientGraph": "model.gradient",

	"serve.Options.Timeout": "serve.timeout_seconds",

	"train.Config.Train":  "model.train",
	"train.Config.Freeze": "model.freeze",
	"train.Config.Replay": "stream.replay",
}

var qualifiedField = regexp.MustCompile(`\b[a-z]+\.[A-Z]\w*(\.[A-Z]\w*)+`)

// Respell rewrites a message of the library for users of the command: a field's qualified name,
// such as table.Options.SkipRows, becomes the key that sets it, such as data.skip_rows.
func Respell(text string) string {
	return qualifiedField.ReplaceAllStringFunc(text, func(name string) string {
		if key, ok := keyOf[name]; ok {
			return key
		}
		dot := strings.LastIndex(name, ".")
		if section, ok := keyOf[name[:dot]]; ok {
			for _, f := range Default().schema() {
				if rest, ok := strings.CutPrefix(f.key, section+"."); ok && strings.EqualFold(strings.ReplaceAll(rest, "_", ""), name[dot+1:]) {
					return f.key
				}
			}
		}
		return name
	})
}
