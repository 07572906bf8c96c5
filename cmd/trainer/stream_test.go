package main

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

// prequential is a stream's result under --json.
type prequential struct {
	streamScores
	Recent streamScores
	fit.RowCounts
	fit.IDCounts
	Waiting int `json:"waiting_rows"`
}

type streamScores struct {
	Loss, Accuracy, MAE, RMSE, AUC float64
	MacroF1                        float64 `json:"macro_f1"`
	Scored                         int64
	Baselines                      map[string]float64
}

func (p *process) prequential() prequential {
	p.w.Helper()
	var summary struct{ Prequential prequential }
	p.w.check(json.Unmarshal([]byte(p.stdout.String()), &summary))
	return summary.Prequential
}

func (w *workspace) streams(line string, phrases ...string) prequential {
	w.Helper()
	return w.start(line+" --json").ends(0, phrases...).prequential()
}

func (w *workspace) lines(name string) []string { return strings.SplitAfter(w.read(name), "\n") }

const untuned = "stream stream.batch_size=1 optimizer.name=vekf data.standardize=true "

func TestAStreamLearnsInRawUnits(t *testing.T) {
	w := regression(t)
	p := w.streams(untuned + "stream.window=100")
	if p.Scored != 220 || !(p.Recent.MAE < 15) || !(p.Baselines["previous"] > 300) || !(p.Baselines["mean"] > 200) {
		t.Errorf("got %v", p)
	}
	if mae := w.succeeds("eval run/model.onnx --data data.csv").Validation["mae"]; !(mae < 15) {
		t.Errorf("the export's error is %v", mae)
	}
}

func TestBadAndUnlabelledRowsLeaveNoTrace(t *testing.T) {
	for _, batch := range []string{"stream.batch_size=1", "stream.batch_size=4"} {
		w := regression(t)
		odd := []string{"1,2,NaN,4,5,6\n", "1,2,3\n", "1,\"2,3,4,5,6\n", "1,2,3e30,4,5,6\n", "1,2,3,4,5,-1e25\n", "1,2,3,4,5,\n"}
		w.write("dirty.csv", strings.Join(slices.Insert(w.lines("data.csv"), 50, odd...), ""))
		run := untuned + batch + " stream.replay=20 "
		clean := w.streams(run + "run.dir=clean")
		dirty := w.streams(run+"data.train=dirty.csv stream.predictions=out.csv", "line 51, column 3", "line 52", "line 53", "line 54", "line 55")
		w.sameFiles("clean/model.onnx", "run/model.onnx")
		if dirty.Bad != 5 || dirty.Unlabelled != 1 || dirty.Rows != 256 || dirty.MAE != clean.MAE {
			t.Errorf("got %v, against %v", dirty, clean)
		}
		if out := w.lines("out.csv"); len(out) != 253 || !strings.HasPrefix(out[50], "56,") {
			t.Errorf("%d lines of predictions, with %q for the unlabelled row", len(out), out[50])
		}
		w.fails(run+"data.train=dirty.csv run.dir=strict stream.max_bad_rows=2", 2, "line 53", "stream.max_bad_rows")
		w.streams(run+"data.train=dirty.csv run.dir=strict stream.max_bad_rows=2", "after row 52")
		w.sameFiles("clean/model.onnx", "strict/model.onnx")
	}
}

func TestAFileContinuesAtItsSavedRow(t *testing.T) {
	w := randomized(t)
	run := untuned + "stream.replay=10 stream.batch_size=3 stream.report_every=10 "
	straight := w.streams(run + "run.dir=straight stream.predictions=straight.csv")
	w.streams(run + "stream.predictions=out.csv run.max_steps=10")
	if resumed := w.streams(run+"stream.predictions=out.csv", "after row 30"); !reflect.DeepEqual(resumed, straight) {
		t.Errorf("got %v, want %v", resumed, straight)
	}
	w.sameFiles("straight/model.onnx", "run/model.onnx")
	w.sameFiles("straight.csv", "out.csv")

	rows := w.lines("data.csv")
	w.write("data.csv", strings.Join(append(rows, rows[1:7]...), ""))
	if grown := w.streams(run, "after row 90"); grown.Rows != 96 {
		t.Errorf("%d rows after 6 were added", grown.Rows)
	}
	w.write("data.csv", strings.Join(slices.Delete(slices.Clone(rows), 5, 6), ""))
	w.fails(run, 2, "no longer those", "--allow-changes")
	w.write("data.csv", rows[0]+rows[40]+rows[41])
	if other := w.streams(run, "read from its start"); other.Rows != 98 {
		t.Errorf("%d rows after a new file of 2", other.Rows)
	}
}

// Timestamps one unit apart are the clock that a stream has without them, but for the last tick.
func TestTimestampsDriveTheClock(t *testing.T) {
	w := regression(t)
	plain := w.streams(untuned)
	rows := w.lines("data.csv")
	stamped := "at," + rows[0]
	for i, row := range rows[1 : len(rows)-1] {
		stamped += fmt.Sprintf("2024-05-01 %02d:%02d:00,%s", i/60, i%60, row)
	}
	w.write("data.csv", stamped)
	minutes := w.streams(untuned + "data.time=at stream.time_unit=60 run.dir=minutes")
	seconds := w.streams(untuned + "data.time=at stream.time_unit=1 run.dir=seconds")
	if math.Abs(minutes.MAE/plain.MAE-1) > 1e-4 || math.Abs(seconds.MAE/plain.MAE-1) < 0.01 {
		t.Errorf("the errors are %v without times, %v in minutes and %v in seconds", plain.MAE, minutes.MAE, seconds.MAE)
	}
}

func TestOldDataInTheReservoirIsLearnedToo(t *testing.T) {
	w := classifier(t)
	cats := slices.DeleteFunc(w.lines("data.csv"), func(row string) bool { return !strings.HasSuffix(row, ",cat\n") })
	w.write("cats.csv", w.lines("data.csv")[0]+strings.Repeat(strings.Join(cats, ""), 4))
	accuracyAfter := func(dir, settings string) float64 {
		w.streams("stream stream.batch_size=2 optimizer.name=vekf stream.replay_data=data.csv data.train=cats.csv run.dir=" + dir + settings)
		return w.succeeds("eval " + dir + "/model.onnx --data data.csv").Validation["accuracy"]
	}
	without, with := accuracyAfter("without", ""), accuracyAfter("with", " stream.replay=250")
	if !(with > without+0.3) {
		t.Errorf("old data scores %v with replay and %v without", with, without)
	}
}

func TestADivergingStreamStopsWithAdvice(t *testing.T) {
	regression(t).fails("stream data.batch_size=1 optimizer.name=sgd optimizer.learning_rate=100", 1, "diverged", "learning_rate")
}

// Its dates are near 736,000. Unscaled, they must still leave the weights finite.
func TestTrumpApprovalUnscaledAndWithANaN(t *testing.T) {
	packed, err := os.Open(orttest.ThirdParty(t, "data", "trump_approval.csv.gz"))
	w := regression(t)
	w.check(err)
	defer packed.Close()
	unpacked, err := gzip.NewReader(packed)
	w.check(err)
	text, err := io.ReadAll(unpacked)
	w.check(err)
	w.write("data.csv", string(text))
	w.write("dirty.csv", strings.Join(slices.Insert(w.lines("data.csv"), 50, "736440,44,NaN,44,44,44,44\n"), ""))

	const run = "stream stream.batch_size=1 optimizer.name=vekf data.target=five_thirty_eight data.drop=you_gov "
	w.streams(run+"run.dir=clean", "data.standardize")
	if p := w.streams(run+"data.train=dirty.csv", "line 51"); p.Bad != 1 || p.Scored != 1001 {
		t.Errorf("got %v", p)
	}
	w.sameFiles("clean/model.onnx", "run/model.onnx")
}

func TestTrumpApprovalAsItIs(t *testing.T) {
	w := regression(t)
	run := untuned + "data.target=five_thirty_eight data.drop=you_gov data.train=" + orttest.ThirdParty(t, "data", "trump_approval.csv.gz")
	if p := w.streams(run); p.Rows != 1001 || !(p.MAE < 0.3) || math.Abs(p.Baselines["previous"]-0.15) > 0.005 {
		t.Errorf("got %v", p)
	}
}
