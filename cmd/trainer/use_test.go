package main

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func (w *workspace) rows(text string) [][]string {
	w.Helper()
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	w.check(err)
	return rows
}

func (w *workspace) number(text string) float64 {
	w.Helper()
	value, err := strconv.ParseFloat(text, 64)
	w.check(err)
	return value
}

func TestEvalAndExportNeedNoneOfTheFlagsThatTrainHad(t *testing.T) {
	w := classifier(t)
	trained := w.succeeds("train optimizer.name=vekf run.seed=9 data.standardize=yes model.lora.rank=2")
	if got := w.succeeds("eval"); !reflect.DeepEqual(got.Validation, trained.Validation) || got.Examples != 250-trained.Examples/3 {
		t.Errorf("eval gives %+v, want %v on the rows that it did not learn", got, trained.Validation)
	}
	w.succeeds("export --out new/copy.onnx")
	w.sameFiles("new/copy.onnx", "run/model.onnx")
	ofRun, ofFile := w.succeeds("eval --data data.csv").Validation, w.succeeds("eval new/copy.onnx --data data.csv").Validation
	if math.Abs(ofRun["loss"]-ofFile["loss"]) > 1e-5 {
		t.Errorf("the run scores %v and its export %v", ofRun, ofFile)
	}
	w.succeeds("eval --data data.csv --losses losses.csv")
	losses, sum := w.rows(w.read("losses.csv"))[1:], 0.0
	for _, row := range losses {
		loss, _ := strconv.ParseFloat(row[0], 64)
		sum += loss
	}
	if len(losses) != 250 || math.Abs(sum/250-ofRun["loss"]) > 1e-5 {
		t.Errorf("%d rows have losses that add up to %v, and the mean is %v", len(losses), sum, ofRun["loss"])
	}
}

func TestPredictAnswersInTheUsersLabels(t *testing.T) {
	w := classifier(t)
	w.succeeds("train run.epochs=10")
	data, text := w.rows(w.read("data.csv")), w.prints("predict --data data.csv")
	answers := w.rows(text)
	if !slices.Equal(answers[0], []string{"prediction", "probability"}) || len(answers) != len(data) {
		t.Fatalf("got %d rows under %v", len(answers), answers[0])
	}
	correct := 0.0
	for i, answer := range answers[1:] {
		if strings.HasPrefix(answer[0], "=") {
			t.Fatalf("a spreadsheet would run %q", answer[0])
		}
		if strings.TrimPrefix(answer[0], "'") == data[i+1][10] {
			correct++
		}
	}
	if want := w.succeeds("eval --data data.csv").Validation["accuracy"]; correct/250 != want || want < 0.9 {
		t.Errorf("%v of 250 answers are right, and eval's accuracy is %v", correct, want)
	}

	var reversed strings.Builder
	for _, row := range data {
		slices.Reverse(row[:10])
		reversed.WriteString(strings.Join(row[:10], ";") + "\r\n")
	}
	w.write("reversed.csv", reversed.String())
	w.prints("predict --data reversed.csv --out answers.csv")
	if w.read("answers.csv") != text {
		t.Error("the answers depend on the columns' order")
	}

	var object struct{ Predictions []struct{ Prediction string } }
	w.check(json.Unmarshal([]byte(w.prints("predict --data data.csv --json")), &object))
	if !slices.Contains(object.Predictions, struct{ Prediction string }{"=dog()"}) || len(object.Predictions) != 250 {
		t.Errorf("--json has %d predictions, or no label as it was typed", len(object.Predictions))
	}
}

func TestPredictGivesRawUnitsOnEitherEngine(t *testing.T) {
	w := regression(t)
	if summary := w.succeeds("train data.standardize=yes optimizer.name=sgd run.epochs=12"); summary.Validation["mae"] > 0.5 {
		t.Errorf("validation is %v, want an exact fit", summary.Validation)
	}
	data := w.rows(w.read("data.csv"))
	check := func(line string) {
		for i, answer := range w.rows(w.prints(line + " --data data.csv"))[1:] {
			if got, want := w.number(answer[0]), w.number(data[i+1][5]); math.Abs(got-want) > 2 {
				t.Fatalf("%s: row %d is %v, want %v", line, i+1, got, want)
			}
		}
	}
	check("predict")
	check("predict run/model.onnx")
	w.env = append(w.env, "ONNXRUNTIME_LIB="+w.path("absent.so"))
	w.fails("predict --data data.csv", 1, "--engine go")
	check("predict --engine go")
	w.succeeds("export")
	w.check(os.RemoveAll(w.path("run/checkpoints")))
	check("predict --engine go")
}

func TestANewHeadLearnsOtherLabels(t *testing.T) {
	w := classifier(t)
	w.succeeds("train run.dir=base")
	w.write("data.csv", table(250, 10, func(x []float64) any { return []string{"low", "high"}[positive(x[0])] }))
	summary := w.succeeds("train model.path=base/model.onnx model.head.outputs=2 model.train=head.* optimizer.learning_rate=0.05")
	if summary.Validation["accuracy"] < 0.85 {
		t.Errorf("validation is %v", summary.Validation)
	}
	w.succeeds("export model.path=base/model.onnx --out again.onnx")
	w.sameFiles("again.onnx", "run/model.onnx")
	const predict = "predict model.path=base/model.onnx --data data.csv"
	for i, answer := range w.rows(w.prints(predict + " --engine go"))[1:] {
		if answer[0] != "low" && answer[0] != "high" {
			t.Fatalf("row %d is %v", i+1, answer)
		}
	}
}

func TestAnExportIsNotStandardisedTwice(t *testing.T) {
	w := regression(t)
	first := w.succeeds("train data.standardize=yes optimizer.name=sgd run.epochs=12")
	second := w.succeeds("train data.standardize=yes model.path=run/model.onnx run.dir=more optimizer.learning_rate=1e-9", "scaling built in")
	if math.Abs(second.Validation["mae"]-first.Validation["mae"]) > 0.01 {
		t.Errorf("the export scores %v, and had %v", second.Validation, first.Validation)
	}
}

func TestCompletionKnowsTheKeys(t *testing.T) {
	w := newWorkspace(t)
	for typed, want := range map[string]string{"run.ep": "run.epochs=\n", "optimizer.name=": "optimizer.name=vekf\n"} {
		if got := w.launch([]string{binary, "__complete", "train", "--set", typed}).ends(0).stdout.String(); !strings.Contains(got, want) {
			t.Errorf("%q completes to %q, want %q", typed, got, want)
		}
	}
}

func TestRuntimeInstallTakesAFile(t *testing.T) {
	w := newWorkspace(t)
	var info struct{ Version, Library string }
	w.check(json.Unmarshal([]byte(w.prints("runtime info --json")), &info))
	w.env = append(w.env, "ONNXRUNTIME_LIB=", "HOME="+w.dir, "XDG_CACHE_HOME="+w.dir, "LocalAppData="+w.dir)
	w.launch([]string{binary, "runtime", "install", "--from", info.Library}).ends(0)
	if got := w.prints("runtime info"); !strings.Contains(got, w.dir) || !strings.Contains(got, info.Version) {
		t.Errorf("got %q, want version %s in %s", got, info.Version, w.dir)
	}
}

func TestPredictGivesARegressionIntervals(t *testing.T) {
	t.Parallel()
	w := regression(t)
	w.succeeds("train")
	answers := w.prints("predict --data data.csv --interval 0.9")
	if !strings.HasPrefix(answers, "prediction,lower,upper\n") || answers != w.prints("predict run/model.onnx --data data.csv --interval 0.9") {
		t.Errorf("the run answers %.200s, and its export must too", answers)
	}
	w.fails("predict --data data.csv --interval 90", 2, "such as 0.9")
}
