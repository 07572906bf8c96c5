// Device lives the life of a pump's monitor: a glitch, a gap, drift, labels that come an hour or two
// late, a burst of wrong ones, and any number of kills. pump.go makes up its world, and pump.onnx
// is an untrained network of 16 units.
//
// It prints each row up to which the labels are safe. Kill it, and start it again with that row:
//
//	go run ./examples/device -rows 20000 -from 7260
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/vekf"
)

//go:embed pump.onnx
var pumpModel []byte

// Once an hour, the labels of the hour before last come in one message.
const hour = 60

func main() {
	dir := flag.String("dir", "runs/device", "the folder for the device's state")
	from := flag.Int("from", 0, "the row to start at: the last that an earlier start printed")
	rows := flag.Int("rows", 2*cycle, "the row to stop at")
	flag.Parse()
	if err := live(context.Background(), *dir, *from, *rows); err != nil {
		log.Fatal(err)
	}
}

func live(ctx context.Context, dir string, from, rows int) (err error) {
	runtime, err := onnxrt.Open(onnxrt.Config{Threads: 1})
	if err != nil {
		return err
	}
	defer runtime.Close()
	model, err := graph.Parse(pumpModel)
	if err != nil {
		return err
	}
	learner, err := fit.Open(runtime, model, fit.Config{
		Dir: dir, Loss: graph.BCEWithLogits(), Optimizer: vekf.Default(), Standardize: true,
		Data:    data.Options{Target: []string{"state"}, ID: "id", Time: "minute"},
		Stream:  fit.Stream{Trusted: checked(1, 500), ReportEvery: cycle, MaxWaiting: 10_000},
		Observe: fit.Slog(slog.Default()),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, learner.Close()) }()

	for row := from; row < rows; row++ {
		record, _ := reading(row)
		if _, err := learner.Predict(ctx, record["id"].(string), record); err != nil {
			return err
		}
		if safe := row + 1 - hour; safe%hour == 0 && safe > from {
			var labels []any
			for earlier := safe - hour; earlier < safe; earlier++ {
				labels = append(labels, report(earlier))
			}
			// After a kill, some of these may have been learned already. None is learned twice.
			if _, err := learner.LearnAll(ctx, labels...); err != nil && !errors.Is(err, fit.ErrRepeatedID) {
				return err
			}
			fmt.Println(safe)
		}
	}
	return nil
}
