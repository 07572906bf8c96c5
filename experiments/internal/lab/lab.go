// Package lab is what the experiments share: their surroundings, and the tables, claims and plots
// that they return.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// ErrBadInput marks a fault in the arguments or in the data that they name.
var ErrBadInput = errors.New("bad input")

// Experiment is one entry of the command line.
type Experiment struct {
	Name    string
	Summary string
	// Data describes the file that a full run needs. It is empty if there is none.
	Data string
	Run  func(ctx context.Context, env *Env) (Result, error)
}

// CheckData requires --data for a full run that needs it, and refuses it where it would be ignored.
func (e Experiment) CheckData(env *Env) error {
	switch {
	case e.Data == "" && env.Data != "":
		return fmt.Errorf("%w: %s takes no --data", ErrBadInput, e.Name)
	case e.Data != "" && env.Data == "" && !env.Quick:
		return fmt.Errorf("%w: %s needs --quick, or --data with %s", ErrBadInput, e.Name, e.Data)
	}
	return nil
}

// Env is an experiment's surroundings.
type Env struct {
	// Quick asks for a run of a few seconds.
	Quick bool
	// Data is the path given to --data.
	Data string
	Log  io.Writer

	runtime *onnxrt.Runtime
}

// Logf reports progress.
func (e *Env) Logf(format string, args ...any) { fmt.Fprintf(e.Log, format+"\n", args...) }

// Runtime returns ONNX Runtime, and installs it on first need. The networks are too small to gain
// from a second thread.
func (e *Env) Runtime(ctx context.Context) (*onnxrt.Runtime, error) {
	if e.runtime != nil {
		return e.runtime, nil
	}
	config := onnxrt.Config{Threads: 1}
	rt, err := onnxrt.Open(config)
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		if config.Library, err = onnxrt.Install(ctx, onnxrt.InstallConfig{Log: e.Log}); err == nil {
			rt, err = onnxrt.Open(config)
		}
	}
	e.runtime = rt
	return rt, err
}

// Close releases the runtime, if there is one.
func (e *Env) Close() error {
	if e.runtime == nil {
		return nil
	}
	return e.runtime.Close()
}

// Pick returns quick in a quick run, and otherwise full.
func Pick[T any](env *Env, quick, full T) T {
	if env.Quick {
		return quick
	}
	return full
}

// Random returns a generator that depends only on the seed.
func Random(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0x9e3779b97f4a7c15)) }

// Normal returns n normal values of mean 0.
func Normal(random *rand.Rand, n int, deviation float64) []float32 {
	values := make([]float32, n)
	for i := range values {
		values[i] = float32(deviation * random.NormFloat64())
	}
	return values
}

// FixedDecay returns the settings of a plain moving average, with the same start-up correction as ALiSE.
func FixedDecay(beta float64) alise.Average {
	fixed := alise.DefaultEstimator()
	fixed.BetaMin, fixed.BetaMax = beta, beta
	return fixed
}
