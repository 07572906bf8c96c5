package cli

import (
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
)

func (a *app) rollbackCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "rollback [CONFIG] [--to STEP]",
		Short: "List a stream's saved states, or go back to one",
		Long: `List the saved states of a stream or a server, newest first. With --to, make one of them current and export it.
The state that it leaves is saved too. The rows since the earlier state are not learned again.`,
		Example: "  trainer rollback --to 12000",
	}
	to := command.Flags().String("to", "", "the `STEP` or the file of the state to go back to")
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		j := a.job(command.Context(), cfg)
		if command.Flags().Changed("to") {
			summary, err := j.Rollback(command.Context(), *to)
			if err != nil {
				return err
			}
			return a.printSummary(summary)
		}
		states, err := j.States()
		if err != nil {
			return err
		}
		return a.print(map[string]any{"states": states}, func(w io.Writer) {
			table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
			fmt.Fprintln(table, "step\tsaved\tfile")
			for _, state := range states {
				fmt.Fprintf(table, "%d\t%s\t%s\n", state.Step, state.Saved.Format(time.DateTime), console.Printable(state.Path))
			}
			_ = table.Flush() // Like the other results, it has nowhere else to go.
		})
	})
}
