// Package cli defines trainer's commands. Each parses its flags, calls the package that does the
// work, and prints the result.
package cli

import (
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/mpi"
	"github.com/onnxtrain/onnxtrain/internal/version"
)

// app is what every command shares.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	// console writes to standard error.
	console *console.Console
	json    bool
	// ranks is set while this process is one of a data-parallel job.
	ranks *mpi.World
	// cleanups run in reverse order when the command has ended.
	cleanups []func() error
}

// Run runs the command that args name and returns the process's exit code. Cancelling ctx asks
// the command to save its work and stop.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, console: console.New(stderr)}
	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return a.exit(a.execute(ctx, root))
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "trainer",
		Short: "Train ONNX models",
		Long: `Train ONNX models.

To train your own model:     trainer init model.onnx --data my.csv && trainer train
To try an example instead:   trainer init --example && trainer train`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print the result as one JSON object")
	root.AddCommand(
		a.initCommand(),
		a.trainCommand(),
		a.streamCommand(),
		a.rollbackCommand(),
		a.serveCommand(),
		a.evalCommand(),
		a.predictCommand(),
		a.exportCommand(),
		a.mergeCommand(),
		a.adoptCommand(),
		a.encodeCommand(),
		a.inspectCommand(),
		a.gradCommand(),
		a.checkCommand(),
		a.runtimeCommand(),
		a.versionCommand(),
	)
	return root
}

// print writes a command's result to standard output: as JSON under --json, and else by text.
func (a *app) print(result any, text func(w io.Writer)) error {
	if !a.json {
		text(a.stdout)
		return nil
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(result)
}
