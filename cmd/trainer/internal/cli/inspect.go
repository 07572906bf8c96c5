package cli

import (
	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/diagnose"
)

func (a *app) inspectCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "inspect MODEL",
		Short: "Show what would train, what stands in the way, and the memory it takes",
		Long: `Show a model's inputs and outputs, which tensors would train and why, every node that keeps it
from training, and the memory that each optimizer would take.`,
		Example: "  trainer inspect models/digits_cnn.onnx",
	}
	flags := addSubjectFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		subject, batch, err := a.openSubject(command, args, flags)
		if err != nil {
			return err
		}
		inspection, err := diagnose.Inspect(command.Context(), subject, batch)
		if err != nil {
			return err
		}
		return a.print(inspection, inspection.WriteText)
	}
	return command
}
