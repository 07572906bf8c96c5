package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

func (a *app) mergeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "merge MODEL... --out FILE",
		Short: "Average exports of one model",
		Long: `Average exports of one model, each by the examples that it has learned from.
Scales and BatchNorm's statistics become those of all their data. Models that do not match are refused.`,
		Example:           "  trainer merge devices/*.onnx --out merged.onnx",
		Args:              cobra.MinimumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions([]string{"onnx"}, cobra.ShellCompDirectiveFilterFileExt),
	}
	out := command.Flags().StringP("out", "o", "", "the `FILE` to write")
	command.RunE = func(_ *cobra.Command, paths []string) error {
		if *out == "" {
			return usererr.Errorf("--out must name the file to write")
		}
		summary, err := job.Merge(paths, *out)
		if err != nil {
			return err
		}
		return a.print(summary, func(w io.Writer) { fmt.Fprintln(w, console.Printable(summary.Model)) })
	}
	return command
}

func (a *app) adoptCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "adopt [CONFIG] --model FILE",
		Short: "Make a run take up merged weights",
		Long: `Make the run in run.dir take up the weights, statistics and scales of an export, such as "trainer merge" writes.
The run keeps its optimizer's state and its place in the data, and goes on with the next train, stream or serve.`,
		Example: "  trainer adopt --model merged.onnx",
	}
	model := command.Flags().String("model", "", "the exported `FILE` to take up")
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		if *model == "" {
			return usererr.Errorf("--model must name the export to take up")
		}
		summary, err := a.job(command.Context(), cfg).Adopt(command.Context(), *model)
		if err != nil {
			return err
		}
		return a.printSummary(summary)
	})
}
