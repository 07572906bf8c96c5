//go:build unix

package main

import (
	"os"
	"syscall"
)

// killed is the exit code of a process that was killed.
const killed = -1

var stopSignals = []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

func processAttributes() *syscall.SysProcAttr { return nil }

func (p *process) signal(sent syscall.Signal) error { return p.command.Process.Signal(sent) }

// feed starts a stream on a named pipe, and returns the pipe's other end.
func (w *workspace) feed(line string) (*process, *os.File) {
	w.Helper()
	if len(w.glob("pipe")) == 0 {
		w.check(syscall.Mkfifo(w.path("pipe"), 0o600))
	}
	p := w.start(line + " data.train=pipe stream.predictions=-")
	pipe, err := os.OpenFile(w.path("pipe"), os.O_RDWR, 0) // which does not wait for a reader
	w.check(err)
	w.Cleanup(func() { pipe.Close() })
	return p, pipe
}
