//go:build mpi && linux

package main

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// mpirun keeps the ranks on shared memory, and its own messages on loopback.
var mpirun = strings.Fields("mpirun --allow-run-as-root --oversubscribe --bind-to none " +
	"--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 1")

// twoRanks returns the same folder, with commands run by mpirun.
func (w workspace) twoRanks() *workspace {
	w.launcher = slices.Concat(mpirun, []string{"-n", "2"})
	return &w
}

// startRanks gives each of two ranks a command line of its own.
func (w *workspace) startRanks(first, second string) *process {
	rank := []string{"-n", "1", binary}
	return w.launch(slices.Concat(mpirun, rank, arguments(first), []string{":"}, rank, arguments(second)))
}

// pidOfRank finds a child of mpirun by its environment.
func (p *process) pidOfRank(rank int) int {
	p.w.Helper()
	launcher := p.command.Process.Pid
	children, err := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", launcher))
	p.w.check(err)
	for _, child := range strings.Fields(string(children)) {
		environment, err := os.ReadFile("/proc/" + child + "/environ")
		p.w.check(err)
		if slices.Contains(strings.Split(string(environment), "\x00"), fmt.Sprint("OMPI_COMM_WORLD_RANK=", rank)) {
			pid, err := strconv.Atoi(child)
			p.w.check(err)
			return pid
		}
	}
	p.w.Fatalf("rank %d is not among %s", rank, children)
	return 0
}

func TestRanksGiveTheSingleProcessResult(t *testing.T) {
	// 204 rows end in a batch of 9 at a size of 15, and in a batch of 1 at 203, which leaves a rank without rows.
	for _, settings := range []string{
		"optimizer.name=alise data.batch_size=15",
		"optimizer.name=adamw data.batch_size=203 data.standardize=yes",
		"optimizer.name=sgd data.batch_size=15 optimizer.accumulate=3 optimizer.clip_norm=0.1 loss.class_weights=1,2,3,4",
		"optimizer.name=multiscale data.batch_size=15 run.early_stopping.patience=1",
		"optimizer.name=vekf data.batch_size=15",
	} {
		t.Run(settings, func(t *testing.T) {
			w := classifier(t)
			want, got := w.succeeds("train run.dir=single "+settings), w.twoRanks().succeeds("train "+settings, "over 2 ranks")
			if gap := w.weightGap("run/model.onnx", "single/model.onnx"); gap > 1e-4 {
				t.Errorf("the weights differ by %g", gap)
			}
			if got.Steps != want.Steps || got.Examples != want.Examples || got.Ranks != 2 || got.CommunicationSeconds <= 0 {
				t.Errorf("got %+v, want %+v on two ranks", got, want)
			}
			for _, name := range []string{"loss", "accuracy"} {
				if math.Abs(got.Train[name]-want.Train[name]) > 1e-5 || math.Abs(got.Validation[name]-want.Validation[name]) > 1e-5 {
					t.Errorf("got %+v, want %+v", got, want)
				}
			}
		})
	}
}

func TestRanksNeedNoDiskButTheFirstOnes(t *testing.T) {
	w := randomized(t)
	straight := w.twoRanks().succeeds("train run.dir=straight")
	w.startRanks("train run.max_steps=7", "train run.max_steps=7 run.dir=other").ends(0)
	resumed := w.startRanks("train --json", "train --json run.dir=other").ends(0, "at step 7").summary()
	w.sameAsStraight(resumed, straight)
	if written := w.glob("other*"); len(written) > 0 {
		t.Errorf("rank 1 wrote %v", written)
	}
	w.succeeds("train run.epochs=4", "at step 15") // One process goes on where two stopped.
}

func TestRanksThatDifferAreRefused(t *testing.T) {
	w := classifier(t)
	w.succeeds("train run.dir=other run.epochs=1")
	w.write("short.csv", strings.Join(strings.SplitAfter(w.read("data.csv"), "\n")[:100], ""))
	for setting, phrase := range map[string]string{
		"optimizer.learning_rate=0.5": "optimizer.learning_rate",
		"model.path=other/model.onnx": "the model's hash",
		"data.train=short.csv":        "data.train",
	} {
		w.startRanks("train", "train "+setting).ends(2, "the ranks differ", phrase)
	}
	w.startRanks("train", "train data.train=absent.csv").ends(2, "absent.csv")
	if step := w.savedStep(); step != 0 {
		t.Errorf("a refused job trained to step %d", step)
	}
}

func TestASignalToOneRankStopsAll(t *testing.T) {
	w := classifier(t).twoRanks()
	p := w.start(endless + " --json run.checkpoint_every=50")
	p.untilItSaves()
	w.check(syscall.Kill(p.pidOfRank(1), syscall.SIGTERM))
	stopped := p.ends(130, "saved ").summary()
	if w.savedStep() != stopped.Steps {
		t.Errorf("stopped at step %d, and saved step %d", stopped.Steps, w.savedStep())
	}
	w.continuesAsIfNeverStopped(stopped.Steps)
}

func TestADeadRankEndsTheJob(t *testing.T) {
	w := classifier(t).twoRanks()
	for rank := range 2 {
		p := w.start(endless + " run.checkpoint_every=50")
		p.untilItSaves()
		w.check(syscall.Kill(p.pidOfRank(rank), syscall.SIGKILL))
		p.ends(128 + int(syscall.SIGKILL))
	}
	w.continuesAsIfNeverStopped(w.savedStep())
}
