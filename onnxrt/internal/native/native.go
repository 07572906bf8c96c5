// Package native is the bridge to the ONNX Runtime library, and the only code that needs cgo.
//
// onnxruntime_go loads the library and owns the environment, the options, the execution providers
// and the sessions, so a host program that uses it shares them with us. Tensors go through ONNX
// Runtime's C interface directly (calls.c), because the binding rejects scalars, truncates float16
// outputs, cannot report a loaded session's inputs, and fixes the outputs when a session is made.
package native

import "github.com/onnxtrain/onnxtrain/tensor"

// Options are a session's settings.
type Options struct {
	Threads int
	// BFloat16 lets the custom operators round the factors of large products.
	BFloat16 bool
	// Provider is an execution provider's name without the suffix, in ONNX Runtime's spelling,
	// such as "CUDA". It is empty for the CPU.
	Provider        string
	ProviderOptions map[string]string
	// AsIs leaves the graph unoptimised. Once marks a session that runs at most once, and so keeps no memory.
	AsIs, Once bool
	// Unplanned skips the search for values that can share a buffer, whose time grows with the square of the
	// nodes. The price is a second thread, for which each run spins.
	Unplanned bool
	// SharedArena has the session keep its values in memory that it shares with all others that ask.
	SharedArena bool
	// Profile, if set, starts the name of a file that gets the time of every node in every run.
	Profile string
}

// Argument is a named input or output. The runtime allocates an output whose Tensor is nil.
type Argument struct {
	Name   string
	Tensor *tensor.Tensor
}
