package main

import (
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// killed is the exit code of a process that was killed.
const killed = 1

var stopSignals = []syscall.Signal{syscall.SIGINT}

// processAttributes starts a group, so that a console's event reaches that process alone.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP}
}

// signal presses Ctrl+Break, which is the only request to stop that one process can send to another.
func (p *process) signal(syscall.Signal) error {
	return windows.GenerateConsoleCtrlEvent(windows.CTRL_BREAK_EVENT, uint32(p.command.Process.Pid))
}

// feed starts a stream on standard input, and returns the pipe's other end.
func (w workspace) feed(line string) (*process, *os.File) {
	w.Helper()
	reader, pipe, err := os.Pipe()
	w.check(err)
	defer reader.Close()
	w.Cleanup(func() { pipe.Close() })
	w.stdin = reader
	return w.start(line + " data.train=- stream.predictions=-"), pipe
}
