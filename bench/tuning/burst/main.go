// Command burst prints the points of accuracy that 20 wrong labels cost the EKF, for each seed of some of
// the classification tasks that bench/tuning has prepared.
//
//	go run ./tuning/burst FOLDER
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"regexp"

	"github.com/onnxtrain/onnxtrain/bench/internal/suite"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: burst FOLDER")
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, root string) error {
	tasks, err := suite.Tasks(root, regexp.MustCompile(`^((adult|bananas|digits|phishing)-mlp|segment-linear)$`))
	if err != nil {
		return err
	}
	runtime, err := onnxrt.Open(onnxrt.Config{Threads: 1})
	if err != nil {
		return err
	}
	defer runtime.Close()
	for _, task := range tasks {
		var points []float64
		for _, seed := range suite.Seeds {
			lost, err := task.BurstCost(ctx, runtime, vekf.Default(), seed)
			if err != nil {
				return err
			}
			points = append(points, 100*lost)
		}
		fmt.Printf("%s %.1f\n", task.Name, points)
	}
	return nil
}
