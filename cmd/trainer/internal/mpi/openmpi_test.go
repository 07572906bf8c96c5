//go:build mpi && cgo

package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

const rankVariable = "ONNXTRAIN_TEST_AS_RANK"

// launch runs the calling test again as each of several ranks, which talk through shared memory
// and loopback only. In those ranks it runs body.
func launch(t *testing.T, ranks int, body func(*World)) (output string, isRank bool, err error) {
	if os.Getenv(rankVariable) != "" {
		w, err := Init()
		if err != nil {
			t.Fatal(err)
		}
		body(w)
		if err := w.Close(); err != nil {
			t.Fatal(err)
		}
		return "", true, nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, "mpirun", "--allow-run-as-root", "--oversubscribe", "-n", fmt.Sprint(ranks),
		"--mca", "pml", "ob1", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo",
		os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), rankVariable+"=1")
	text, err := cmd.CombinedOutput()
	return string(text), false, err
}

func TestThreeRanks(t *testing.T) {
	output, isRank, err := launch(t, 3, func(w *World) {
		checkSums(t, w)
		if got, err := w.Broadcast([]byte(strings.Repeat("x", 5-w.Rank()))); string(got) != "xxxxx" || err != nil {
			t.Errorf("broadcast gave %q, %v", got, err)
		}
		if err := w.Agree(map[string]string{"model": "a"}); err != nil {
			t.Error(err)
		}
		err := w.Agree(map[string]string{"model": "a", "seed": fmt.Sprint(w.Rank() / 2)})
		if !errors.Is(err, ErrDisagreement) || !strings.HasSuffix(err.Error(), `differ: seed is "0" on rank 0 and "1" on rank 2`) {
			t.Errorf("got %v", err)
		}
	})
	if !isRank && (err != nil || strings.Count(output, "PASS") != 3) {
		t.Fatalf("%v\n%s", err, output)
	}
}

func checkSums(t *testing.T, w *World) {
	values, want := make([]float32, 100_000), make([]float32, 100_000)
	for i := range values {
		values[i], want[i] = float32(i*(w.Rank()+1)), float32(i*6)
	}
	counts := []float64{1<<40 + float64(w.Rank())}
	done := make(chan error)
	go func() {
		done <- errors.Join(w.Sum(t.Context(), values), w.Sum(t.Context(), nil), w.SumFloat64(t.Context(), counts))
	}()
	if err := <-done; err != nil || !slices.Equal(values, want) || counts[0] != 3<<40+3 || w.Elapsed() <= 0 {
		t.Errorf("sums %v and %v after %v: %v", values[:3], counts, w.Elapsed(), err)
	}
}

func TestAbortEndsARankThatWaits(t *testing.T) {
	output, isRank, err := launch(t, 2, func(w *World) {
		if w.Rank() == 1 {
			w.Abort(2)
		}
		t.Errorf("the sum returned %v", w.Sum(t.Context(), []float32{1}))
	})
	if exit := (*exec.ExitError)(nil); !isRank && (!errors.As(err, &exit) || exit.ExitCode() != 2) {
		t.Fatalf("%v\n%s", err, output)
	}
}
