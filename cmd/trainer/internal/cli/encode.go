package cli

import (
	"bufio"
	"encoding/json"
	"errors"
	"math"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func (a *app) encodeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "encode [CONFIG | MODEL] --data FILE",
		Short: "Show what the model is fed for each row of a file",
		Long: `Show what the model is fed: one JSON object for each row, keyed by input name, unscaled and unpadded.
It reads the file as the run does. Without a run, it reads it as a new run on data.train would.`,
		Example:     "  trainer encode --data new.csv | head -1",
		Annotations: map[string]string{takesModel: ""},
	}
	path := command.Flags().String("data", "", "the `FILE` or folder to encode")
	_ = command.MarkFlagRequired("data") // Fails only for an unknown flag.
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		out, all := bufio.NewWriter(a.stdout), []map[string]any{}
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		err := a.job(command.Context(), cfg).Encode(command.Context(), *path, func(row data.Batch) error {
			if a.json {
				all = append(all, inputsAsJSON(row))
				return nil
			}
			return encoder.Encode(inputsAsJSON(row))
		})
		if err == nil && a.json {
			err = encoder.Encode(map[string]any{"examples": len(all), "rows": all})
		}
		return errors.Join(err, out.Flush())
	})
}

// inputsAsJSON returns nil, which prints as null, for a row that is skipped.
func inputsAsJSON(row data.Batch) map[string]any {
	if row == nil {
		return nil
	}
	inputs := map[string]any{}
	for name, value := range row {
		inputs[name] = nested(elements(value), value.Shape())
	}
	return inputs
}

func elements(t *tensor.Tensor) []any {
	texts, _ := tensor.Data[string](t)
	integers, _ := tensor.Data[int64](t)
	elements := make([]any, t.Len())
	for i := range elements {
		switch value := t.At(i); {
		case texts != nil:
			elements[i] = texts[i]
		case integers != nil:
			elements[i] = integers[i]
		case math.IsNaN(value): // JSON has none, so a gap that the model fills is null.
		case t.DType().IsFloat() && t.DType() != tensor.Float64:
			elements[i] = float32(value)
		default:
			elements[i] = value
		}
	}
	return elements
}

func nested(elements []any, shape []int) any {
	if len(shape) == 0 {
		return elements[0]
	}
	items := make([]any, shape[0])
	for i := range items {
		size := len(elements) / shape[0]
		items[i] = nested(elements[i*size:(i+1)*size], shape[1:])
	}
	return items
}
