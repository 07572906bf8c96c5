package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
)

const commandConfig = `version: 1
model: {path: %q}
loss: {kind: cross_entropy}
data: {train: table.csv, target: label, batch_size: 1}
optimizer: {name: alise, learning_rate: %v}
run: {dir: run, epochs: 5}
`

// writeCommandJob writes a table for the 8-32-2 network, and a config that leaves logging and
// checkpoints at their defaults.
func (l *lab) writeCommandJob(r row) error {
	const rows, features = 20_000, 8
	var table strings.Builder
	table.WriteString("a,b,c,d,e,f,g,h,label\n")
	random := rand.New(rand.NewPCG(1, 1))
	for range rows {
		for range features {
			fmt.Fprintf(&table, "%.4f,", random.NormFloat64())
		}
		fmt.Fprintln(&table, random.IntN(2))
	}
	config := fmt.Sprintf(commandConfig, filepath.Join(l.work, r.workload, "model.onnx"), worker.LearningRate)
	return errors.Join(
		os.WriteFile(filepath.Join(l.scratch, "table.csv"), []byte(table.String()), 0o666),
		os.WriteFile(filepath.Join(l.scratch, "config.yaml"), []byte(config), 0o666),
	)
}

// timeCommand divides the whole life of `trainer train` by its steps, so starting, reading the
// table, logging, checkpoints and the export all count.
func (l *lab) timeCommand(cmd *exec.Cmd) (cost, error) {
	if err := os.RemoveAll(filepath.Join(l.scratch, "run")); err != nil {
		return cost{}, err
	}
	var progress strings.Builder
	cmd.Stderr = &progress
	began := time.Now()
	output, err := cmd.Output()
	wall := time.Since(began)
	if err != nil {
		return cost{}, lastWords(progress.String(), err)
	}
	var summary struct{ Steps float64 }
	if err := json.Unmarshal(output, &summary); err != nil {
		return cost{}, err
	}
	cpu := cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	return cost{wall: wall.Seconds() / summary.Steps, cpu: cpu.Seconds() / summary.Steps}, nil
}
