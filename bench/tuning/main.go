// Command tuning scores the optimizers that tune themselves against their rivals, and prints the tables that
// docs/tuning.md abridges. The programs in python/ prepare the tasks and run the rivals that are Python packages.
//
//	go run ./tuning FOLDER [PATTERN]
//
// Scores are kept in the folder. After changing an optimizer, delete its files: */alise-*.json or */vekf-*.json.
package main

import (
	"context"
	"errors"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/bench/internal/suite"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// result holds a task's mean scores by contender.
type result struct {
	suite.Task
	BestRate float64
	Scores   map[string]suite.Score
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: tuning FOLDER [PATTERN]")
	}
	if err := run(context.Background(), os.Args[1], strings.Join(os.Args[2:], "|")); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, root, pattern string) error {
	names, err := regexp.Compile(pattern)
	if err != nil {
		return err
	}
	tasks, err := suite.Tasks(root, names)
	if err != nil {
		return err
	}
	runtime, err := onnxrt.Open(onnxrt.Config{Threads: 1})
	if err != nil {
		return err
	}
	defer runtime.Close()
	var results []result
	for _, task := range tasks {
		log.Print(task.Name)
		r, err := measure(ctx, runtime, task)
		if err != nil {
			return err
		}
		results = append(results, r)
	}
	printTables(os.Stdout, results)
	return suite.WriteJSON(filepath.Join(root, "results.json"), results)
}

func measure(ctx context.Context, runtime *onnxrt.Runtime, task suite.Task) (r result, err error) {
	r = result{Task: task, Scores: map[string]suite.Score{}}
	if r.Scores["adamw"], r.BestRate, err = task.Tuned(ctx, runtime, 0.9); err != nil {
		return r, err
	}
	if task.Stream { // Adam without momentum is often the stronger there.
		if r.Scores["adam0"], _, err = task.Tuned(ctx, runtime, 0); err != nil {
			return r, err
		}
		if r.Scores["adamw-late"], err = task.TunedLate(ctx, runtime); err != nil {
			return r, err
		}
	}
	for name, method := range map[string]optimizer.Method{"alise": alise.Auto(), "vekf": vekf.Default()} {
		r.Scores[name], err = task.Mean(name, func(seed int) (suite.Score, error) {
			return task.Run(ctx, runtime, suite.Contender{Method: method, AlsoLate: true}, seed)
		})
		if err != nil {
			return r, err
		}
	}
	for _, rival := range []string{"prodigy", "schedule-free", "river-linear", "river-forest", "vowpal-wabbit"} {
		if score, err := task.Mean(rival, nil); err == nil {
			r.Scores[rival] = score
		} else if !errors.Is(err, fs.ErrNotExist) {
			return r, err
		}
	}
	return r, nil
}
