package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/scaffold"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

func (a *app) initCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "init MODEL [--data FILE]",
		Short: "Write a commented config that fits a model and its data",
		Long: `Write a commented config that fits a model and its data. It picks the output, the target and
the loss, explains each choice, and checks that training starts before it writes.
With --example it writes the digits example instead.`,
		Example: `  trainer init model.onnx --data my.csv
  trainer init model.onnx --data houses.csv --target price --set data.drop=street
  trainer init hf://Xenova/all-MiniLM-L6-v2 --data tickets.csv
  trainer init --example`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"onnx"}, cobra.ShellCompDirectiveFilterFileExt),
	}
	request := scaffold.Request{OpenRuntime: a.openRuntime}
	flags := command.Flags()
	flags.StringVar(&request.Data, "data", "", "the `FILE` or folder to learn from")
	flags.StringVar(&request.Validation, "validation", "", "held-out data in a `FILE` of its own (default: a fifth of --data)")
	flags.StringArrayVar(&request.Target, "target", nil, "the `COLUMN` or tensor to predict (repeatable)")
	flags.StringVar(&request.Output, "output", "", "the `NAME` of the model's output that the loss applies to")
	loss := choiceFlag(command, "loss", "the `KIND` of loss, as in loss.kind (default: what fits)", "", config.Choices("loss.kind")...)
	flags.StringArrayVar(&request.Overrides, "set", nil, "put a `key=value` in the config, and read the data by it (repeatable)")
	flags.StringVarP(&request.Out, "out", "o", defaultConfig, "the config `FILE` to write")
	flags.BoolVar(&request.Force, "force", false, "replace files that exist")
	example := flags.Bool("example", false, "write the digits example: a config, models and data")
	_ = command.RegisterFlagCompletionFunc("set", completeOverride) // Fails only for an unknown flag.
	for _, other := range []string{"data", "validation", "target", "output", "loss", "set"} {
		command.MarkFlagsMutuallyExclusive("example", other)
	}

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		var result scaffold.Result
		switch {
		case *example == (len(args) == 1):
			return usererr.Errorf("give a model, as in trainer init model.onnx --data my.csv, or else --example")
		case *example:
			result, err = scaffold.Example(request.Out, request.Force)
		default:
			request.Model, request.Loss, request.Console = args[0], *loss, a.console
			result, err = scaffold.Init(command.Context(), request)
		}
		if err != nil {
			return err
		}
		return a.printScaffold(result)
	}
	return command
}

func (a *app) printScaffold(result scaffold.Result) error {
	for _, doubt := range result.Doubts {
		a.console.Printf("check: %s", doubt)
	}
	return a.print(result, func(w io.Writer) {
		chosen, next := fmt.Sprintf("%s on the output %q", result.Loss, result.Output), "trainer train"
		if len(result.Target) > 0 {
			chosen += fmt.Sprintf(", against %q", result.Target)
		}
		if result.Config != defaultConfig {
			next += " " + result.Config
		}
		fmt.Fprintln(w, console.Printable(fmt.Sprintf("wrote %s: %s\nnext: %s", result.Config, chosen, next)))
	})
}
