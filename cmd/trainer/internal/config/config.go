// Package config reads a run's settings from a YAML file, TRAINER_* variables and --set flags,
// and turns them into the library's types.
//
// The structs are the schema. These tags describe a field:
//
//	key:"batch_size"    its name in the file; a field without one is not a setting
//	choices:"a,b"       the values that a string may take
//	min:"0" max:"1"     the range of a number, inclusive
//	resume:"free"       it may differ from the checkpoint that a run continues from
//
// An embedded struct adds its keys to the section that holds it. A nil pointer means "not set".
// A list also takes a single value. A field's comment is its entry in docs/config.md,
// which manual_test.go generates.
package config

// Version is the version of the file format.
const Version = 1

// Config is everything that a run needs.
type Config struct {
	// The format of the file.
	Version   int       `key:"version" min:"1" max:"1" resume:"free"`
	Model     Model     `key:"model"`
	Loss      Loss      `key:"loss"`
	Data      Data      `key:"data"`
	Stream    Stream    `key:"stream"`
	Optimizer Optimizer `key:"optimizer"`
	Run       Run       `key:"run"`
	Runtime   Runtime   `key:"runtime" resume:"free"`
	Serve     Serve     `key:"serve" resume:"free"`

	// File is the file that was read.
	File string
	// ModelOnly says that File is a model, as [ForModel] takes it.
	ModelOnly bool
	// given holds the keys that the user set, and overridden those that a flag did.
	given, overridden map[string]bool
}

// Path is a file's name. Load resolves it against the config's folder, and leaves "" and "-" alone.
// A checkpoint knows files by their contents, so a path may always differ from the checkpoint's.
type Path string

// Run says how long a run lasts and what it leaves behind.
type Run struct {
	// The run folder. By default `runs/NAME`, for `NAME.yaml`.
	Dir Path `key:"dir"`
	// Passes over the data.
	Epochs int `key:"epochs" min:"1" max:"1e9" resume:"free"`
	// Above 0, stop at this step. A schedule still spans `run.epochs`.
	MaxSteps int64 `key:"max_steps" min:"0" resume:"free"`
	// Drives the split, shuffling, dropout, and new heads and adapters.
	Seed uint64 `key:"seed" min:"0"`
	// Above 0, save a checkpoint every so many steps.
	CheckpointEvery int64 `key:"checkpoint_every" min:"0" resume:"free"`
	// Above 0, save one this long after the last. If unset, a stream with large checkpoints waits longer.
	CheckpointSeconds float64 `key:"checkpoint_seconds" min:"0" max:"1e9" resume:"free"`
	// How many to keep. Falling back from a damaged one needs 2.
	KeepCheckpoints int           `key:"keep_checkpoints" min:"1" resume:"free"`
	EarlyStopping   EarlyStopping `key:"early_stopping"`
}

// EarlyStopping ends a run whose validation score no longer improves, and keeps the best model.
type EarlyStopping struct {
	// Above 0, stop after so many epochs without a better validation score, and export the best epoch.
	Patience int `key:"patience" min:"0" resume:"free"`
	// That score.
	Metric string `key:"metric"`
	// How much better counts as better.
	MinDelta float64 `key:"min_delta" min:"0" resume:"free"`
}

// Runtime chooses the ONNX Runtime library and where it computes.
type Runtime struct {
	// The ONNX Runtime library, or its folder.
	Library Path `key:"library"`
	// Threads for ONNX Runtime and the optimizer. By default `GOMAXPROCS`, which follows a container's limit.
	Threads int `key:"threads" min:"0" max:"1024"`
	// An execution provider, such as `cuda`. By default `cpu`.
	Provider string `key:"provider"`
	// Pairs that go to the provider as they are.
	ProviderOptions map[string]string `key:"provider_options"`
	// The type of the factors in large matrix products. Without a processor that gains by `bfloat16`, the run says so and uses `float32`.
	Precision string `key:"precision" choices:"float32,bfloat16"`
}

// Default returns the settings of an empty file. It names no model and no data.
func Default() *Config {
	return &Config{
		Version:   Version,
		Model:     defaultModel(),
		Loss:      defaultLoss(),
		Data:      defaultData(),
		Stream:    defaultStream(),
		Optimizer: defaultOptimizer(),
		Runtime:   Runtime{Precision: "float32"},
		Serve:     defaultServe(),
		Run: Run{
			Epochs: 10, Seed: 1, CheckpointSeconds: 30, KeepCheckpoints: 3,
			EarlyStopping: EarlyStopping{Metric: "loss"},
		},
	}
}

// Given reports whether the user set a key, such as "data.shuffle", to any value.
func (c *Config) Given(key string) bool { return c.given[key] }
