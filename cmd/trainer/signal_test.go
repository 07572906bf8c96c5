package main

import (
	"fmt"
	"math/rand/v2"
	"os/signal"
	"regexp"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// endless is a run that ends only by a signal or by run.max_steps.
const endless = "train run.epochs=1e6 optimizer.schedule.kind=step optimizer.schedule.every=20 optimizer.schedule.factor=0.99"

func TestASignalSavesAndTheRunContinues(t *testing.T) {
	// Under nohup, the runs would otherwise inherit an ignored SIGHUP.
	_, restore := signal.NotifyContext(t.Context(), syscall.SIGHUP)
	defer restore()
	for _, sent := range stopSignals {
		w := randomized(t)
		p := w.start(endless + " --json run.checkpoint_every=7")
		p.untilItSaves()
		w.check(p.signal(sent))
		time.Sleep(time.Millisecond)
		_ = p.signal(sent) // As timeout(1) does. The process may be gone already.
		stopped := p.ends(130, "saved ", "interrupted").summary()
		if !stopped.Interrupted || w.savedStep() != stopped.Steps {
			t.Errorf("%v: got %+v, and a checkpoint of step %d", sent, stopped, w.savedStep())
		}
		w.continuesAsIfNeverStopped(stopped.Steps)
	}
}

func (w *workspace) continuesAsIfNeverStopped(step int64) {
	w.Helper()
	train := fmt.Sprint(endless, " run.max_steps=", step+13)
	w.sameAsStraight(w.succeeds(train, "continuing from"), w.succeeds(train+" run.dir=straight"))
}

func (p *process) untilItSaves() {
	p.w.Helper()
	before := p.w.savedStep()
	p.until("a checkpoint", func() bool { return p.w.savedStep() > before })
}

var stepInName = regexp.MustCompile(`step-(\d+)\.ckpt$`)

// savedStep returns the step of the newest checkpoint, by the files' names, or 0.
func (w *workspace) savedStep() int64 {
	w.Helper()
	newest := int64(0)
	for _, path := range w.glob("run/checkpoints/*.ckpt") {
		step, err := strconv.ParseInt(stepInName.FindStringSubmatch(path)[1], 10, 64)
		w.check(err)
		newest = max(newest, step)
	}
	return newest
}

// With a checkpoint at every step, most kills land within a write, a sync or a rename.
func TestFiftyKillsLoseNothing(t *testing.T) {
	w := randomized(t)
	random := rand.New(rand.NewPCG(5, 0))
	const train = endless + " run.checkpoint_every=1"
	for kill := range 50 {
		p := w.start(train)
		if kill%5 != 4 { // Every fifth comes while it starts and restores.
			p.untilItSaves()
		}
		time.Sleep(time.Duration(random.Int64N(int64(20 * time.Millisecond))))
		acknowledged := w.savedStep()
		w.check(p.command.Process.Kill())
		p.ends(killed)
		w.latest("run")
		if step := w.savedStep(); step < acknowledged {
			t.Fatalf("kill %d: step %d was saved, and only step %d is left", kill, acknowledged, step)
		}
	}
	w.continuesAsIfNeverStopped(w.savedStep())
	if got, want := fmt.Sprint(steps(w.validations("run"))), fmt.Sprint(steps(w.validations("straight"))); got != want {
		t.Errorf("metrics.jsonl validates at steps %s, want %s", got, want)
	}
	if left := w.glob("run/checkpoints/*ckpt*"); len(left) > 3 {
		t.Errorf("the kills left files behind: %v", left)
	}
}

func TestASecondProcessIsRefusedButMayRead(t *testing.T) {
	w := classifier(t)
	first := w.start(endless + " run.checkpoint_seconds=0.02")
	first.untilItSaves()
	w.fails(endless, 1, "another trainer")
	w.fails(endless+" --fresh", 1, "another trainer")
	w.succeeds("eval")
	w.succeeds("export --out early.onnx")
	w.check(first.command.Process.Kill())
	first.ends(killed)
	w.succeeds("train run.epochs=1 --fresh")
}
