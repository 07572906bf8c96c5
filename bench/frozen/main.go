// Command frozen times the work that a run can leave out: a frozen backbone after its first epoch, and the
// rows of an embedding table that a batch does not read. Run it from the bench folder, on Linux:
//
//	go run ./frozen
//	go run ./frozen -rows table -python ""
//
// Everything runs on one thread, and the figures are CPU time.
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/must"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

var (
	rows   = flag.String("rows", "resnet18,minilm,table", "the rows to measure")
	python = flag.String("python", "python3", `a Python that has tools/requirements.txt installed, or "" to leave PyTorch out`)
	work   = flag.String("work", filepath.Join(must.Get(os.UserCacheDir()), "onnxtrain-bench", "frozen"), "where models and data are kept between runs")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	runtime.GOMAXPROCS(1)
	must.Do(os.MkdirAll(*work, 0o777))
	rt := must.Get(onnxrt.Open(onnxrt.Config{Threads: 1}))
	measures := map[string]func(*onnxrt.Runtime){"resnet18": measureResNet, "minilm": measureMiniLM, "table": measureTables}
	for name := range strings.SplitSeq(*rows, ",") {
		if measures[name] == nil {
			log.Fatalf("there is no row %q", name)
		}
		measures[name](rt)
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	must.Do(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// peer runs a job of peer.py, and returns the seconds that it prints.
func peer(args ...any) (seconds []float64) {
	command := exec.Command(*python, filepath.Join("frozen", "peer.py"))
	for _, arg := range args {
		command.Args = append(command.Args, fmt.Sprint(arg))
	}
	command.Stderr = os.Stderr
	for word := range strings.FieldsSeq(string(must.Get(command.Output()))) {
		seconds = append(seconds, must.Get(strconv.ParseFloat(word, 64)))
	}
	return seconds
}
