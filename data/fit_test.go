package data_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const pets = "age,colour,sex,target\n1,red,m,0\n2,blue,f,1\n3,green,f,0\n"

func TestCategoriesTakeTheEncodingThatFitsTheModel(t *testing.T) {
	for width, want := range map[int][]float32{
		6: {1, 0, 0, 1, 0, 1, 2, 1, 0, 0, 1, 0, 3, 0, 1, 0, 1, 0},
		5: {1, 0, 0, 1, 1, 2, 1, 0, 0, 0, 3, 0, 1, 0, 0},
		4: {1, 0, 1, 1, 2, 0, 0, 0, 3, 1, 0, 0},
		3: {1, 2, 1, 2, 0, 0, 3, 1, 0},
	} {
		wantValues(t, mustRead(t, pets, dense(graph.TargetClasses, width, 2), data.Options{}), "x", want...)
	}
	codes := mustRead(t, "zip,target\n10,0\n9,1\n", dense(graph.TargetClasses, 2, 2), data.Options{Categorical: []string{"zip"}})
	wantValues(t, codes, "x", 0, 1, 1, 0)
	wantValues(t, mustRead(t, "n,target\none,0\n2,1\nmany,1\n", dense(graph.TargetClasses, 1, 2), data.Options{}), "x", 2, 0, 1)
}

func TestSeveralInputs(t *testing.T) {
	task := dense(graph.TargetClasses, 1, 2)
	task.Inputs = []tensor.Spec{spec("Ids", tensor.Int64, 2), spec("x", tensor.Float32, 1)}
	byType := mustRead(t, pets, task, data.Options{})
	wantValues(t, byType, "Ids", 2, 1, 0, 0, 1, 0)
	wantShape(t, byType, "Ids", "int64[1 2]")
	wantValues(t, mustRead(t, "x,ids_0,ids_1,target\n0.5,7,8,0\n", task, data.Options{}), "Ids", 7, 8)
	wantValues(t, mustRead(t, "a,b,c,target\n7,8,0.5,0\n", task, data.Options{}), "Ids", 7, 8)
	wantValues(t, mustRead(t, "a,b,c,target\n7,8,9,0\n", task, data.Options{Inputs: map[string][]string{"ids": {"c", "a"}}}), "Ids", 9, 7)
	wantValues(t, mustRead(t, `{"x": 0.5, "Ids": [3, 4], "target": 1}`, task, data.Options{}), "Ids", 3, 4)
	_, err := open(t, writeFile(t, "d.csv", "a,b,c,target\n7,8.5,1,0\n"), task, data.Options{}, nil)
	wantFault(t, err, "line 2, column 2", "int64")
}

func TestInputsFindTheirColumnsInAnyOrder(t *testing.T) {
	task := dense(graph.TargetValues, 1, 1)
	task.Inputs = []tensor.Spec{spec("user_ids", tensor.Int64), spec("item", tensor.Int64)}
	for _, header := range []string{"item_id,user", "movieId,userId", "Items,who"} {
		set := mustRead(t, header+",target\n7,3,1\n", task, data.Options{})
		if wantValues(t, set, "user_ids", 3); len(guesses(set)) > 0 {
			t.Errorf("%s: got the doubts %q", header, guesses(set))
		}
	}
	if unnamed := mustRead(t, "a,b,target\n7,3,1\n", task, data.Options{}); len(guesses(unnamed)) != 1 {
		t.Errorf("filling by order gives the doubts %q", guesses(unnamed))
	}
}

func TestAnEncodingThatMayFitByChanceIsDoubted(t *testing.T) {
	if set := mustRead(t, pets, dense(graph.TargetClasses, 6, 2), data.Options{}); len(guesses(set)) > 0 {
		t.Errorf("plain one-hot gives the doubts %q", guesses(set))
	}
	if set := mustRead(t, pets, dense(graph.TargetClasses, 4, 2), data.Options{}); len(guesses(set)) != 1 || !strings.HasSuffix(guesses(set)[0], `"sex"`) {
		t.Errorf("got the doubts %q, want one that names the spare column", guesses(set))
	}
}

func TestTokensOfAnyLength(t *testing.T) {
	const ragged = `{"ids":[4],"mask":[1],"target":0}` + "\n" + `{"ids":[5,6],"mask":[1,1],"target":1}`
	const longer = `{"ids":[7,8,9],"mask":[1,1,1],"target":0}`
	task := dense(graph.TargetClasses, 1, 2)
	task.Inputs = []tensor.Spec{spec("ids", tensor.Int64, tensor.Dynamic), spec("mask", tensor.Int64, tensor.Dynamic)}
	padded := mustRead(t, ragged, task, data.Options{Missing: data.MissingFill})
	wantValues(t, padded, "ids", 4, 0, 5, 6)
	wantValues(t, padded, "mask", 1, 0, 1, 1)
	wantValues(t, mustOpen(t, writeFile(t, "new", longer), task, data.Options{}, padded.Schema()), "ids", 7, 8, 9)
	wantValues(t, mustOpen(t, writeFile(t, "new", `{"ids":[3],"mask":[1]}`), task, data.Options{Unlabelled: true}, padded.Schema()), "ids", 3)

	task.Inputs = []tensor.Spec{spec("ids", tensor.Int64, 2), spec("mask", tensor.Int64, 2)}
	_, err := open(t, writeFile(t, "new", longer), task, data.Options{}, padded.Schema())
	wantFault(t, err, `"ids"`, "longer than the 2")
}

func TestSeveralAnswersInWords(t *testing.T) {
	wantValues(t, mustRead(t, "a,u,v\n1,yes,N\n2,No,y\n", dense(graph.TargetBinary, 1, 2), target("u", "v")), data.Target, 1, 0, 0, 1)
	_, err := open(t, writeFile(t, "d.csv", "a,u,v\n1,yes,maybe\n"), dense(graph.TargetBinary, 1, 2), target("u", "v"), nil)
	wantFault(t, err, "line 2", `"maybe"`)
}

func TestARepeatedNameReadsAsItDidInTraining(t *testing.T) {
	const text = "a,a,target\n1,2,0\n"
	task := dense(graph.TargetClasses, 2, 2)
	wantValues(t, mustOpen(t, writeFile(t, "new", text), task, data.Options{}, mustRead(t, text, task, data.Options{}).Schema()), "x", 1, 2)
}

func TestChoosingColumns(t *testing.T) {
	const text = "id,Sepal.Length,p1,p2,u,v\nA,1,2,3,4,5\n"
	task := dense(graph.TargetValues, 2, 2)
	set := mustRead(t, text, task, data.Options{Target: []string{"v", "u"}, Drop: []string{"ID", "sepal length"}})
	wantValues(t, set, "x", 2, 3)
	wantValues(t, set, data.Target, 5, 4)
	wantValues(t, mustRead(t, text, task, data.Options{Target: []string{"5-6"}, Columns: []string{"p*"}}), "x", 2, 3)
	wantValues(t, mustRead(t, text, task, data.Options{Target: []string{"x"}, Columns: []string{"-1", "p1"}}), data.Target, 5, 2)
}

func TestRowsTakeTheModelsShape(t *testing.T) {
	task := dense(graph.TargetClasses, 4, 2)
	task.Inputs[0] = spec("x", tensor.Float16, 1, tensor.Dynamic, tensor.Dynamic)
	set := mustRead(t, "1,2,3,4.5,1\n", task, data.Options{})
	wantShape(t, set, "x", "float16[1 1 2 2]")
	wantShape(t, set, data.Target, "int64[1]")
	wantShape(t, mustRead(t, "a,u,v\n1,0.25,0.75\n", dense(graph.TargetClasses, 1, 2), target("u", "v")), data.Target, "float32[1 2]")
	wantShape(t, mustRead(t, "a,target\n1,yes\n", dense(graph.TargetBinary, 1, 1), data.Options{}), data.Target, "float32[1 1]")
}

func TestLabels(t *testing.T) {
	tests := []struct {
		labels  string
		classes int
		given   []string
		want    []float32
	}{
		{"2 0 1.0", 10, nil, []float32{2, 0, 1}},
		{"3 1 2", 3, nil, []float32{2, 0, 1}},
		{"1 -1", 2, nil, []float32{1, 0}},
		{"4 2", 2, nil, []float32{1, 0}},
		{"TRUE FALSE true", 2, nil, []float32{1, 0, 1}},
		{"ja nein", 2, nil, []float32{0, 1}},
		{"barbera Barolo Grignolino", 3, nil, []float32{2, 0, 1}},
		{"EU NA AS", 3, nil, []float32{1, 2, 0}},
		{"Europe NA", 2, nil, []float32{0, 1}},
		{"US NA", 5, nil, []float32{1, 0}},
		{"1 01 2", 3, nil, []float32{1, 0, 2}},
		{"yes yes", 2, nil, []float32{1, 1}},
		{"Cat dog cat", 2, nil, []float32{0, 1, 0}},
		{"none some", 2, nil, []float32{0, 1}},
		{"low high", 2, []string{"low", "high"}, []float32{0, 1}},
	}
	for _, test := range tests {
		text := "a,target\n1," + strings.ReplaceAll(test.labels, " ", "\n1,")
		wantValues(t, mustRead(t, text, dense(graph.TargetClasses, 1, test.classes), data.Options{Classes: test.given}), data.Target, test.want...)
	}
	_, err := open(t, writeFile(t, "d.csv", "a,target\n1,1\n1,2\n1,99\n"), dense(graph.TargetClasses, 1, 3), data.Options{}, nil)
	wantFault(t, err, "line 4", "99", "data.Options.Classes")
}

func TestMissingValues(t *testing.T) {
	const text = "a,c,target\n1,u,0\n?,v,1\n5,,1\n6,u,\n6,w,1\n"
	skipped := mustRead(t, text, dense(graph.TargetClasses, 3, 2), data.Options{Missing: data.MissingSkip})
	wantValues(t, skipped, "x", 1, 1, 0, 6, 0, 1)
	wantNote(t, skipped, "missing value: 3")
	asked := mustOpen(t, writeFile(t, "new", text), dense(graph.TargetClasses, 3, 2), data.Options{Missing: data.MissingSkip, Unlabelled: true}, skipped.Schema())
	if !slices.Equal(asked.Skipped(), []int{1, 2}) {
		t.Errorf("skipped rows %v, want 1 and 2", asked.Skipped())
	}
	wantValues(t, mustRead(t, text, dense(graph.TargetClasses, 2, 2), data.Options{Missing: data.MissingFill}), "x", 1, 0, 4.5, 1, 5, 3, 6, 2)
	wantValues(t, mustRead(t, text, dense(graph.TargetClasses, 2, 2), data.Options{Missing: data.MissingFill, Fill: new(-1.0)}), "x", 1, 0, -1, 1, 5, 3, 6, 2)
}

func TestAKeyThatTheFirstRowLacksKeepsItsPlace(t *testing.T) {
	text := `{"a":1,"c":3,"target":0}` + "\n// a comment\n" + `{"a":4,"b":5,"c":6,"target":1}`
	wantValues(t, mustRead(t, text, dense(graph.TargetClasses, 3, 2), data.Options{Missing: data.MissingFill}), "x", 1, 5, 3, 4, 5, 6)
}

func TestLaterFilesFollowTheSchema(t *testing.T) {
	task := dense(graph.TargetClasses, 6, 2)
	schema, err := data.ParseSchema(mustRead(t, pets, task, data.Options{}).Schema().String())
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{"note;SEX;Colour;age\nhi;F;RED;2,5\n", "2.5,red,f\n", "2.5,red,f,1\n", `{"sex":"f","colour":"red","age":2.5}`} {
		set := mustOpen(t, writeFile(t, "new", text), task, data.Options{Unlabelled: true}, schema)
		wantValues(t, set, "x", 2.5, 0, 0, 1, 1, 0)
	}
	unknown := mustOpen(t, writeFile(t, "new", "age,colour,sex,target\n1,pink,m,0\n"), task, data.Options{}, schema)
	wantValues(t, unknown, "x", 1, 0, 0, 0, 0, 1)
	wantNote(t, unknown, "training data lacks")
	_, err = open(t, writeFile(t, "new", "age,hue,sex,target\n1,red,m,0\n"), task, data.Options{}, schema)
	wantFault(t, err, `"colour"`, `"hue"`)
}

func TestSortedByLabel(t *testing.T) {
	task := dense(graph.TargetClasses, 1, 2)
	if !mustRead(t, strings.Repeat("5,0\n", 20)+strings.Repeat("5,1\n", 20), task, data.Options{}).SortedByLabel() {
		t.Error("a sorted file was not noticed")
	}
	if mustRead(t, strings.Repeat("5,0\n5,1\n", 20), task, data.Options{}).SortedByLabel() {
		t.Error("a mixed file counts as sorted")
	}
}

// The counts are those of the data set's own description.
func TestAdultAsItIs(t *testing.T) {
	path := func(name string) string { return orttest.ThirdParty(t, "data", name) }
	task := dense(graph.TargetClasses, 108, 2)
	train := mustOpen(t, path("adult-train.csv"), task, data.Options{}, nil)
	test := mustOpen(t, path("adult-test.csv"), task, data.Options{}, train.Schema())
	rich := len(slices.DeleteFunc(drain(t, test, data.Order{BatchSize: 512}, data.Target), func(class float32) bool { return class == 0 }))
	if train.Len() != 32561 || test.Len() != 16281 || rich != 3846 || !slices.Equal(train.Schema().Labels, []string{"<=50K", ">50K"}) {
		t.Errorf("%d and %d rows, %d above 50K, labels %q", train.Len(), test.Len(), rich, train.Schema().Labels)
	}
	if complete := mustOpen(t, path("adult-train.csv"), dense(graph.TargetBinary, 104, 1), data.Options{Missing: data.MissingSkip}, nil); complete.Len() != 30162 {
		t.Errorf("%d complete rows, want 30162", complete.Len())
	}
}
