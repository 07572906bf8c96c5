package main

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_DEVICE") == "" {
		os.Exit(m.Run())
	}
	main()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// liveUntil runs the device from a row, and kills it once it has acknowledged another. It returns
// the last row that was acknowledged, and the device's log.
func liveUntil(t *testing.T, dir string, from, kill int) (safe int, log string) {
	var stderr strings.Builder
	device := exec.Command(os.Args[0], "-dir", dir, "-from", strconv.Itoa(from), "-rows", "8040")
	device.Env, device.Stderr = append(os.Environ(), "BE_THE_DEVICE=1", "ONNXRUNTIME_LIB="+orttest.Runtime(t).Library()), &stderr
	stdout, err := device.StdoutPipe()
	check(t, err)
	check(t, device.Start())
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if safe, _ = strconv.Atoi(lines.Text()); safe >= kill {
			_ = device.Process.Kill() // It may be dead already.
		}
	}
	if err := device.Wait(); err != nil && safe < kill {
		t.Fatalf("the device ended at row %d with %v:\n%s", safe, err, &stderr)
	}
	return safe, stderr.String()
}

func TestTheDeviceSurvivesItsLife(t *testing.T) {
	dir, safe, logs := filepath.Join(t.TempDir(), "state"), 0, ""
	model, err := graph.Parse(pumpModel)
	check(t, err)
	for _, kill := range []int{300, glitchAt + hour, gapAt + hour, wrongFrom - 3*hour, wrongTill, 1 << 30} {
		var log string
		safe, log = liveUntil(t, dir, safe, kill)
		logs += log
		predictor, err := fit.Load(orttest.Runtime(t), model, fit.Config{Dir: dir, Stream: fit.Stream{Trusted: checked(1, 500)}})
		check(t, err)
		unseen, err := predictor.Evaluate(t.Context(), checked(2, 2000))
		check(t, err)
		check(t, predictor.Close())
		if t.Logf("at row %d: %v", safe, unseen.Scores); safe > glitchAt && unseen.Scores["accuracy"] < 0.9 {
			t.Error("the model is too poor")
		}
	}
	for _, event := range []string{"event=Replayed", "event=Guarded"} {
		if !strings.Contains(logs, event) {
			t.Errorf("the log has no %s:\n%s", event, logs)
		}
	}
	learner, err := fit.Open(orttest.Runtime(t), model, fit.Config{Dir: dir})
	check(t, err)
	defer learner.Close()
	if status := learner.Status(); status.Total.Scored != int64(safe) || status.Waiting != hour || status.UnknownIDs+status.Expired+status.Bad > 0 {
		t.Errorf("after %d labels: %+v", safe, status)
	}
}
