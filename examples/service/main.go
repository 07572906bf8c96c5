// Service is a digit classifier that keeps learning while it serves. Package serve lists its routes.
//
//	curl localhost:8080/learn   -d '{"input": [64 pixels from 0 to 16], "label": 7}'
//	curl localhost:8080/predict -d '{"input": [64 pixels from 0 to 16]}'
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/serve"
	"github.com/onnxtrain/onnxtrain/vekf"
)

var (
	address = flag.String("addr", serve.DefaultAddress, "address to listen on; beyond loopback, set SERVICE_TOKEN")
	dir     = flag.String("dir", "runs/service", "folder for the learner's state")
	install = flag.Bool("install-runtime", false, "download ONNX Runtime if it is missing")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "service:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	server, err := serve.Listen(*address, serve.Options{Token: os.Getenv("SERVICE_TOKEN"), Warn: func(err error) { slog.Warn(err.Error()) }})
	if err != nil {
		return err
	}
	defer server.Close()
	runtime, err := openRuntime(ctx)
	if err != nil {
		return err
	}
	defer runtime.Close()
	model, err := graph.OpenFS(models.Files, "digits_mlp.onnx")
	if err != nil {
		return err
	}
	learner, err := fit.Open(runtime, model, fit.Config{
		Dir: *dir, TakeOver: true, Data: data.Options{Target: []string{"label"}}, Observe: fit.Slog(slog.Default()),
		Optimizer: vekf.Default(), // The EKF has no rate to tune, which suits a service that nobody watches.
	})
	if err != nil {
		return err
	}
	slog.Info("listening", "url", server.URL())
	err = server.Serve(ctx, learner)
	return errors.Join(err, learner.Close())
}

func openRuntime(ctx context.Context) (*onnxrt.Runtime, error) {
	runtime, err := onnxrt.Open(onnxrt.Config{})
	if !errors.Is(err, onnxrt.ErrNotInstalled) {
		return runtime, err
	}
	if !*install {
		return nil, fmt.Errorf("%w\nor start this service once with -install-runtime", err)
	}
	if _, err := onnxrt.Install(ctx, onnxrt.InstallConfig{Log: os.Stderr}); err != nil {
		return nil, err
	}
	return onnxrt.Open(onnxrt.Config{})
}
