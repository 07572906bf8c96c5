package cli

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/diagnose"
)

func (a *app) checkCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "check MODEL",
		Short: "Compare gradients with finite differences",
		Long: `Compare each weight's gradient with finite differences, with dropout off.

Without --batch it makes up inputs, and without --loss it checks every float output.
It exits with 1 if a gradient is wrong, or if too few can be confirmed.`,
		Example: "  trainer check models/digits_cnn.onnx",
	}
	flags := addSubjectFlags(command)
	var options diagnose.CheckOptions
	command.Flags().Uint64Var(&options.Seed, "seed", 1, "the seed `N` for made-up inputs and directions")
	command.Flags().DurationVar(&options.Budget, "time", 20*time.Second,
		"about how long to take, by checking a slow model's weights in groups; 0 never groups")
	command.RunE = func(command *cobra.Command, args []string) error {
		subject, batch, err := a.openSubject(command, args, flags)
		if err != nil {
			return err
		}
		options.Batch = batch
		report, err := diagnose.Check(command.Context(), subject, options)
		if err != nil {
			return err
		}
		if err := a.print(report, report.WriteText); err != nil || report.Passed {
			return err
		}
		return errors.New("the gradient check failed")
	}
	return command
}
