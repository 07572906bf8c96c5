package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/internal/prediction"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

func (a *app) predictCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "predict [CONFIG | MODEL] --data FILE",
		Short: "Answer for each row of a file, in your own labels",
		Long: `Answer for each row of a file with a run's latest model: its best, under early stopping.
Columns are matched by name, and a target column is ignored. Given an .onnx file in place of a
config, it uses that model as it is.`,
		Example:     "  trainer predict --data new.csv --out answers.csv",
		Annotations: map[string]string{takesModel: ""},
	}
	var request job.PredictOptions
	flags := command.Flags()
	flags.StringVar(&request.Data, "data", "", "the `FILE` or folder to answer for")
	flags.StringVarP(&request.Out, "out", "o", "", "the `FILE` to write (default: standard output)")
	flags.BoolVar(&request.Style.Probabilities, "probabilities", false, "add every class's probability")
	flags.BoolVar(&request.Raw, "raw", false, "write the model's outputs as they are")
	flags.Float64Var(&request.Interval, "interval", 0, "add a regression's lower and upper bounds, which hold this `SHARE` of true values, such as 0.9")
	format := choiceFlag(command, "format", "the output's format (default: by --out, else csv)", "", "csv", "tsv", "jsonl", "json")
	engine := choiceFlag(command, "engine", "go runs dense models without ONNX Runtime", "ort", "ort", "go")
	_ = command.MarkFlagRequired("data") // Fails only for an unknown flag.
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		if flags.Changed("interval") && !(request.Interval > 0 && request.Interval < 1) {
			return usererr.Errorf("--interval is %v, and must be above 0 and below 1, such as 0.9", request.Interval)
		}
		request.GoEngine = *engine == "go"
		if request.Out == "-" {
			request.Out = ""
		}
		request.Style.Format = cmp.Or(prediction.Format(*format), prediction.FormatOf(request.Out))
		return a.predict(command.Context(), a.job(command.Context(), cfg), request)
	})
}

// predict keeps standard output to one object under --json, by putting the answers inside it.
func (a *app) predict(ctx context.Context, j *job.Job, request job.PredictOptions) error {
	var answers bytes.Buffer
	if a.json && request.Out == "" {
		j.Stdout, request.Style.Format = &answers, prediction.JSON
	}
	summary, err := j.Predict(ctx, request)
	if err != nil {
		return err
	}
	result := struct {
		job.Summary
		Out         string          `json:"out,omitempty"`
		Predictions json.RawMessage `json:"predictions,omitempty"`
	}{summary, request.Out, answers.Bytes()}
	return a.print(result, func(io.Writer) {
		if request.Out != "" {
			a.console.Printf("wrote %d predictions to %s", summary.Examples, request.Out)
		}
	})
}
