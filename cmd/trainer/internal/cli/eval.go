package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
)

func (a *app) evalCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "eval [CONFIG | MODEL]",
		Short: "Score a run's model on labelled data",
		Long: `Score a run's latest model on labelled data: its best, under early stopping.
Given an .onnx file in place of a config, it scores that model as it is.`,
		Example:     "  trainer eval --data test.csv",
		Annotations: map[string]string{takesModel: ""},
	}
	data := command.Flags().String("data", "", "the `FILE` or folder to score (default: the run's validation data)")
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		summary, err := a.job(command.Context(), cfg).Eval(command.Context(), *data)
		if err != nil {
			return err
		}
		return a.print(summary, func(w io.Writer) {
			fmt.Fprintf(w, "%v  (%d examples)\n", summary.Validation, summary.Examples)
		})
	})
}
