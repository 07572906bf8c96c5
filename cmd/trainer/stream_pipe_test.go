package main

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// answers writes each row only once the one before has its prediction.
func (p *process) answers(pipe *os.File, header string, rows []string) {
	p.w.Helper()
	for i, row := range rows {
		_, err := pipe.WriteString(header + row)
		p.w.check(err)
		header = ""
		p.until("a prediction", func() bool { return strings.Count(p.stdout.String(), "\n") == i+2 })
	}
}

func TestAPipeIsAnsweredRowByRowAndASignalLosesNothing(t *testing.T) {
	w := regression(t)
	rows, run := w.lines("data.csv"), untuned+"stream.batch_size=4 stream.warmup=4"
	w.write("data.csv", strings.Join(rows[:21], ""))
	w.streams(run + " run.dir=file")

	p, pipe := w.feed(run)
	p.answers(pipe, rows[0], rows[1:11]) // two rows still wait for their batch
	w.check(p.signal(syscall.SIGTERM))
	p.ends(130, "10 read")

	p, pipe = w.feed(run)
	p.answers(pipe, rows[0], rows[11:21])
	w.check(p.signal(syscall.SIGINT))
	p.ends(130, "continuing from", "20 read")
	w.sameFiles("file/model.onnx", "run/model.onnx")
}

func TestASignalEndsTheWaitForAFirstRow(t *testing.T) {
	w := regression(t)
	p, _ := w.feed("stream")
	p.until("the run's folder", func() bool { return len(w.glob("run/metrics.jsonl")) > 0 })
	w.check(p.signal(syscall.SIGINT))
	p.ends(130)
}
