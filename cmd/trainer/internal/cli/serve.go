package cli

import (
	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/serve"
)

func (a *app) serveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve [CONFIG]",
		Short: "Answer and learn over HTTP",
		Long: `Answer and learn over HTTP. CONFIG defaults to config.yaml.

POST /predict and /learn take JSON records, and /v2 is the Open Inference Protocol of Triton and
KServe. GET / is the live report. The server starts from the run in run.dir if there is one, and
else from model.path. Ctrl-C or SIGTERM finishes the requests in progress, saves and exits.

An address that other machines can reach needs serve.token, best given as TRAINER_SERVE_TOKEN.`,
		Example: `  trainer serve
  TRAINER_SERVE_TOKEN=$(cat token) trainer serve --listen :8080`,
	}
	address := command.Flags().String("listen", serve.DefaultAddress, "listen on `HOST:PORT`; port 0 takes a free one")
	learningJob := a.learningFlags(command)
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		summary, err := learningJob(cfg).Serve(command.Context(), *address)
		if err != nil {
			return err
		}
		return a.printSummary(summary)
	})
}
