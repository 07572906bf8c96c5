package onnxrt

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/onnxtrain/onnxtrain/onnxrt/internal/customops"
	"github.com/onnxtrain/onnxtrain/onnxrt/internal/native"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxThreads catches a slip of the finger, which would otherwise exhaust the system's threads.
const maxThreads = 1024

// Config says which library to load and how to run graphs. The zero value suits most programs.
type Config struct {
	// Library is the path of the shared library, or of its folder. If it is empty, Open tries the
	// variable ONNXRUNTIME_LIB, the folder that [Install] fills, and the system's paths.
	Library string
	// Threads is the number of threads that one run may use. 0 follows GOMAXPROCS, and so a
	// container's CPU limit.
	Threads int
	// Provider is an execution provider, such as "cuda", "coreml" or "openvino", in any letter
	// case. Empty means "cpu". One that the library lacks is an error.
	Provider string
	// ProviderOptions are passed to the provider as they are.
	ProviderOptions map[string]string
	// Precision is that of the factors in large matrix products. Empty means [Float32].
	Precision Precision
	// Profile, if set, has each session of [Runtime.Load] time every node of every run. Closing the
	// session writes ONNX Runtime's JSON trace, to this path with a time and ".json" added.
	Profile string
}

// Runtime is the loaded library with one set of options. It is safe for concurrent use.
type Runtime struct {
	library   *native.Library
	providers []string
	options   native.Options
	sessions  children
}

// openRuntimes keeps every pin reachable until it is released. The collector panics when it finds
// a lost pin, and a forgotten Close should cost only memory.
var openRuntimes children

// Open loads ONNX Runtime, or shares the copy that the process has loaded. Unless the user has set
// ORT_DISABLE_TELEMETRY, it sets that to 1 before loading.
//
// A failure to find the library or provider matches [ErrUnavailable], and says what was tried.
func Open(config Config) (*Runtime, error) {
	if config.Threads < 0 || config.Threads > maxThreads {
		return nil, fmt.Errorf("onnxrt: threads must be from 0 to %d, got %d", maxThreads, config.Threads)
	}
	if !slices.Contains([]Precision{"", Float32, BFloat16}, config.Precision) {
		return nil, fmt.Errorf("onnxrt: the precision must be %s or %s, got %q", Float32, BFloat16, config.Precision)
	}
	if config.Profile != "" { // ONNX Runtime would silently write nothing
		if _, err := os.Stat(filepath.Dir(config.Profile)); err != nil {
			return nil, fmt.Errorf("onnxrt: the profile's folder: %w", err)
		}
	}
	library, err := findLibrary(config.Library)
	if err != nil {
		return nil, err
	}
	r := &Runtime{library: library}
	r.options.Threads = cmp.Or(config.Threads, runtime.GOMAXPROCS(0))
	r.options.Profile = config.Profile
	if err := r.chooseProvider(config); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	r.options.BFloat16 = config.Precision == BFloat16 && r.options.Provider == "" && customops.HasBFloat16()
	return adopt(&openRuntimes, func() (*Runtime, error) { return r, nil })
}

// Version returns the library's version, such as "1.31.1".
func (r *Runtime) Version() string { return r.library.Version }

// Library returns the path of the loaded library.
func (r *Runtime) Library() string { return r.library.Path }

// Provider returns the execution provider that [Runtime.Load] uses, as [Runtime.Providers] spells it.
func (r *Runtime) Provider() string { return cmp.Or(r.options.Provider, "CPU") }

// Providers lists the execution providers that the library was built with, such as "CPU".
func (r *Runtime) Providers() []string { return slices.Clone(r.providers) }

// Load prepares a serialised ONNX model, which must hold all its data, for many runs.
func (r *Runtime) Load(model []byte) (*Session, error) { return r.load(model, r.options) }

// LoadLarge is [Runtime.Load] for a large graph that is optimised already. It skips the runtime's optimiser,
// which would take seconds. All such sessions share the memory for their values, so those that take turns need
// only as much as the largest.
func (r *Runtime) LoadLarge(model []byte) (*Session, error) {
	options := r.options
	options.AsIs, options.SharedArena = true, true
	return r.load(model, options)
}

// Describe returns ONNX Runtime's own inference of the types and shapes of a model's outputs.
func (r *Runtime) Describe(ctx context.Context, model []byte) ([]tensor.Spec, error) {
	session, err := r.loadForProbe(ctx, model)
	if err != nil {
		return nil, err
	}
	return session.Outputs(), session.Close()
}

// Run loads a model, runs it once as [Session.Run] does, and unloads it. It is for learning about
// a graph: it runs on the CPU, and the graph is not optimised.
func (r *Runtime) Run(ctx context.Context, model []byte, inputs map[string]*tensor.Tensor) (map[string]*tensor.Tensor, error) {
	session, err := r.loadForProbe(ctx, model)
	if err != nil {
		return nil, err
	}
	defer session.Close()
	return session.Run(ctx, inputs)
}

// Close waits for runs in progress and closes every session. It may be called more than once.
func (r *Runtime) Close() error {
	defer openRuntimes.forget(r)
	return r.sessions.close(func() error { return nil })
}

func (r *Runtime) loadForProbe(ctx context.Context, model []byte) (*Session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	const largeGraph = 1 << 18
	return r.load(model, native.Options{Threads: r.options.Threads, AsIs: true, Once: true, Unplanned: len(model) > largeGraph})
}

func (r *Runtime) load(model []byte, options native.Options) (*Session, error) {
	return adopt(&r.sessions, func() (*Session, error) {
		loaded, err := r.library.NewSession(model, options)
		if err != nil {
			return nil, fmt.Errorf("%w the model: %w", ErrRejected, err)
		}
		return newSession(r, loaded), nil
	})
}
