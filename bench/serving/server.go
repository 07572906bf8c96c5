//go:build unix

package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/serve"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// server is this program as a child. It prints its URL, answers each line of its input with its
// CPU time, and stops at the input's end.
type server struct {
	url     string
	command *exec.Cmd
	input   io.WriteCloser
	output  io.Reader
}

func startServer(dir string) (s *server, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s = &server{command: exec.Command(self, "-serve-in", dir)}
	s.command.Stderr = os.Stderr
	if s.input, err = s.command.StdinPipe(); err != nil {
		return nil, err
	}
	if s.output, err = s.command.StdoutPipe(); err != nil {
		return nil, err
	}
	if err := s.command.Start(); err != nil {
		return nil, err
	}
	if _, err := fmt.Fscanln(s.output, &s.url); err != nil {
		return nil, errors.Join(errors.New("the server did not start"), s.stop())
	}
	return s, nil
}

func (s *server) cpuTime() (spent time.Duration) {
	fmt.Fprintln(s.input)
	_, _ = fmt.Fscanln(s.output, &spent) // A server that has died shows in the requests, and in stop.
	return spent
}

func (s *server) stop() error { return errors.Join(s.input.Close(), s.command.Wait()) }

func beServer() error {
	runtime, err := onnxrt.Open(onnxrt.Config{})
	if err != nil {
		return err
	}
	defer runtime.Close()
	model, err := graph.OpenFS(models.Files, "digits_mlp.onnx")
	if err != nil {
		return err
	}
	listening, err := serve.Listen("127.0.0.1:0", serve.Options{})
	if err != nil {
		return err
	}
	defer listening.Close()
	learner, err := fit.Open(runtime, model, fit.Config{Dir: *serveIn, Optimizer: vekf.Default()})
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		defer stop()
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			var usage syscall.Rusage
			_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // Getrusage fails only for a wrong argument.
			fmt.Println(usage.Utime.Nano() + usage.Stime.Nano())
		}
	}()
	fmt.Println(listening.URL())
	err = listening.Serve(ctx, learner)
	return errors.Join(err, learner.Close())
}
