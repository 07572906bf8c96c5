//go:build linux

// Command wear measures what a learner of a million weights writes to its disk at a row a second, and how long
// its worst restart takes. Run it from the bench folder, on an idle Linux machine:
//
//	go run ./wear
//	go run ./wear -dir /mnt/card
//
// The device's own count includes the file system's records, and also whatever else writes to it.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/bench/internal/dense"
	"github.com/onnxtrain/onnxtrain/bench/internal/must"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

var (
	parent = flag.String("dir", "", "a folder on the disk to measure; by default the temporary one")
	parts  = flag.String("parts", "checkpoints,pipe,calls", "what to measure: the checkpoints, and the journal of a pipe or of calls")
	method = flag.String("optimizer", "vekf", "vekf, small (the short ladder with shared variances) or alise")
	paced  = flag.Int("seconds", 60, "how long each journal is measured")
)

const inputs = 20

// subject opens learners that are never closed, as after a kill.
type subject struct {
	runtime *onnxrt.Runtime
	model   *graph.Model
	method  optimizer.Method
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	runtime.GOMAXPROCS(1)
	small := vekf.Default()
	small.Timescales, small.SharedVariances = vekf.ShortLadder(), true
	s := subject{
		must.Get(onnxrt.Open(onnxrt.Config{Threads: 1})), must.Get(dense.Model(inputs, 1000, 978, 2)),
		map[string]optimizer.Method{"vekf": vekf.Default(), "small": small, "alise": alise.Auto()}[*method],
	}
	measures := map[string]func(dir string){"checkpoints": s.measureCheckpoints, "pipe": s.measurePipe, "calls": s.measureCalls}
	for part := range strings.SplitSeq(*parts, ",") {
		if measures[part] == nil || s.method == nil {
			log.Fatal("there is no such part or optimizer; see -help")
		}
		dir := must.Get(os.MkdirTemp(*parent, "wear"))
		measures[part](dir)
		must.Do(os.RemoveAll(dir))
	}
}

func (s subject) open(dir string, observe func(fit.Event)) *fit.Learner {
	options := data.Options{Target: []string{"label"}, Classes: []string{"false", "true"}}
	return must.Get(fit.Open(s.runtime, s.model, fit.Config{Dir: dir, Optimizer: s.method, Data: options, Observe: observe}))
}

// newRow returns its columns' names too.
func newRow() (names, cells []string) {
	values := make([]float64, inputs)
	for i := range values {
		values[i] = rand.NormFloat64()
		names, cells = append(names, fmt.Sprint("x", i)), append(cells, fmt.Sprintf("%.3f", values[i]))
	}
	return append(names, "label"), append(cells, strconv.FormatBool(values[0]*values[1]+values[2]+rand.NormFloat64()/2 > 0))
}

// follow returns a call that sends a learner one row through a pipe, and one that ends the pipe.
func follow(learner *fit.Learner) (send, end func()) {
	reader, writer := io.Pipe()
	done := make(chan error)
	go func() { done <- learner.Follow(context.Background(), table.Pipe("rows", reader, table.Options{}), nil) }()
	names, _ := newRow()
	must.Get(fmt.Fprintln(writer, strings.Join(names, ",")))
	send = func() {
		_, cells := newRow()
		must.Get(fmt.Fprintln(writer, strings.Join(cells, ",")))
	}
	return send, func() { must.Do(cmp.Or(writer.Close(), <-done)) }
}

// measureCheckpoints sends rows without a pause until a checkpoint is due, and then restarts without that one.
func (s subject) measureCheckpoints(dir string) {
	var saved atomic.Pointer[fit.Saved]
	run, killed := filepath.Join(dir, "run"), filepath.Join(dir, "killed")
	send, end := follow(s.open(run, func(event fit.Event) {
		if checkpoint, ok := event.(fit.Saved); ok && checkpoint.Step > 1 {
			saved.Store(&checkpoint)
		}
	}))
	for saved.Load() == nil {
		send()
	}
	end()
	last := saved.Load()
	size := float64(must.Get(os.Stat(last.Checkpoint)).Size())
	fmt.Printf("checkpoints  %3.0f GB a year  (%.1f MB every %d rows)\n", yearly(size/float64(last.Step)), size/1e6, last.Step)

	must.Do(os.CopyFS(killed, os.DirFS(run)))
	must.Do(os.Remove(filepath.Join(killed, "checkpoints", filepath.Base(last.Checkpoint))))
	start := time.Now()
	rows := s.open(killed, nil).Status().Rows
	fmt.Printf("restart      %3.0f s  (%d rows)\n", time.Since(start).Seconds(), rows)
}

func (s subject) measurePipe(dir string) {
	send, end := follow(s.open(dir, nil))
	measureJournal("a pipe", dir, send)
	end()
}

func (s subject) measureCalls(dir string) {
	learner := s.open(dir, nil)
	measureJournal("calls", dir, func() {
		names, cells := newRow()
		record := data.Record{}
		for i, name := range names {
			record[name] = cells[i]
		}
		must.Get(learner.Learn(context.Background(), record))
	})
}

func measureJournal(name, dir string, send func()) {
	for len(must.Get(fit.States(dir))) == 0 { // The first rows bring a checkpoint.
		send()
		time.Sleep(time.Second)
	}
	send() // It waits for that to be whole.
	folder := must.Get(os.Open(dir))
	must.Do(cmp.Or(unix.Syncfs(int(folder.Fd())), folder.Close()))
	process, device := written(dir)
	for range *paced {
		send()
		time.Sleep(time.Second)
	}
	processNow, deviceNow := written(dir)
	rows := float64(*paced)
	fmt.Printf("%-12s %3.0f GB a year in the journal's pages, and %.0f GB by the device's count\n",
		name, yearly((processNow-process)/rows), yearly((deviceNow-device)/rows))
}

// written returns the bytes that this process has sent to any disk, and those that a folder's device has taken.
func written(dir string) (process, device float64) {
	const sector, sectorsWritten = 512, 6
	var stat unix.Stat_t
	must.Do(unix.Stat(dir, &stat))
	counts := strings.Fields(string(must.Get(os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(stat.Dev), unix.Minor(stat.Dev))))))
	own := regexp.MustCompile(`\nwrite_bytes: (\d+)`).FindSubmatch(must.Get(os.ReadFile("/proc/self/io")))[1]
	return must.Get(strconv.ParseFloat(string(own), 64)), sector * must.Get(strconv.ParseFloat(counts[sectorsWritten], 64))
}

func yearly(bytesPerSecond float64) float64 { return bytesPerSecond * 365 * 24 * 3600 / 1e9 }
