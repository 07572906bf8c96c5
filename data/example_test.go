package data_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

type Fruit struct {
	Weight float64
	Colour string
	State  string `data:"target"`
}

var fruit = []Fruit{{120, "green", "unripe"}, {150, "red", "ripe"}, {140, "red", "ripe"}, {90, "green", "unripe"}}

// fruitModel stands for graph.Open("model.onnx"). It takes "x" of 3 values, and gives "out" of 2 scores.
func fruitModel() *graph.Model { return linear(3, 2) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// A schema is fitted once and saved in the model. A service then needs nothing but that file.
func Example() {
	model := fruitModel()
	task, err := data.NewTask(model, graph.CrossEntropy(), nil)
	check(err)
	schema, _, err := data.Fit(context.Background(), data.Records(fruit), task, data.Options{})
	check(err)
	export := task.Describe(model, schema)

	codec, err := data.NewCodec(export)
	check(err)
	batch, err := codec.Encode(data.Record{"weight": 130, "colour": "red"})
	check(err)
	fmt.Println(batch["x"].Float32s())

	outputs := data.Batch{"out": tensor.MustNew([]float32{2, 0}, 1, 2)} // what running the model gives
	answers, err := codec.Decode(outputs)
	check(err)
	fmt.Printf("%s %.2f\n", answers[0].Label, answers[0].Probability)
	// Output:
	// [130 0 1]
	// ripe 0.88
}

func ExampleLoad() {
	task, err := data.NewTask(fruitModel(), graph.CrossEntropy(), nil)
	check(err)
	set, err := data.Load(context.Background(), data.Records(fruit), task, nil, data.Options{})
	check(err)
	defer set.Close()
	for _, note := range set.Notes() {
		fmt.Println(note)
	}
	train, validation, err := set.Split(0.25, 1)
	check(err)
	for batch, err := range train.Batches(data.Order{BatchSize: 2, Shuffle: true}) {
		check(err)
		fmt.Println(batch["x"], batch[data.Target])
	}
	fmt.Println(validation.Len(), "held out")
	// Output:
	// records: the classes are "ripe" = 0, "unripe" = 1
	// records: to fit "x" float32[? 3], the categories of "Colour" are one-hot
	// float32[2 3] int64[2]
	// float32[1 3] int64[1]
	// 1 held out
}

func ExampleOpenStream() {
	task, err := data.NewTask(fruitModel(), graph.CrossEntropy(), nil)
	check(err)
	pipe := strings.NewReader("a,b,c,target\n1,2,3,yes\n4,five,6,no\n7,8,9,\n")
	stream, err := data.OpenStream(context.Background(), table.Pipe("sensor", pipe, table.Options{}), task, nil, data.Options{})
	check(err)
	defer stream.Close()
	for {
		row, err := stream.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if data.IsBadRow(err) {
			fmt.Println(err)
			continue
		}
		check(err)
		fmt.Println(row.Batch["x"].Float32s(), row.Labelled)
	}
	// Output:
	// [1 2 3] true
	// sensor, line 3, column 2 ("b"): "five" is not a number
	// [7 8 9] false
}

// A learner that has no schema yet starts from its first record, and meets its labels as they come.
func ExampleFitFirst() {
	task, err := data.NewTask(fruitModel(), graph.CrossEntropy(), nil)
	check(err)
	record := data.Record{"readings": []float64{0.5, 1, 2}}
	schema, _, err := data.FitFirst(record, task, data.Options{})
	check(err)
	codec, err := task.Codec(schema, data.Options{})
	check(err)

	row, err := codec.Row(record)
	check(err)
	row.Batch[data.Target], err = codec.Target("faulty") // an hour later
	check(err)
	fmt.Println(row.Batch["x"].Float32s(), row.Batch[data.Target].At(0), codec.Schema().Labels)
	// Output: [0.5 1 2] 0 [faulty]
}

// pairs is a format of lines such as "3=9".
type pairs string

func (pairs) Name() string { return "pairs" }

func (p pairs) Open(_ context.Context, _ data.Want, content *data.Content) error {
	content.Table = &data.Table{Columns: []string{"x", "target"}, Named: true}
	content.Table.Start = func() (func() (data.Line, error), error) {
		lines, read := strings.Fields(string(p)), 0
		return func() (data.Line, error) {
			if read++; read > len(lines) {
				return data.Line{}, io.EOF
			}
			x, y, _ := strings.Cut(lines[read-1], "=")
			return data.Line{Number: read, Cells: []string{x, y}}, nil
		}, nil
	}
	return nil
}

// A new format says what its columns are, and gives their cells.
func ExampleSource() {
	task, err := data.NewTask(linear(1, 1), graph.MSE(), nil)
	check(err)
	set, err := data.Load(context.Background(), pairs("2=4 3=9"), task, nil, data.Options{})
	check(err)
	defer set.Close()
	for row, err := range set.Rows() {
		check(err)
		fmt.Println(row["x"].Float32s(), row[data.Target].Float32s())
	}
	// Output:
	// [2] [4]
	// [3] [9]
}
