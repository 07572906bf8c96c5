package data_test

import (
	"bytes"
	"database/sql"
	"errors"
	"fmt"
	"image"
	"math"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/picture"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const customersJSON = `{"age":39,"town":"Cork","member":true,"spent":[0.1,2],"home":{"rooms":3},"label":"stays"}
{"age":null,"town":"Bern","member":false,"spent":[1e-9,1234.567],"home":{"rooms":1},"label":"leaves"}
`

type home struct{ Rooms uint8 }

type customer struct {
	Age     sql.NullInt64
	City    string `data:"town"`
	Member  bool
	Spent   []float32
	Home    *home
	Label   string
	Comment string `data:"-"`
}

var customers = []customer{
	{Age: sql.NullInt64{Int64: 39, Valid: true}, City: "Cork", Member: true, Spent: []float32{0.1, 2}, Home: &home{3}, Label: "stays"},
	{City: "Bern", Spent: []float32{1e-9, 1234.567}, Home: &home{1}, Label: "leaves", Comment: "no column"},
}

var customerOptions = data.Options{Target: []string{"label"}, Missing: data.MissingFill}

func wantSame(t *testing.T, got, want *tensor.Tensor) {
	t.Helper()
	if got.String() != want.String() || !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Errorf("got %v %v, want %v %v", got, got.Float32s(), want, want.Float32s())
	}
}

func TestRecordsEncodeLikeTheSameRowsInAFile(t *testing.T) {
	model := export(t, linear(7, 2), customersJSON, customerOptions)
	file := mustRead(t, customersJSON, taskOf(model), customerOptions)
	want, codec := must(file.Example(2))["x"], must(data.NewCodec(model))
	maps := []data.Record{
		{"town": "Cork", "age": 39, "member": true, "spent": []any{0.1, 2}, "home": data.Record{"rooms": 3}, "unused": time.Now()},
		{"TOWN": "bern", "age": math.NaN(), "member": 0, "spent": tensor.Vector(1e-9, 1234.567), "home.rooms": "1"},
	}
	for _, records := range [][]any{{customers}, {&customers[0], customers[1]}, {maps}, {customers[0], maps[1]}} {
		wantSame(t, must(codec.Encode(records...))["x"], want)
	}
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() { wantSame(t, must(codec.Encode(maps[i%2]))["x"], must(want.Slice(i%2, i%2+1))) })
	}
	group.Wait()
	if got := mustLoad(t, data.Records(customers), taskOf(linear(7, 2)), nil, customerOptions); got.Fingerprint() != file.Fingerprint() {
		t.Errorf("a schema that is fitted to structs differs: %v", got.Schema())
	}
}

func TestBadRecordsAreRefused(t *testing.T) {
	codec := must(data.NewCodec(export(t, linear(3, 3), animals, data.Options{})))
	loop := data.Record{}
	loop["self"] = loop
	for want, record := range map[string]any{
		`column "n": "many" is not a number`: data.Record{"n": "many", "c": "u"},
		`column "c": the value is missing`:   data.Record{"n": 1},
		"finite":                             data.Record{"n": math.Inf(1), "c": "u"},
		`not among "size"`:                   data.Record{"size": 1},
		"chan int":                           data.Record{"n": make(chan int)},
		"lists of one length":                data.Record{"n": [][]int{{1}, {2, 3}}},
		"nested deeper":                      loop,
		"matched by position":                nil,
		"has no pixels":                      data.Record{"n": &image.Gray{}},
	} {
		_, err := codec.Encode(record)
		wantFault(t, err, want)
		if _, err := codec.Row(record); !data.IsBadRow(err) {
			t.Errorf("%s: a row's error is %v", want, err)
		}
	}
	_, err := codec.Encode()
	wantFault(t, err, "no rows")
	if _, err := must(dense(graph.TargetClasses, 3, 3).Codec(codec.Schema(), data.Options{Missing: data.MissingSkip})).Encode(data.Record{"n": 1}); !errors.Is(err, data.ErrSkipped) {
		t.Errorf("a skipped record gives %v", err)
	}
}

func TestALabelWithoutInputsOrIDIsNotFilledIn(t *testing.T) {
	schema := must(data.NewCodec(export(t, linear(3, 3), animals, data.Options{}))).Schema()
	label := schema.Labels[0]
	codec := must(dense(graph.TargetClasses, 3, 3).Codec(schema, data.Options{Missing: data.MissingFill, Fill: new(0.0), ID: "order"}))
	_, err := codec.Row(data.Record{"request": "A17", schema.Targets[0]: label})
	wantFault(t, err, `no id under "order"`)
	for _, good := range []data.Record{{"order": "A17", schema.Targets[0]: label}, {"n": nil, schema.Targets[0]: label}} {
		if row, err := codec.Row(good); err != nil || !row.Labelled {
			t.Errorf("%v gives %v, %v", good, row, err)
		}
	}
}

func TestALearnerStartsFromItsFirstRecord(t *testing.T) {
	task, o := dense(graph.TargetClasses, 2, 3), data.Options{Target: []string{"kind"}, Time: "at"}
	first := data.Record{"x10": 2, "x9": 1, "at": time.Unix(60, 0)}
	schema, _, err := data.FitFirst(first, task, o)
	if err != nil {
		t.Fatal(err)
	}
	codec := must(task.Codec(schema, o))
	if row := must(codec.Row(first)); row.Labelled || row.Time != 60 || !slices.Equal(row.Batch["x"].Float32s(), []float32{1, 2}) {
		t.Errorf("the first row is %+v", row)
	}
	if _, err := codec.Row(data.Record{"x10": "?", "x9": 1, "at": 61, "kind": "zebra"}); err == nil {
		t.Error("a gap was accepted")
	}
	first["kind"] = "owl"
	classes := []float64{must(codec.Row(first)).Batch[data.Target].At(0), must(codec.Target("cat")).At(0), must(codec.Target(first)).At(0)}
	if labels := codec.Schema().Labels; !slices.Equal(classes, []float64{0, 1, 0}) || !slices.Equal(labels, []string{"owl", "cat"}) || schema.Labels != nil {
		t.Errorf("got the classes %v of %q, and the first schema has %q", classes, labels, schema.Labels)
	}
	_, err = codec.Target([]string{"owl", "cat"})
	wantFault(t, err, "2 values")
	_, _, err = data.FitFirst(data.Record{"a": 1, "b": "red", "at": 0}, task, o)
	wantFault(t, err, "sample rows")
}

func TestAModelWithoutASchemaTakesItsInputsByName(t *testing.T) {
	codec := must(data.NewCodec(linear(2, 2)))
	want := tensor.MustNew([]float32{1, 2, 3, 4}, 2, 2)
	wantSame(t, must(codec.Encode(data.Record{"x": []int{1, 2}, "id": "a"}, data.Record{"x": tensor.Vector[int8](3, 4), "id": "b"}))["x"], want)
	wantSame(t, must(codec.Encode([]float32{1, 2}, []float32{3, 4}))["x"], want)
	if row := must(codec.Row(data.Record{"x": []int{1, 2}, "label": 1})); !row.Labelled || row.Batch[data.Target].At(0) != 1 {
		t.Errorf("the row is %+v", row)
	}
	_, err := codec.Encode(data.Record{"a": 1, "b": 2})
	wantFault(t, err, `the input "x"`)
}

func TestAPictureInARecordIsPreparedLikeItsFile(t *testing.T) {
	photo := paint(filled(9, 7, red), image.Rect(2, 2, 6, 5), blue)
	folder, task := savePictures(t, map[string]image.Image{"cat/a.jpg": photo, "dog/b.png": photo}), pictureTask(tensor.Float32, 3, 4, 4)
	set := mustOpen(t, folder, task, data.Options{ImageMean: []float64{0.5}}, nil)
	var records []data.Record
	for _, file := range set.Files() {
		records = append(records, data.Record{"photo": must(picture.Open(filepath.Join(folder, file))), "label": filepath.Dir(file)})
	}
	codec := must(task.Codec(set.Schema(), data.Options{}))
	wantSame(t, must(codec.Encode(records))["x"], must(set.Example(2))["x"])
	wantSame(t, must(codec.Row(records[1])).Batch[data.Target], tensor.Vector[int64](1))
	if got := mustLoad(t, data.Records(records), task, nil, data.Options{ImageMean: []float64{0.5}}); got.Fingerprint() != set.Fingerprint() {
		t.Error("a set of records differs from the folder")
	}
}

func TestAnswers(t *testing.T) {
	ending := func(op string, kind graph.LossKind) data.Task {
		return must(data.NewTask(endingIn(op), graph.Loss{Kind: kind}, nil))
	}
	ln3 := float32(math.Log(3))
	schema := &data.Schema{Labels: []string{"no", "yes"}, Targets: []string{"u", "v"}}
	for name, test := range map[string]struct {
		task   data.Task
		scores []float32
		want   string
	}{
		"logits":      {ending("Identity", graph.LossCrossEntropy), []float32{0, ln3}, "=yes 0.75 "},
		"softmax":     {ending("Softmax", graph.LossCrossEntropy), []float32{0.75, 0.25}, "=no 0.75 "},
		"log-softmax": {ending("LogSoftmax", graph.LossCrossEntropy), []float32{-ln3 - 1, -1}, "=yes 0.75 "},
		"two logits":  {ending("Identity", graph.LossBCE), []float32{ln3, -ln3}, "u=yes 0.75 v=no 0.75 "},
		"sigmoid":     {ending("Sigmoid", graph.LossBCE), []float32{0.75, 0.5}, "u=yes 0.75 v=no 0.50 "},
		"values":      {ending("Identity", graph.LossMSE), []float32{0.1, -2}, "u=0.1 0.00 v=-2 0.00 "},
	} {
		got := ""
		for _, part := range must(must(test.task.Codec(schema, data.Options{})).Decode(data.Batch{"out": tensor.MustNew(test.scores, 1, 2)}))[0].Parts {
			got += fmt.Sprintf("%s=%s %.2f ", part.Name, part.Label, part.Probability)
		}
		if got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func BenchmarkEncodeRecord(b *testing.B) {
	task := dense(graph.TargetClasses, 7, 2)
	codec := must(task.Codec(mustLoad(b, data.Records(customers), task, nil, customerOptions).Schema(), data.Options{}))
	for b.Loop() {
		must(codec.Encode(&customers[0]))
	}
}
