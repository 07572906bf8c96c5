package console

import (
	"strings"
	"testing"
	"time"
)

func TestALogGetsPlainLinesAfterASilence(t *testing.T) {
	var log strings.Builder
	c := New(&log)
	c.Progress(1, 10, "early")
	c.lastLine = time.Now().Add(-logInterval)
	c.Progress(2, 10, "late")
	c.Warnf("%s", "Émeu\x1b[2J\r\u202e")
	c.EndProgress()
	if want := "step 2/10  late\n" + `warning: Émeu\x1b[2J\r\u202e` + "\n"; log.String() != want {
		t.Errorf("got %q, want %q", &log, want)
	}
}

func TestATerminalGetsABarBelowTheLines(t *testing.T) {
	var screen strings.Builder
	c := &Console{out: &screen, terminal: true}
	c.Progress(5, 10, "loss 1  "+strings.Repeat("x", 60))
	if text := screen.String(); !strings.Contains(text, "50%") || !strings.Contains(text, "loss 1") || strings.ContainsAny(text, "x\n") {
		t.Errorf("got %q, want a bar at 50%% that fits one line", text)
	}
	c.Printf("a line")
	if !strings.HasSuffix(screen.String(), "\ra line\n") {
		t.Errorf("got %q, want the line to replace the bar", &screen)
	}
}
