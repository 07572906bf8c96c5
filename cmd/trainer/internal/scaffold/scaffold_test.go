package scaffold

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const corpus = "../../../../testdata/corpus"

func model(name string) string { return filepath.Join(corpus, name+"-legacy", "model.onnx") }

// writeTable writes 40 rows. Each cell of row is a number's format, or else words to take in turn.
func writeTable(t *testing.T, header, row string) string {
	t.Helper()
	text := header + "\n"
	for i := range 40 {
		var cells []string
		for column, cell := range strings.Split(row, ",") {
			words := strings.Split(cell, "|")
			switch cell = words[i%len(words)]; {
			case strings.Contains(cell, "%f"):
				cell = fmt.Sprintf(cell, float64((i*7+column*3)%11)/10)
			case strings.Contains(cell, "%"):
				cell = fmt.Sprintf(cell, i+1)
			}
			cells = append(cells, cell)
		}
		text += strings.Join(cells, ",") + "\n"
	}
	path := filepath.Join(t.TempDir(), "my data.csv")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func run(t *testing.T, request Request) (Result, error) {
	request.OpenRuntime = func(context.Context, config.Runtime) (*onnxrt.Runtime, error) { return orttest.Runtime(t), nil }
	return Init(t.Context(), request)
}

func initAndLoad(t *testing.T, request Request) (*config.Config, Result) {
	t.Helper()
	request.Out = filepath.Join(t.TempDir(), "new", "config.yaml")
	result, err := run(t, request)
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Load(request.Out, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(string(cfg.Model.Path)); err != nil {
		t.Error(err)
	}
	return cfg, result
}

func TestInitFindsTheLossThatPyTorchUsed(t *testing.T) {
	t.Parallel()
	cases, _ := filepath.Glob(filepath.Join(corpus, "*-legacy", "case.json"))
	if len(cases) == 0 {
		t.Fatal("the corpus is missing")
	}
	for _, path := range cases {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) {
			var want struct{ Loss, Output string }
			text, err := os.ReadFile(path)
			if err != nil || json.Unmarshal(text, &want) != nil {
				t.Fatalf("reading %s: %v", path, err)
			}
			beside := func(name string) string { return filepath.Join(filepath.Dir(path), name) }
			request := Request{Model: beside("model.onnx"), Data: beside("batch.safetensors")}
			if request.Model == model("two_input") { // it has two outputs
				request.Output = want.Output
			}
			cfg, _ := initAndLoad(t, request)
			if string(cfg.Loss.Kind) != want.Loss || cfg.Loss.Output != want.Output {
				t.Errorf("chose %s on %q, want %+v", cfg.Loss.Kind, cfg.Loss.Output, want)
			}
		})
	}
}

const (
	fiveNames, fiveNumbers = "a,b,c,d,e", "%f,%f,%f,%f,%f"
	tenNames, tenNumbers   = fiveNames + ",f,g,h,i,j", fiveNumbers + "," + fiveNumbers
)

func TestInitOnTables(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		model, header, row string
		want               string
		doubts             int
	}{
		"named":             {"linear", "Target," + fiveNames, "%f," + fiveNumbers, "mse [Target] []  false", 0},
		"last, large":       {"linear", fiveNames + ",yes", fiveNumbers + ",%d000", "mse [yes] []  true", 1},
		"two labels":        {"linear", fiveNames + ",label", fiveNumbers + ",spam|ham", "bce_with_logits [label] []  false", 0},
		"class as an input": {"linear", "a,class,c,d,e,survived", "%f,1|2|3,%f,%f,%f,0|1", "bce_with_logits [survived] []  false", 0},
		"y in the middle":   {"linear", "x,y,c,d,e,height", fiveNumbers + ",%f", "mse [y] []  false", 1},
		"several answers":   {"mlp", tenNames + ",p,q,r,s", tenNumbers + ",yes|no,No|No|Yes,Y|N,1|0", "bce_with_logits [p q r s] []  false", 1},
		"by its labels":     {"mlp", "kind," + tenNames, "p|q|r|s," + tenNumbers, "cross_entropy [kind] []  false", 1},
		"no header":         {"mlp", "", "0|1|2|3," + tenNumbers, "cross_entropy [1] []  false", 1},
		"numbers as names":  {"linear", "400,410,420,430,440,label", fiveNumbers + ",%f", "mse [label] []  false", 0},
		"one-hot":           {"mlp", tenNames + ",y0,y1,y2,y3", tenNumbers + ",1|0,0|1,0,0", "cross_entropy [y0 y1 y2 y3] []  false", 0},
		"four values":       {"mlp", tenNames + ",p,q,r,s", tenNumbers + ",%f,%f,%f,%f", "mse [p q r s] []  false", 1},
		"a spreadsheet":     {"linear", ",OrderID,Day,a,b,c,Size,Note,y", "%d,7%03d,2024-01-%02d,%f,%f|,%f,S|L,note %d,%f", "mse [y] [OrderID Day Note] fill false", 2},
		"reconstructed":     {"autoencoder", "", strings.Repeat("%f,", 63) + "%f", "mse [input] []  false", 0},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			cfg, result := initAndLoad(t, Request{Model: model(test.model), Data: writeTable(t, test.header, test.row)})
			got := fmt.Sprint(cfg.Loss.Kind, " ", cfg.Data.Target, " ", cfg.Data.Drop, " ", cfg.Data.Options().Missing, " ", cfg.Data.Standardize)
			if got != test.want || len(result.Doubts) != test.doubts {
				t.Errorf("got %q with the doubts %q, want %q", got, result.Doubts, test.want)
			}
		})
	}
}

func TestFlagsSettleChoices(t *testing.T) {
	data := writeTable(t, "x: #1,extra,id,"+fiveNames, "%f,%f,%d,"+fiveNumbers)
	held := writeTable(t, "x: #1,extra,id,"+fiveNames, "%f,%f,%d,1"+fiveNumbers)
	cfg, _ := initAndLoad(t, Request{
		Model: model("linear"), Data: data, Validation: held, Target: []string{"x: #1"}, Loss: "huber",
		Overrides: []string{"data.drop=extra", "data.decimal=.", "data.separator=,", "optimizer.name=vekf", "run.early_stopping.patience=3"},
	})
	got := fmt.Sprint(cfg.Loss.Kind, cfg.Data.Target, cfg.Data.Drop, cfg.Data.Separator, cfg.Optimizer.Name, cfg.Run.EarlyStopping.Patience)
	if want := "huber[x: #1] [extra id],vekf3"; got != want || string(cfg.Data.Validation) != held {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInitWritesNothingThatCannotRun(t *testing.T) {
	plain := writeTable(t, fiveNames+",y", fiveNumbers+",%f")
	for want, request := range map[string]Request{
		`--target with one of "u", "v"`: {Model: model("mlp"), Data: writeTable(t, "u,v,"+fiveNames, "p|q|r|s,0|1|2|3,"+fiveNumbers)},
		"--set data.drop":               {Model: model("linear"), Data: writeTable(t, tenNames+",y", tenNumbers+",%f")},
		"also left out":                 {Model: model("linear"), Data: plain, Target: []string{"y"}, Overrides: []string{"data.drop=y"}},
		"nothing*":                      {Model: model("linear"), Data: plain, Overrides: []string{"optimizer.groups=[{match: nothing*}]"}},
		"does not have":                 {Model: model("linear"), Data: plain, Overrides: []string{"run.early_stopping={patience: 1, metric: auc}"}},
		"absent.csv":                    {Model: model("linear"), Data: plain, Validation: "absent.csv"},
		"--output NAME":                 {Model: model("two_input")},
		"line 4, column 1":              {Model: model("linear"), Data: writeTable(t, fiveNames+",y", "1|2|oops,"+fiveNumbers)},
	} {
		request.Out = filepath.Join(t.TempDir(), "config.yaml")
		_, err := run(t, request)
		if !usererr.Is(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want bad input that says %q", err, want)
		}
		if _, err := os.Stat(request.Out); err == nil {
			t.Error("a config was written all the same")
		}
	}
}

func TestInitNamesTheArraysThatItGuessed(t *testing.T) {
	x, y := tensor.MustNew(make([]float32, 20), 2, 10), tensor.Vector[int64](0, 3)
	for want, arrays := range map[string]map[string]*tensor.Tensor{
		"map[input:[X_train]] [y_train]": {"X_train": x, "y_train": y, "X_test": tensor.Vector[int64](0)},
		"map[input:[sizes]] [animals]":   {"animals": y, "sizes": x},
	} {
		var data bytes.Buffer
		path := filepath.Join(t.TempDir(), "data.safetensors")
		if err := errors.Join(safetensors.Write(&data, safetensors.File{Tensors: arrays}), os.WriteFile(path, data.Bytes(), 0o600)); err != nil {
			t.Fatal(err)
		}
		cfg, _ := initAndLoad(t, Request{Model: model("mlp"), Data: path})
		if got := fmt.Sprint(cfg.Data.Inputs, cfg.Data.Target); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSettingsFromFlagsSurviveInTheConfig(t *testing.T) {
	t.Setenv("TRAINER_RUN_KEEP_CHECKPOINTS", "9")
	data := writeTable(t, fiveNames+",y", fiveNumbers+",%f")
	held := writeTable(t, fiveNames+",y", "1"+fiveNumbers+",%f")
	absolute, _ := filepath.Abs(model("linear"))
	t.Chdir(filepath.Dir(held))
	cfg, result := initAndLoad(t, Request{Model: absolute, Data: data, Overrides: []string{
		"data.validation=my data.csv", "Run={Epochs: 3}", "serve.name=ranker", "optimizer.groups=[{match: '*', learning_rate: 1e-2}]",
	}})
	if string(cfg.Data.Validation) != held || cfg.Run.Epochs != 3 || cfg.Serve.Name != "ranker" || *cfg.Optimizer.Groups[0].LearningRate != 0.01 {
		t.Errorf("got\n%s", cfg.YAML())
	}
	if text, _ := os.ReadFile(result.Config); bytes.Contains(text, []byte("keep_checkpoints")) {
		t.Error("a variable went into the config")
	}
}

func TestInitPassesOverTheFolderOfAnEarlierRun(t *testing.T) {
	request := Request{Model: model("mlp"), Out: filepath.Join(t.TempDir(), "config.yaml")}
	runs := filepath.Join(filepath.Dir(request.Out), "runs")
	errFolder := os.MkdirAll(filepath.Join(runs, "model", "checkpoints"), 0o700)
	_, errInit := run(t, request)
	cfg, errLoad := config.Load(request.Out, nil)
	if err := errors.Join(errFolder, errInit, errLoad); err != nil {
		t.Fatal(err)
	}
	if want := filepath.Join(runs, "model-2"); string(cfg.Run.Dir) != want {
		t.Errorf("the run goes to %s, want %s", cfg.Run.Dir, want)
	}
}

func TestADroppedColumnIsNeverTheTarget(t *testing.T) {
	for header, drop := range map[string]string{fiveNames + ",price,note": "note", fiveNames + ",price,label": "label", fiveNames + ",price,at": "last"} {
		cfg, _ := initAndLoad(t, Request{Model: model("linear"), Data: writeTable(t, header, fiveNumbers+",%f,%f"), Overrides: []string{"data.drop=" + drop}})
		if !slices.Equal(cfg.Data.Target, []string{"price"}) {
			t.Errorf("without %s, the target is %q", drop, cfg.Data.Target)
		}
	}
}

func TestInitWithoutData(t *testing.T) {
	cfg, result := initAndLoad(t, Request{Model: model("mlp")})
	if cfg.Loss.Kind != "cross_entropy" || !slices.ContainsFunc(result.Doubts, func(d string) bool { return strings.Contains(d, "--data") }) {
		t.Errorf("chose %s with the doubts %q", cfg.Loss.Kind, result.Doubts)
	}
}

func TestExampleIsTheDefaultRunAndReplacesNothing(t *testing.T) {
	if original, err := os.ReadFile("../../../../config.yaml"); err != nil || !bytes.Equal(original, exampleConfig) {
		t.Errorf("example.yaml must be a copy of the repository's config.yaml (%v)", err)
	}
	out := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(out, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, errExample := Example(out, false)
	_, errInit := run(t, Request{Model: model("mlp"), Out: out})
	if kept, _ := os.ReadFile(out); !usererr.Is(errExample) || !usererr.Is(errInit) || string(kept) != "mine" {
		t.Errorf("got %v and %v, and the file holds %q", errExample, errInit, kept)
	}
	if _, err := Example(out, true); err != nil {
		t.Fatal(err)
	}
	if _, err := Example(out, false); err != nil {
		t.Errorf("writing the same files again: %v", err)
	}
}
