package cli

import (
	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data/files"
)

func (a *app) streamCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "stream [CONFIG]",
		Short: "Learn from rows as they arrive: predict, score, then learn",
		Long: `Learn from rows as they arrive: predict, score, then learn. CONFIG defaults to config.yaml.

data.train is a file, a named pipe, or "-" for standard input, in CSV or JSON Lines. Rows without a
label are only predicted, and bad rows are reported and skipped. A run continues from the checkpoint
in run.dir if there is one, and a file from the row that it had reached. Ctrl-C saves and stops.`,
		Example: `  trainer stream models/drift.yaml
  sensor | trainer stream --set data.train=- --set stream.predictions=-`,
	}
	learningJob := a.learningFlags(command)
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		summary, err := learningJob(cfg).Stream(command.Context())
		if err != nil {
			return err
		}
		if cfg.Stream.Predictions == files.Stdin && !a.json {
			a.stdout = a.console // standard output is the predictions' table
		}
		return a.printSummary(summary)
	})
}
