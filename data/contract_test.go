package data_test

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const animals = "n,c,target\n1,u,ant\n2,v,bee\n3,u,cow\n"

func TestTheModelsOwnLabelsWin(t *testing.T) {
	task := taskOf(linear(1, 3).WithMetadata("id2label", `{"0": "owl", "1": "cat", "2": "NA"}`))
	wantValues(t, mustRead(t, "a,target\n1,cat\n1,owl\n1,NA\n", task, data.Options{}), data.Target, 1, 0, 2)
	numbered := mustRead(t, "a,target\n1,2\n1,0\n", task, data.Options{})
	wantValues(t, numbered, data.Target, 2, 0)
	wantNote(t, numbered, `"owl" = 0`)
	wantFault(t, readErr(t, "a,target\n1,cat\n1,dog\n", task, data.Options{}, nil), "line 3", `"dog" is not one of`)
	wantFault(t, readErr(t, "a,target\n1,cat\n", task, data.Options{Classes: []string{"cat", "owl", "NA"}}, nil), "data.Options.Classes", `"owl", "cat"`)
	if got := mustRead(t, "a\n1\n", task, data.Options{Unlabelled: true}).Schema().Label(0); got != "owl" {
		t.Errorf("without a target column, class 0 is %q", got)
	}
}

func TestARunFromAnExportKeepsItsMeanings(t *testing.T) {
	task := taskOf(export(t, linear(3, 3), animals, data.Options{}))
	for _, text := range []string{"c,n,target\nv,9,cow\n", "C,note,N,target\nv,0,9,cow\n", "9,v,cow\n"} {
		again := mustRead(t, text, task, data.Options{})
		wantValues(t, again, "x", 9, 0, 1)
		wantValues(t, again, data.Target, 2)
	}
	renamed := mustRead(t, "size,c,target\n9,v,bee\n", task, data.Options{})
	wantValues(t, renamed, "x", 9, 0, 1)
	wantNote(t, renamed, "other columns")
	wantFault(t, readErr(t, "n,c,target\n1,u,ant\n1,u,aant\n", task, data.Options{}, nil), "line 3", `"aant"`)

	numbered := taskOf(export(t, linear(1, 2), "a,target\n1,0\n1,1\n", data.Options{}))
	wantFault(t, readErr(t, "a,target\n1,1\n1,2\n", numbered, data.Options{}, nil), "out of range")
	wantFault(t, readErr(t, "a,target\n1,yes\n1,no\n", numbered, data.Options{}, nil), "data.Options.Classes")
	wantValues(t, mustRead(t, "a,target\n1,yes\n1,no\n", numbered, data.Options{Classes: []string{"yes", "no"}}), data.Target, 0, 1)
}

func TestANewHeadKeepsTheCategoriesAndFreesTheLabels(t *testing.T) {
	model := must(export(t, linear(3, 3), animals, data.Options{}).WithHead(t.Context(), orttest.Runtime(t), graph.Head{Outputs: 2}))
	set := mustRead(t, "n,c,kind\n1,v,tame\n2,w,wild\n", taskOf(model), target("kind"))
	wantValues(t, set, "x", 1, 0, 1, 2, 0, 0)
	wantNote(t, set, "training data lacks")
	if !slices.Equal(set.Schema().Labels, []string{"tame", "wild"}) {
		t.Errorf("the labels are %q", set.Schema().Labels)
	}
}

func TestOptionsCannotContradictASchema(t *testing.T) {
	const text = "id,a,b,label\n7,1,2,no\n8,3,,yes\n"
	task := dense(graph.TargetClasses, 2, 2)
	fitted := data.Options{Target: []string{"label"}, Columns: []string{"a", "b"}, Missing: data.MissingFill, Classes: []string{"no", "yes"}}
	schema := mustRead(t, text, task, fitted).Schema()
	if err := readErr(t, text, task, fitted, schema); err != nil {
		t.Fatal(err)
	}
	for field, o := range map[string]data.Options{
		"Classes": {Classes: []string{"yes", "no"}}, "Target": target("id"), "Columns": {Columns: []string{"b", "a"}}, "Drop": {Drop: []string{"a"}},
		"Inputs": {Inputs: map[string][]string{"x": {"id", "a"}}}, "Categorical": {Categorical: []string{"b"}}, "Fill": {Fill: new(0.0)},
	} {
		wantFault(t, readErr(t, text, task, o, schema), "data.Options."+field)
	}
}

func TestAnExportRemembersItsLoss(t *testing.T) {
	model := linear(1, 3)
	for _, loss := range []graph.Loss{graph.Huber(0.25), {Kind: graph.LossCrossEntropy, ClassAxis: new(-1), IgnoreLabel: new(int64(-100))}} {
		got := taskOf(must(data.NewTask(model, loss, nil)).Describe(model, nil)).Loss
		if loss.Output = "out"; !reflect.DeepEqual(got, loss) {
			t.Errorf("got %+v, want %+v", got, loss)
		}
	}
	old := model.WithMetadata("onnxtrain.loss", `{"loss.ignore_label":"null","loss.kind":"bce_with_logits","loss.output":"\"\""}`)
	if task := taskOf(old); task.Kind != graph.TargetBinary || task.Loss.IgnoreLabel != nil {
		t.Errorf("the first release's loss opens as %+v", task.Loss)
	}
	_, err := data.NewTask(model.WithMetadata("onnxtrain.loss", `{"loss.class_axis":"x"}`), graph.Loss{}, nil)
	wantFault(t, err, "damaged")
}

func TestAModelWithAnImputerGetsItsGaps(t *testing.T) {
	impute := node("Imputer", "ai.onnx.ml", "h", []string{"x"},
		attribute("imputed_value_floats", []float32{5, 6}), attribute("replaced_value_float", float32(math.NaN())))
	task := taskOf(classifier(spec("x", tensor.Float32, 2), impute, 2, 2))
	arrays := saveTensors(t, data.Batch{"x": tensor.MustNew([]float32{1, float32(math.NaN()), 3, 4}, 2, 2), "target": tensor.Vector[int64](0, 1)})
	for _, path := range []string{writeFile(t, "data.csv", "a,b,target\n1,NA,0\n3,4,1\n"), arrays} {
		for _, rule := range []string{"", data.MissingFill} {
			if got := drain(t, mustOpen(t, path, task, data.Options{Missing: rule}, nil), data.Order{}, "x"); fmt.Sprint(got) != "[1 NaN 3 4]" {
				t.Errorf("%s under %q gave %v", path, rule, got)
			}
		}
		wantValues(t, mustOpen(t, path, task, data.Options{Missing: data.MissingSkip}, nil), "x", 3, 4)
	}
}

func TestAModelThatTakesTextGetsItsOwnSpelling(t *testing.T) {
	encoder := func(zeros int64) data.Task {
		hot := node("OneHotEncoder", "ai.onnx.ml", "h", []string{"x"}, attribute("cats_strings", []string{"042", "Cork", "NA"}), attribute("zeros", zeros))
		return taskOf(classifier(spec("x", tensor.String, 1), hot, 3, 2))
	}
	const text = "town,target\ncork,0\nNA,1\n042,0\nOslo,1\n"
	set := mustRead(t, text, encoder(1), data.Options{})
	if got := must(tensor.Data[string](must(set.Example(4))["x"])); !slices.Equal(got, []string{"Cork", "NA", "042", "Oslo"}) {
		t.Errorf("got %q", got)
	}
	wantFault(t, readErr(t, text, encoder(0), data.Options{}, nil), "line 5", `"Oslo" is not one of the model's categories`)
}

func TestAnIDOutsideItsTableIsRefused(t *testing.T) {
	task := taskOf(classifier(spec("x", tensor.Int64, 2), node("Gather", "", "h", []string{"table", "x"}), 4, 2))
	for _, id := range []int64{50, -1} {
		wantFault(t, readErr(t, fmt.Sprintf("a,b,target\n0,49,0\n1,%d,1\n", id), task, data.Options{}, nil), "data.csv, line 3, column 2", "0 to 49")
		_, err := open(t, saveTensors(t, data.Batch{"x": tensor.MustNew([]int64{0, 49, 1, id}, 2, 2), "y": tensor.Vector[int64](0, 1)}), task, data.Options{}, nil)
		wantFault(t, err, "x[1]", "0 to 49")
	}
}

func TestPredictionReadsAsTrainingRead(t *testing.T) {
	task, unlabelled := dense(graph.TargetClasses, 2, 2), data.Options{Unlabelled: true}
	ask := func(schema *data.Schema, text string, how table.Options) *data.Set {
		return mustLoad(t, table.File(writeFile(t, "new.csv", text), how), task, must(data.ParseSchema(schema.String())), unlabelled)
	}
	filled := mustRead(t, "a;b;target\n1,5;;0\n2;3;1\n", task, data.Options{Missing: data.MissingFill, Fill: new(-1.0)}).Schema()
	wantValues(t, ask(filled, "a;b\n1,234;\n;\n1.234;7\n", table.Options{}), "x", 1.234, -1, -1, -1, 1234, 7)
	wantValues(t, ask(filled, "b,a\n1,2\n3,4\n", table.Options{SkipRows: 2}), "x", 2, 1, 4, 3)

	strict := mustRead(t, "400,410,target\n0.5,2,0\n", task, data.Options{}).Schema()
	set := ask(strict, "410,400\n1,2\n,\n3,4\n", table.Options{})
	if wantValues(t, set, "x", 2, 1, 4, 3); !slices.Equal(set.Skipped(), []int{1}) {
		t.Errorf("the rows without an answer are %v", set.Skipped())
	}
}

func TestLabelsAreSpelledAsTheUserDid(t *testing.T) {
	for labels, number := range map[string]bool{"0 1": true, "0.0 1.0": true, "00 01": false, "-1 +1": false, "1 2": true, "FALSE TRUE": false} {
		task, want := dense(graph.TargetClasses, 1, 2), strings.Fields(labels)
		schema := mustRead(t, "a,target\n1,"+want[1]+"\n1,"+want[0]+"\n", task, data.Options{}).Schema()
		answer := must(task.Decode(schema, data.Batch{"out": tensor.MustNew([]float32{0, 1}, 1, 2)}, 1))[0]
		if !slices.Equal(answer.Classes, want) || answer.Label != want[1] || answer.Number != number {
			t.Errorf("%s: got %+v", labels, answer.Part)
		}
	}
}

func TestCodesStayApart(t *testing.T) {
	const text = "code,target\n042,0\n0042,1\n42,0\n250.0,1\n250.00,0\nCo,1\nCO,0\n"
	task := dense(graph.TargetClasses, 1, 2)
	set := mustRead(t, text, task, data.Options{Categorical: []string{"code"}})
	wantValues(t, set, "x", 1, 0, 4, 2, 3, 6, 5)
	wantFault(t, readErr(t, "code,target\n00042,0\n", task, data.Options{}, set.Schema()), `"00042" is not one of`)
	wantValues(t, mustRead(t, "land,target\nUS,0\nNA,1\nDE,1\n", task, data.Options{}), "x", 2, 1, 0)
	wantValues(t, mustRead(t, "a,target\n1,OK\n2,NA\n3,KO\n", task, data.Options{Missing: data.MissingFill}), "x", 1, 3)
}

func TestALateRowMayBeTheLongest(t *testing.T) {
	task := dense(graph.TargetClasses, 1, 2)
	task.Inputs = []tensor.Spec{spec("ids", tensor.Int64, tensor.Dynamic), spec("late", tensor.Int64)}
	text := strings.Repeat(`{"ids":[1],"target":0}`+"\n", 300) + `{"ids":[2,3,4],"late":5,"target":1}` + "\n"
	o := data.Options{Missing: data.MissingFill}
	set := mustRead(t, text, task, o)
	if got := drain(t, set, data.Order{BatchSize: 64}, "ids"); !slices.Equal(got[len(got)-6:], []float32{1, 0, 0, 2, 3, 4}) {
		t.Errorf("the last rows are %v", got[len(got)-6:])
	}
	var lengths []int
	for row, err := range set.Rows() {
		lengths = append(lengths, must(row, err)["ids"].Len())
	}
	if !slices.Equal(lengths[299:], []int{1, 3}) {
		t.Errorf("without padding, the last rows hold %v values", lengths[299:])
	}
	stream := must(data.OpenStream(t.Context(), table.File(writeFile(t, "rows", text), table.Options{}), task, nil, o))
	if err := stream.Close(); err != nil || stream.Form()["ids"].Len() != 3 {
		t.Errorf("a stream's rows are %v", stream.Form())
	}
}

func TestPairsAreNotFlattened(t *testing.T) {
	const text = `{"x":[[1,2,3],[4,5,6]],"target":0}`
	task := dense(graph.TargetClasses, 1, 2)
	arrays := saveTensors(t, data.Batch{"x": tensor.MustNew([]int64{1, 2, 3, 4, 5, 6}, 1, 2, 3), "target": tensor.Vector[int64](0)})
	for _, path := range []string{writeFile(t, "rows", text), arrays} {
		for _, row := range [][]int{{tensor.Dynamic}, {6}, {3, 2}} {
			task.Inputs[0] = spec("x", tensor.Int64, row...)
			_, err := open(t, path, task, data.Options{}, nil)
			wantFault(t, err, "2 3]", "not fit")
		}
		task.Inputs[0] = spec("x", tensor.Int64, tensor.Dynamic, tensor.Dynamic)
		wantShape(t, mustOpen(t, path, task, data.Options{}, nil), "x", "int64[1 2 3]")
	}
}

func TestStandardisingCannotMendWhatFloat32Blurs(t *testing.T) {
	task, o := dense(graph.TargetValues, 1, 1), data.Options{Standardize: true}
	wantFault(t, readErr(t, "t,target\n1700000000,0\n1700000059,1\n", task, o, nil), `column 1 ("t")`, "float32")
	wantFault(t, readErr(t, "a,target\n0,1700000000\n1,1700000059\n", task, o, nil), `column 2 ("target")`, "float32")
	_, err := open(t, saveTensors(t, data.Batch{"x": tensor.Vector[int64](1700000000, 1700000059), "y": tensor.Vector(0.0, 1)}), task, o, nil)
	wantFault(t, err, "float32")
	mustRead(t, "t,target\n1700000000,1000000\n1731536000,1000001\n", task, o)

	task.Inputs[0].DType, task.Output.DType = tensor.Float64, tensor.Float64
	if row := must(mustRead(t, "t,target\n1700000000.5,1700000001\n1700000059,1\n", task, o).Example(1)); row["x"].At(0) != 1700000000.5 || row[data.Target].At(0) != 1700000001 {
		t.Errorf("a model of float64 gets %v and %v", row["x"].At(0), row[data.Target].At(0))
	}
}

func TestOneHotRowsAreStoredByTheirColumns(t *testing.T) {
	const shops = 5000
	var text strings.Builder
	for row := range 2 * shops {
		fmt.Fprintf(&text, "s%04d,%d,0\n", row%shops, row)
	}
	set := mustRead(t, "shop,n,target\n"+text.String(), dense(graph.TargetClasses, shops+1, 2), data.Options{MemoryMB: 1})
	third := must(set.Example(3))["x"].Float32s()[2*(shops+1):]
	if onDisk(set) || slices.Index(third, 1) != 2 || third[shops] != 2 || slices.Max(third[3:shops]) != 0 {
		t.Errorf("200 MB of one-hot values went to disk, or are wrong: %v", set.Notes())
	}
}

// The first release gave these checksums.
func TestAStoredRunFindsItsRowsUnchanged(t *testing.T) {
	const text = "n,code,target\n1.5,042,b\n,42,a\n3,x,b\n"
	task, o := dense(graph.TargetClasses, 3, 2), data.Options{Missing: data.MissingFill}
	schema := must(data.ParseSchema(`{"version":1,"header":["n","code","target"],"inputs":[{"name":"x","columns":[{"name":"n","mean":2.25},` +
		`{"name":"code","categories":["042","x"],"one_hot":true}]}],"targets":["target"],"labels":["a","b"]}`))
	path := writeFile(t, "data.csv", text)
	stream := must(data.OpenStream(t.Context(), table.File(path, table.Options{}), task, schema, o))
	defer stream.Close()
	describeStream(t, stream)
	if got := fmt.Sprint(mustOpen(t, path, task, o, schema).Fingerprint(), stream.Place()); got != "d9648ced{data.csv 3 2183736354 3261455628}" {
		t.Errorf("got %s", got)
	}
}

func TestAFileToPredictNamesClassesOnlyIfItHasThemAll(t *testing.T) {
	for labels, want := range map[string]string{"1,owl\n": "0", "1,owl\n2,cat\n": "cat"} {
		if got := mustRead(t, "a,label\n"+labels, dense(graph.TargetClasses, 1, 2), data.Options{Unlabelled: true}).Schema().Label(0); got != want {
			t.Errorf("after %q, class 0 is %q", labels, got)
		}
	}
}
