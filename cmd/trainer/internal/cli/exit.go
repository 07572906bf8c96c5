package cli

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/goengine"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/mpi"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// The exit codes.
const (
	exitDone        = 0
	exitFailed      = 1
	exitBadInput    = 2
	exitInterrupted = 130
)

// badInput lists the library's errors that the user's files or config cause.
var badInput = []error{
	fs.ErrNotExist,
	graph.ErrInvalidModel,
	graph.ErrInvalidInput,
	onnxrt.ErrRejected,
	train.ErrInvalidConfig,
	train.ErrCheckpointMismatch,
	train.ErrCheckpointDamaged,
	train.ErrCheckpointTooNew,
	safetensors.ErrInvalid,
	goengine.ErrUnsupported,
	mpi.ErrDisagreement,
}

// execute runs the command and releases what it opened.
func (a *app) execute(ctx context.Context, root *cobra.Command) error {
	started := false
	onStart(root, func() { started = true })
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !started {
		return usererr.Errorf("%w\nRun %q for usage", err, command.CommandPath()+" --help")
	}
	for _, cleanup := range slices.Backward(a.cleanups) {
		err = errors.Join(err, cleanup())
	}
	return err
}

// onStart arranges a call of notify once cobra has accepted a command's flags and arguments.
// Cobra's own errors have no type to tell them by.
func onStart(command *cobra.Command, notify func()) {
	if run := command.RunE; run != nil {
		command.RunE = func(command *cobra.Command, args []string) error {
			notify()
			return run(command, args)
		}
	}
	for _, child := range command.Commands() {
		onStart(child, notify)
	}
}

// exit reports err, if there is one, and returns the exit code for it.
func (a *app) exit(err error) int {
	a.console.EndProgress()
	code := exitCode(err)
	switch code {
	case exitDone:
	case exitInterrupted:
		a.console.Printf("trainer: interrupted")
	default:
		// Library code branches on this prefix's error, but it tells a person nothing.
		a.console.Printf("trainer: %s", strings.ReplaceAll(job.Respell(err.Error()), graph.ErrInvalidInput.Error()+": ", ""))
	}
	if a.ranks != nil {
		a.ranks.Abort(code) // The other ranks may be waiting for this rank.
	}
	return code
}

func exitCode(err error) int {
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case err == nil:
		return exitDone
	case is(context.Canceled):
		return exitInterrupted
	case usererr.Is(err), slices.ContainsFunc(badInput, is),
		errors.As(err, new(*data.Error)), errors.As(err, new(*graph.UnsupportedError)):
		return exitBadInput
	default:
		return exitFailed
	}
}
