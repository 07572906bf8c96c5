// Service is a digit classifier that keeps learning while it serves.
//
//	POST /predict     {"images": [[64 pixels from 0 to 16], ...]}
//	POST /learn       {"images": [...], "labels": [7, ...]}
//	GET  /model.onnx  the model as trained so far
//	GET  /healthz     fails while checkpoints cannot be written
//	GET  /metrics     for Prometheus
//
// It saves a checkpoint now and then and on SIGINT or SIGTERM, and continues from it at start.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/onnxtrain/onnxtrain/onnxrt"
)

const shutdownGrace = 10 * time.Second

type options struct {
	address         string
	dir             string
	checkpointEvery time.Duration
	install         bool
}

func main() {
	var o options
	flag.StringVar(&o.address, "addr", "127.0.0.1:8080", "address to listen on; the service has no authentication")
	flag.StringVar(&o.dir, "dir", "runs/service", "folder for checkpoints")
	flag.DurationVar(&o.checkpointEvery, "checkpoint-every", time.Minute, "time between checkpoints")
	flag.BoolVar(&o.install, "install-runtime", false, "download ONNX Runtime if it is missing")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if o.checkpointEvery <= 0 {
		return errors.New("-checkpoint-every must be positive")
	}
	runtime, err := openRuntime(ctx, o.install)
	if err != nil {
		return err
	}
	defer runtime.Close()
	l, err := openLearner(runtime, o.dir)
	if err != nil {
		return err
	}
	defer l.close()
	listener, err := net.Listen("tcp", o.address)
	if err != nil {
		return err
	}
	slog.Info("listening", "address", listener.Addr())
	return serve(ctx, listener, l, o.checkpointEvery)
}

func openRuntime(ctx context.Context, install bool) (*onnxrt.Runtime, error) {
	runtime, err := onnxrt.Open(onnxrt.Config{})
	if !errors.Is(err, onnxrt.ErrNotInstalled) {
		return runtime, err
	}
	if !install {
		return nil, fmt.Errorf("%w\nor start this service once with -install-runtime", err)
	}
	if _, err := onnxrt.Install(ctx, onnxrt.InstallConfig{Log: os.Stderr}); err != nil {
		return nil, err
	}
	return onnxrt.Open(onnxrt.Config{})
}

// serve answers requests until ctx ends, lets those in progress finish, and saves.
func serve(ctx context.Context, listener net.Listener, l *learner, checkpointEvery time.Duration) error {
	server := &http.Server{
		Handler:     newHandler(l),
		ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
	}
	ctx, cancel := context.WithCancel(ctx)
	var background sync.WaitGroup
	var serveErr error
	background.Go(func() {
		defer cancel()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			serveErr = err
		}
	})
	background.Go(func() { l.saveEvery(ctx, checkpointEvery) })

	<-ctx.Done()
	grace, endGrace := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer endGrace()
	shutdownErr := server.Shutdown(grace)
	background.Wait()
	return errors.Join(serveErr, shutdownErr, l.save())
}
