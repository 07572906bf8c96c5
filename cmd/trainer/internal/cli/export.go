package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
)

func (a *app) exportCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "export [CONFIG]",
		Short: "Write a run's model as an ONNX file",
		Long: `Write a run's latest model as an ONNX file: its best, under early stopping.
It reads the newest checkpoint, so it works during a run and after one was killed.`,
		Example: "  trainer export --out trained.onnx",
	}
	out := command.Flags().StringP("out", "o", "", "the `FILE` to write (default: model.onnx in run.dir)")
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		summary, err := a.job(command.Context(), cfg).Export(command.Context(), *out)
		if err != nil {
			return err
		}
		return a.print(summary, func(w io.Writer) { fmt.Fprintln(w, summary.Model) })
	})
}
