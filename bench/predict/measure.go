package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/must"
	"github.com/onnxtrain/onnxtrain/fit"
)

const rounds = 10

// memoryOf returns the resident megabytes of a process that only predicts.
func memoryOf(contender string) float64 {
	command := exec.Command(must.Get(os.Executable()), "-child", contender, "-dir", *dir, "-rows", strconv.Itoa(*rows))
	command.Stderr = os.Stderr
	return must.Get(strconv.ParseFloat(string(must.Get(command.Output())), 64))
}

func printMemory(predict func()) {
	for range 100 {
		predict()
	}
	debug.FreeOSMemory()
	pages := must.Get(strconv.Atoi(strings.Fields(string(must.Get(os.ReadFile("/proc/self/statm"))))[1]))
	fmt.Print(float64(pages*os.Getpagesize()) / 1e6)
	runtime.KeepAlive(predict)
}

// throughputs lets two contenders take turns, and returns each one's median predictions for a second of processor time.
func throughputs(first, second func()) (float64, float64) {
	var rates [2][]float64
	for range rounds {
		for i, predict := range []func(){first, second} {
			predict()
			began := processorTime()
			calls := len(latencies(predict))
			rates[i] = append(rates[i], float64(calls)/(processorTime()-began).Seconds())
		}
	}
	return percentile(rates[0], 50), percentile(rates[1], 50)
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	must.Do(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// percentiles returns the 99th of a learner that learns without pause, and that of the bare session alone.
func percentiles(learner *fit.Learner, bare func()) (own, others time.Duration) {
	inputs := randomInputs(learner.Task().Inputs, *rows)
	predict := func() { must.Get(learner.PredictTensors(context.Background(), "", inputs)) }
	learnOne(learner, 0)
	predict()
	var learning, alone []time.Duration
	serial := 0
	for range rounds {
		var stop atomic.Bool
		var group sync.WaitGroup
		group.Go(func() {
			for !stop.Load() {
				serial++
				learnOne(learner, serial)
			}
		})
		learning = append(learning, latencies(predict)...)
		stop.Store(true)
		group.Wait()
		alone = append(alone, latencies(bare)...)
	}
	return percentile(learning, 99), percentile(alone, 99)
}

// latencies calls predict for one slice of time.
func latencies(predict func()) (taken []time.Duration) {
	for start := time.Now(); time.Since(start) < *slice; {
		began := time.Now()
		predict()
		taken = append(taken, time.Since(began))
	}
	return taken
}

func percentile[T float64 | time.Duration](values []T, percent int) T {
	slices.Sort(values)
	return values[len(values)*percent/100]
}
