// Trainer trains ONNX models. Run "trainer help" for its commands.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/cli"
)

func main() {
	stopping := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup, the run goes on without its terminal.
		stopping = append(stopping, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), stopping...)
	// The first signal asks the command to save and stop, and a later one ends the process at once.
	// The delay is for tools such as timeout(1), which deliver one signal twice.
	context.AfterFunc(ctx, func() {
		signal.Ignore(syscall.SIGHUP) // A terminal that closes while the run saves must not cut that short.
		time.AfterFunc(time.Second, stop)
	})
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
