package main

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"syscall"

	"golang.org/x/sys/windows"
)

// killed is the exit code of a process that was killed.
const killed = 1

var stopSignals = []syscall.Signal{syscall.SIGINT}

// processAttributes gives the command a hidden console, so that Ctrl+C there reaches it alone.
func processAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
}

// interruptVariable holds the id of a process in whose console the test binary is to press Ctrl+C.
const interruptVariable = "ONNXTRAIN_TEST_INTERRUPT"

// signal presses Ctrl+C, the one request to stop that Windows has. That takes a process which joins the console.
func (p *process) signal(syscall.Signal) error {
	presser := exec.Command(binary)
	presser.Env = append(os.Environ(), fmt.Sprint(interruptVariable, "=", p.command.Process.Pid))
	presser.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS}
	return presser.Run()
}

func init() {
	pid, err := strconv.Atoi(os.Getenv(interruptVariable))
	if err != nil {
		return
	}
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	attached, _, _ := windows.NewLazySystemDLL("kernel32.dll").NewProc("AttachConsole").Call(uintptr(pid))
	if attached == 0 || windows.GenerateConsoleCtrlEvent(windows.CTRL_C_EVENT, 0) != nil {
		os.Exit(1)
	}
	os.Exit(0)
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
