package main

import (
	"os"
	"strings"
	"testing"
)

func TestBadInputExitsWithTwoAndNamesTheCause(t *testing.T) {
	w := classifier(t)
	data := w.read("data.csv")
	w.write("text.onnx", "this is not a model")
	w.write("narrow.csv", table(20, 7, func([]float64) any { return 1 }))
	w.write("eleven.csv", table(20, 10, func(x []float64) any { return 11 * positive(x[0]) }))
	w.write("ragged.csv", data+"1,2,3\n")
	w.write("escape.yaml", "run:\n  \"\\e[2J\": 1\n")
	w.check(os.CopyFS(w.path("own"), os.DirFS(corpus("mlp-legacy", ""))))
	w.check(os.CopyFS(w.path("joint"), os.DirFS(corpus("mlp-joint", ""))))

	for line, phrases := range map[string][]string{
		"trian":                                {"unknown command", "train"},
		"train --frsh":                         {"--frsh", "--help"},
		"train a.yaml b.yaml":                  {"at most 1"},
		"runtime instal":                       {"instal"},
		"train absent.yaml":                    {"absent.yaml", "trainer init"},
		"train text.onnx":                      {"takes a config", "trainer init text.onnx"},
		"train escape.yaml":                    {"escape.yaml, line 2", `\x1b`},
		"train optimizer.learnig_rate=1":       {"optimizer.learning_rate"},
		"train model.path=text.onnx":           {"text.onnx", "ONNX"},
		"train model.path=absent.onnx":         {"model.path", "absent.onnx"},
		"train model.path=own":                 {"model.path", "own"},
		"train model.weights=data.csv":         {"model.weights", "data.csv"},
		"train model.path=joint/model.onnx":    {"model.gradient"},
		"train model.train=fc*":                {"model.train", "fc*", "0.weight"},
		"train loss.output=scores":             {"scores", "output"},
		"train data.train=absent.csv":          {"data.train", "absent.csv"},
		"train data.train=-":                   {"trainer stream"},
		"train data.train=narrow.csv":          {"narrow.csv", "7", "10"},
		"train data.train=eleven.csv":          {"eleven.csv", "11", "4"},
		"train data.train=ragged.csv":          {"ragged.csv", "252"},
		"train data.target=z":                  {`"z"`},
		"train run.dir=joint":                  {"not from a run"},
		"train run.dir=data.csv":               {"run.dir"},
		"train runtime.provider=abacus":        {"abacus"},
		"train runtime.precision=float16":      {"runtime.precision", "bfloat16"},
		"train runtime.library=absent.so":      {"absent.so"},
		"eval --data data.csv":                 {"no run in", "trainer train"},
		"predict":                              {"data"},
		"predict --data data.csv --engine gpu": {"ort, go"},

		"train optimizer.name=full_ekf optimizer.full_ekf.max_bytes=1000":   {"weights"},
		"train run.early_stopping.patience=1 data.validation_split=0":       {"data.validation"},
		"train run.early_stopping.patience=1 run.early_stopping.metric=mae": {"mae", "cross_entropy"},
		"train model.path=own/model.onnx run.dir=own --fresh":               {"would replace model.path"},
		"export model.path=own/model.onnx --out own/model.onnx":             {"would replace model.path"},
		"predict --data narrow.csv --out narrow.csv":                        {"would replace the data"},
	} {
		t.Run(line, func(t *testing.T) {
			p := w.in(t).start(line).ends(2, phrases...)
			if p.stdout.String() != "" || strings.Contains(p.stderr.String(), "\x1b") {
				t.Errorf("standard output has %q, and standard error %q", &p.stdout, &p.stderr)
			}
		})
	}
	w.succeeds("train run.epochs=1") // No failure has left anything in the way.
}

func TestWithNoConfigItSaysWhatToDo(t *testing.T) {
	newWorkspace(t).fails("train", 2, "no config.yaml", "trainer init --example", "trainer init model.onnx --data")
}
