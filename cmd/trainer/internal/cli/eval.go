package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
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
	losses := command.Flags().String("losses", "", "write the loss of each row of --data to this `FILE`")
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		if *losses != "" && (*data == "" || *data == "-" || *losses == "-") {
			return usererr.Errorf("--losses needs --data, and both must name files")
		}
		summary, err := a.job(command.Context(), cfg).Eval(command.Context(), *data, *losses)
		if err != nil {
			return err
		}
		return a.print(summary, func(w io.Writer) {
			fmt.Fprintf(w, "%v  (%d examples)\n", summary.Validation, summary.Examples)
		})
	})
}
