// Command language fine-tunes SmolLM2-135M with LoRA through `trainer train`, and beside it with peft.
// Run it from the bench folder, on an idle Linux machine:
//
//	go run ./language -trainer TRAINER -float32 FOLDER -int4 FOLDER -python PYTHON
//
// The folders come from the builder of onnxruntime-genai, with -p fp32 and -p int4. Python needs
// transformers and peft. A row is left out if its flag is.
//
// Each contender takes one text in each step, validates on one more, saves a checkpoint and exports a merged model.
// It logs how long its steps took. The time outside them is the rest of the process's, and includes a first pass
// that learns nothing. Memory is the process's peak of resident pages.
package main

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/must"
)

var (
	trainer    = flag.String("trainer", "trainer", "the command to measure")
	floatModel = flag.String("float32", "", "the folder of the float32 model")
	int4Model  = flag.String("int4", "", "the folder of the int4 model")
	python     = flag.String("python", "", "a Python that has peft")
	threads    = flag.Int("threads", 1, "the threads of each contender")
	steps      = flag.Int("steps", 12, "the steps at 128 tokens; longer texts take fewer")
)

//go:embed with_peft.py
var peftScript string

// config sets nothing that bears on memory or speed but the size of the work.
const config = `version: 1
model: {path: %q, lora: {rank: 8}}
loss: {kind: next_token}
data: {train: train.txt, validation: validation.txt, text: text, max_tokens: %d, batch_size: 1}
optimizer: {learning_rate: 0.0005}
run: {dir: run, epochs: 1, seed: 1}
`

// A contender returns the command that trains on the texts in a folder.
type contender func(dir string, tokens int) *exec.Cmd

type figures struct{ step, megabytes float64 }

func main() {
	log.SetFlags(0)
	flag.Parse()
	var own figures
	if *floatModel != "" {
		own = measure("float32", withTrainer(*floatModel), 128)
	}
	if *python != "" {
		peer := measure("peft", withPeft, 128)
		if *floatModel != "" {
			fmt.Printf("float32 over peft: %.2f of its step, %.2f of its memory\n", own.step/peer.step, own.megabytes/peer.megabytes)
		}
	}
	if *int4Model != "" {
		measure("int4", withTrainer(*int4Model), 512)
	}
}

func withTrainer(model string) contender {
	return func(dir string, tokens int) *exec.Cmd {
		write(dir, "config.yaml", fmt.Sprintf(config, must.Get(filepath.Abs(filepath.Join(model, "model.onnx"))), tokens))
		return exec.Command(*trainer, "train", filepath.Join(dir, "config.yaml"))
	}
}

func withPeft(dir string, tokens int) *exec.Cmd {
	return exec.Command(*python, "-c", peftScript, dir, strconv.Itoa(tokens))
}

func measure(name string, c contender, tokens int) figures {
	dir, count := must.Get(os.MkdirTemp("", "language")), max(*steps*128/tokens, 1)
	defer os.RemoveAll(dir)
	write(dir, "train.txt", texts(0, count, tokens))
	write(dir, "validation.txt", texts(count, 1, tokens))
	command := c(dir, tokens)
	command.Env = append(os.Environ(), fmt.Sprint("GOMAXPROCS=", *threads), fmt.Sprint("OMP_NUM_THREADS=", *threads))
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		log.Fatalf("%s%s: %v", output, command.Path, err)
	}
	whole, inSteps := time.Since(began).Seconds(), secondsInSteps(filepath.Join(dir, "run", "metrics.jsonl"))
	f := figures{step: inSteps / float64(count), megabytes: 1024 * float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1e6}
	fmt.Printf("%-7s  1 x %d tokens  %.3f s a step  %.1f s outside the steps  %.0f MB at the peak\n", name, tokens, f.step, whole-inSteps, f.megabytes)
	return f
}

// secondsInSteps returns the time of a log's last line on training.
func secondsInSteps(path string) (seconds float64) {
	for line := range bytes.Lines(must.Get(os.ReadFile(path))) {
		var point struct {
			Phase   string
			Seconds float64
		}
		if must.Do(json.Unmarshal(line, &point)); point.Phase == "train" {
			seconds = point.Seconds
		}
	}
	return seconds
}

// texts returns lines that each have more than so many tokens, and are cut to that length in training.
func texts(first, count, tokens int) string {
	var lines strings.Builder
	for line := first; line < first+count; line++ {
		for i := range tokens / 4 {
			fmt.Fprintf(&lines, "Sensor %d reads %d degrees. ", line+i, line*i%40)
		}
		lines.WriteString("\n")
	}
	return lines.String()
}

func write(dir, name, text string) {
	must.Do(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
}
