package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

func TestAKilledPipeKeepsEveryRowThatItAnswered(t *testing.T) {
	t.Parallel()
	w := regression(t)
	rows, run := w.lines("data.csv"), untuned+"stream.warmup=4 "
	w.write("data.csv", strings.Join(rows[:31], ""))
	w.streams(run + "run.dir=file")
	for start := 1; start < 31; start += 10 {
		p, pipe := w.feed(run)
		p.answers(pipe, rows[0], rows[start:start+10])
		w.check(p.command.Process.Kill())
		p.ends(killed)
	}
	w.succeeds("export")
	w.sameFiles("file/model.onnx", "run/model.onnx")
}

func TestAnExportRepeatsTheJournalUnderGroupsAndASchedule(t *testing.T) {
	t.Parallel()
	w := regression(t)
	rows := w.lines("data.csv")
	run := untuned + `stream.warmup=4 optimizer.schedule.kind=cosine run.max_steps=40 optimizer.groups={"match":"*bias","name":"sgd"} `
	w.write("data.csv", strings.Join(rows[:21], ""))
	w.streams(run + "run.dir=file")
	p, pipe := w.feed(run)
	p.answers(pipe, rows[0], rows[1:21])
	w.check(p.command.Process.Kill())
	p.ends(killed)
	w.succeeds("export")
	w.sameFiles("file/model.onnx", "run/model.onnx")
}

func TestLabelsJoinTheirRowsByID(t *testing.T) {
	t.Parallel()
	w := regression(t)
	asked, labels := "key,x0,x1,x2,x3,x4,y\n", "y,key\n"
	for i, row := range w.rows(w.read("data.csv"))[1:] {
		asked += fmt.Sprintf("=%d,%s,\n", i, strings.Join(row[:5], ","))
		labels += fmt.Sprintf("%s,=%d\n", row[5], 249-i)
	}
	w.write("asked.csv", asked)
	w.write("labels.csv", labels+"1,=3\n1,other\n")
	const run = untuned + "data.id=key stream.predictions=out.csv "
	if p := w.streams(run + "data.train=asked.csv"); p.Waiting != 250 || !strings.HasPrefix(w.read("out.csv"), "line,id,prediction\n2,'=0,") {
		t.Errorf("got %+v, and the answers\n%.100s", p, w.read("out.csv"))
	}
	p := w.start(run + "data.train=labels.csv --json").ends(0)
	if got := p.prequential(); p.summary().Examples != 250 || got.Waiting != 0 || got.RepeatedIDs != 1 || got.UnknownIDs != 1 || len(w.lines("out.csv")) != 252 {
		t.Errorf("got %s", &p.stdout)
	}
}

func TestRollbackListsTheStatesAndGoesBack(t *testing.T) {
	t.Parallel()
	w := regression(t)
	w.fails("rollback", 2, "no saved state")
	w.streams(untuned + "run.max_steps=100")
	w.write("earlier.onnx", w.read("run/model.onnx"))
	w.streams(untuned)
	var listed struct{ States []struct{ Step int64 } }
	w.check(json.Unmarshal([]byte(w.prints("rollback --json")), &listed))
	if got := fmt.Sprint(listed.States); got != "[{250} {100}]" {
		t.Errorf("the states are %s", got)
	}
	w.fails("rollback --to 7", 2, "trainer rollback")
	w.succeeds("rollback --to 100", "from step 250 to step 100")
	w.sameFiles("earlier.onnx", "run/model.onnx")
	w.streams(untuned, "at step 100", "after row 250")
	w.sameFiles("earlier.onnx", "run/model.onnx")
}
