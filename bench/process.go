package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/onnxtrain/onnxtrain/bench/internal/worker"
)

// cost is the time of one step, in seconds.
type cost struct{ wall, cpu float64 }

// process is a running worker. See package worker for what it reads and writes.
type process struct {
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
	stderr   strings.Builder

	losses    []float64
	firstStep cost // from the start of the process
	lastStep  cost // the last of the checked steps
}

// startProcess returns once the worker has taken its checked steps.
func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd}
	cmd.Stderr = &p.stderr
	cmd.WaitDelay = time.Second // torch.compile leaves helper processes behind for a moment
	replies, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if p.requests, err = cmd.StdinPipe(); err != nil {
		return nil, err
	}
	p.replies = bufio.NewScanner(replies)
	began, cpu := time.Now(), 0.0
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	for i := range worker.CheckedSteps {
		loss, err := p.readLoss()
		if err != nil {
			return nil, err
		}
		p.losses = append(p.losses, loss)
		p.lastStep = cost{wall: time.Since(began).Seconds(), cpu: p.cpuSeconds() - cpu}
		began, cpu = time.Now(), cpu+p.lastStep.cpu
		if i == 0 {
			p.firstStep = p.lastStep
		}
	}
	p.awaitIdle()
	return p, nil
}

func (p *process) run(steps int) (cost, error) {
	cpu, began := p.cpuSeconds(), time.Now()
	fmt.Fprintln(p.requests, steps) // a worker that has died shows in the reply
	_, err := p.readLoss()
	wall := time.Since(began).Seconds()
	defer p.awaitIdle()
	return cost{wall: wall / float64(steps), cpu: (p.cpuSeconds() - cpu) / float64(steps)}, err
}

// awaitIdle keeps a worker's spinning threads out of the next contender's turn. OpenMP's spin for 200 ms.
func (p *process) awaitIdle() {
	const interval, longest = 20 * time.Millisecond, 2 * time.Second
	for range longest / interval {
		cpu := p.cpuSeconds()
		time.Sleep(interval)
		if p.cpuSeconds()-cpu < interval.Seconds()/10 {
			return
		}
	}
}

func (p *process) readLoss() (loss float64, err error) {
	for p.replies.Scan() {
		if _, err := fmt.Sscanf(p.replies.Text(), "loss %g", &loss); err == nil {
			return loss, nil
		}
	}
	err = p.cmd.Wait()
	return 0, lastWords(p.stderr.String(), err)
}

func (p *process) stop() {
	p.requests.Close()
	_ = p.cmd.Wait() // the worker's exit status adds nothing
}

// cpuSeconds sums the scheduler's count for each thread, which is far finer than the process's own.
func (p *process) cpuSeconds() float64 {
	paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", p.cmd.Process.Pid))
	total := 0.0
	for _, path := range paths {
		total += numberIn(path, "") / 1e9
	}
	return total
}

func (p *process) peakBytes() float64 {
	return 1024 * numberIn(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid), "VmHWM:")
}

// numberIn returns the number that follows a label in a file, or 0 if the thread has gone.
func numberIn(path, label string) (number float64) {
	content, _ := os.ReadFile(path)
	_, rest, _ := strings.Cut(string(content), label)
	_, _ = fmt.Sscan(rest, &number)
	return number
}

// lastWords picks the cause from a failed program's output.
func lastWords(output string, err error) error {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if last := strings.TrimSpace(lines[len(lines)-1]); last != "" {
		return errors.New(last)
	}
	return errors.Join(errors.New("it stopped without a word"), err)
}
