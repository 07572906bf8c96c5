package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

const minimal = "model:\n  path: m.onnx\n"

// load reads text as the file conf/run.yaml.
func load(text string, overrides ...string) (*Config, error) {
	return parse(Default(), filepath.Join("conf", "run.yaml"), []byte(text), overrides)
}

func mustLoad(t *testing.T, text string, overrides ...string) *Config {
	t.Helper()
	c, err := load(text, overrides...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s = %#v, want %#v", what, got, want)
	}
}

func TestFlagsOverrideVariablesOverrideTheFile(t *testing.T) {
	t.Setenv("TRAINER_RUN_EPOCHS", "2")
	t.Setenv("TRAINER_DATA_BATCH_SIZE", "2")
	t.Setenv("TRAINER_PORT", "tcp://10.0.0.1:80")
	t.Setenv("TRAINER_VERSION", "v7")
	c := mustLoad(t, minimal+"run: {epochs: 1, seed: 1}\ndata: {batch_size: 1}", "data.batch_size=9", "data.batch_size=3")
	equal(t, "seed, epochs, batch size", []int{int(c.Run.Seed), c.Run.Epochs, c.Data.BatchSize}, []int{1, 2, 3})
	equal(t, "given", []bool{c.Given("run.epochs"), c.Given("data.shuffle")}, []bool{true, false})
}

func TestTypedYAMLMeansTheSame(t *testing.T) {
	const clean = "model:\n    path: models/new.onnx\n    train: [fc.weight]\n" +
		"data:\n    shuffle: false\n    batch_size: 1000\noptimizer:\n    name: full_ekf\n    learning_rate: 0.001\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	change := func(from, to string) string { return strings.ReplaceAll(clean, from, to) }
	want := mustLoad(t, clean).YAML()
	for name, text := range map[string]string{
		"byte-order mark":     "\ufeff" + clean,
		"UTF-16":              utf16,
		"CRLF":                change("\n", "\r\n"),
		"CR":                  change("\n", "\r"),
		"document markers":    "---\n" + clean + "...\n---\n",
		"exponent":            change("0.001", "1e-3"),
		"quoted number":       change("0.001", `"1E-3"`),
		"whole exponent":      change("1000", "1e3"),
		"underscore":          change("1000", "1_000"),
		"leading zero":        change("1000", "01000"),
		"whole float":         change("1000", "1000.0"),
		"no":                  change("false", "No"),
		"off":                 change("false", "off"),
		"capitals":            change("batch_size", "Batch-Size"),
		"choice in capitals":  change("full_ekf", "Full-EKF"),
		"one for a list":      change("[fc.weight]", "fc.weight"),
		"empty section":       clean + "run:\n",
		"empty value":         clean + "run:\n    epochs:\n",
		"dotted key":          change("optimizer:\n    name", "optimizer.name: full_ekf\noptimizer:\n    #"),
		"Windows path":        change("models/", `models\`),
		"quoted Windows path": change("models/new.onnx", `'models\new.onnx'`),
		"escaped path":        change("models/new.onnx", `".\\models\\new.onnx"`),
	} {
		t.Run(name, func(t *testing.T) { equal(t, "config", mustLoad(t, text).YAML(), want) })
	}
}

func TestNamesSurvive(t *testing.T) {
	c := mustLoad(t, `
model:
  path: m.onnx
  train: ["/Encoder/Layer.0/*", 0.10]
  tracked: {Mean.In: Mean.Out, mean.in: other}
data:
  target: no
  classes: [007, 1.0, Yes]
  separator: "\t"
optimizer:
  groups: [{match: Head.*, learning_rate: 1e-2}]
`, "runtime.provider_options.Device.ID=GPU.0", "loss.output=#Out: 1", "model.freeze=A.b, C")
	equal(t, "train", c.Model.Train, []string{"/Encoder/Layer.0/*", "0.10"})
	equal(t, "freeze", c.Model.Freeze, []string{"A.b", "C"})
	equal(t, "tracked", c.Model.Tracked, map[string]string{"Mean.In": "Mean.Out", "mean.in": "other"})
	equal(t, "target", c.Data.Target, []string{"no"})
	equal(t, "classes", c.Data.Classes, []string{"007", "1.0", "Yes"})
	equal(t, "separator", c.Data.Separator, "\t")
	equal(t, "match", c.Optimizer.Groups[0].Match, []string{"Head.*"})
	equal(t, "options", c.Runtime.ProviderOptions, map[string]string{"Device.ID": "GPU.0"})
	equal(t, "output", c.Loss.Output, "#Out: 1")
}

func TestOverrides(t *testing.T) {
	c := mustLoad(t, minimal+"data: {validation: v.csv, header: yes}",
		"data.validation=", "data.header=null", "model.lora={rank: 4, patterns: [Q*]}", "run.seed=18446744073709551615",
		"optimizer.vekf.timescales=16,256", "data.inputs.Ids=a,b")
	equal(t, "timescales", c.Optimizer.VEKF.Timescales, &[]float64{16, 256})
	equal(t, "inputs", c.Data.Inputs, map[string][]string{"Ids": {"a", "b"}})
	equal(t, "validation", c.Data.Validation, "")
	equal(t, "header", c.Data.Header, nil)
	equal(t, "lora", c.Model.LoRA, LoRA{Rank: 4, Patterns: []string{"Q*"}})
	equal(t, "seed", c.Run.Seed, 1<<64-1)
}

func TestNullRestoresAWholeSection(t *testing.T) {
	const text = minimal + "  lora: {rank: 4, alpha: 2}\nrun: {epochs: 3, early_stopping: {patience: 2}}\nruntime: {provider_options: {a: 1, b: 2}}"
	c := mustLoad(t, text, "model.lora=null", "run={early_stopping: null}", "runtime.provider_options.a=null")
	equal(t, "lora", c.Model.LoRA, LoRA{})
	equal(t, "patience, epochs", []int{c.Run.EarlyStopping.Patience, c.Run.Epochs}, []int{0, 3})
	equal(t, "given", c.Given("model.lora.rank"), false)
	equal(t, "options", c.Runtime.ProviderOptions, map[string]string{"b": "2"})

	c = mustLoad(t, text, "runtime.provider_options.c=3", "runtime=null", "run=null", "run.seed=5")
	equal(t, "options", len(c.Runtime.ProviderOptions), 0)
	equal(t, "epochs, seed", []int{c.Run.Epochs, int(c.Run.Seed)}, []int{Default().Run.Epochs, 5})
}

func TestPaths(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.Mkdir("conf", 0o777); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile("conf/beside.csv", nil, 0o666); err != nil {
		t.Fatal(err)
	}
	c := mustLoad(t, minimal+`data: {train: "-"}`, "model.weights=w.safetensors", "data.validation=beside.csv")
	var got []string
	for _, path := range []Path{c.Model.Path, c.Data.Train, c.Run.Dir, c.Model.Weights, c.Data.Validation} {
		got = append(got, filepath.ToSlash(string(path)))
	}
	equal(t, "paths", got, []string{"conf/m.onnx", "-", "conf/runs/run", "w.safetensors", "conf/beside.csv"})
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, test := range []struct{ text, override, want string }{
		{text: "optimiser:\n  name: sgd", want: `line 3: unknown key "optimiser": did you mean "optimizer"?`},
		{text: "optimizer:\n  learnig_rate: 1", want: `"optimizer.learning_rate"`},
		{text: "optimizer:\n  lr: 1", want: `"optimizer.learning_rate"`},
		{text: "run:\n  batch_size: 1", want: `"data.batch_size"`},
		{text: "epochs: 1", want: `"run.epochs"`},
		{text: "optimizer:\n  groups: [{mach: a}]", want: `"optimizer.groups.match"`},
		{text: "optimizer:\n  groups: [{match: a, lr: 1}]", want: `"optimizer.groups.learning_rate"`},
		{text: "run:\n  epochs: ten", want: `line 4: run.epochs must be a number, not "ten"`},
		{text: "run:\n  epochs: 1.5", want: "a whole number"},
		{text: "run:\n  epochs: 0", want: "at least 1"},
		{text: "run:\n  epochs: 1e30", want: "at most"},
		{text: "run:\n  seed: 1e30", want: "a smaller number"},
		{text: "run:\n  seed: -1", want: "at least 0"},
		{text: "run:\n  epochs: [1]", want: "a single value, not a list"},
		{text: "run:\n  epochs: 1\n  Epochs: 2", want: "line 5: run.epochs is set twice"},
		{text: "run:\n  epochs:5", want: "a space after the colon"},
		{text: "optimizer: sgd", want: "optimizer holds keys such as optimizer.name"},
		{text: "optimizer:\n  learning_rate: 0,001", want: "without commas"},
		{text: "optimizer:\n  learning_rate: .nan", want: "must be a number"},
		{text: "optimizer:\n  name: adam", want: "one of alise, vekf"},
		{text: "optimizer:\n  beta1: 1", want: "optimizer.beta1"},
		{text: "optimizer: {name: vekf, groups: [{match: a, learning_rate: 1}]}", want: "vekf has no learning_rate"},
		{text: "optimizer: {schedule: {kind: step}}", want: "optimizer.schedule.every"},
		{text: "data: {shuffle: maybe}", want: "true or false"},
		{text: "data: {validation: v.csv, validation_split: 0.1}", want: "both set"},
		{text: "version: 2\nfuture: 1", want: "version 2"},
		{text: "---\nrun: {}", want: "second YAML document"},
		{text: "  freeze: [a, *.bias]", want: `needs quotes: "*.bias"`},
		{text: "\ttrain: a", want: "not with tabs"},
		{text: "```", want: "code fence"},
		{text: "# caf\xe9\n", want: "UTF-8"},
		{text: `  weights: "new\tuned.safetensors"`, want: "line 3: model.weights is \"new\\tuned.safetensors\", since a backslash"},
		{text: "  tracked: {a: b, a: c}", want: "no name twice"},
		{text: "run: {max_steps: 1e19}", want: "a smaller number"},
		{text: "run: {early_stopping: {metric: speed}}", want: "auc"},
		{text: "run: [", want: "not valid YAML"},
		{text: "run: &a {early_stopping: *a}", want: "unknown key"},
		{override: "run.epoch=3", want: `--set run.epoch=3: unknown key "run.epoch": did you mean "run.epochs"?`},
		{override: "run.epochs", want: "expected key=value"},
		{override: "=3", want: "unknown key"},
		{override: "model.path=", want: "model.path is not set"},
	} {
		_, err := load(minimal+test.text, strings.Fields(test.override)...)
		if !usererr.Is(err) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%q %s: got %v, want a user's error with %q", test.text, test.override, err, test.want)
		}
	}
}

func TestAMisspeltVariableIsRefused(t *testing.T) {
	t.Setenv("TRAINER_RUN_EPOCS", "2")
	if _, err := load(minimal); err == nil || !strings.Contains(err.Error(), "TRAINER_RUN_EPOCHS") {
		t.Errorf("got %v, want a suggestion of TRAINER_RUN_EPOCHS", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(minimal+"optimizer:\n  groups: [{match: [a], learning_rate: 1e-3}]\n", "model.tracked.A=b")
	f.Add(minimal+"data: {inputs: {X: &c [a, b], Y: *c}}", "run={epochs: 3}")
	f.Fuzz(func(t *testing.T, text, override string) {
		c, err := load(text, override)
		if err != nil {
			if !usererr.Is(err) {
				t.Fatalf("not a user's error: %v", err)
			}
			return
		}
		again := Default()
		if err := again.Adopt(c.Snapshot(), ""); err != nil {
			t.Fatal(err)
		}
		equal(t, "settings after a round trip", again.Snapshot(), c.Snapshot())
	})
}
