package job

import (
	"context"
	"errors"
	"io"
	"math"
	"strconv"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/prediction"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// writeLosses writes a record for each row of the file at path, with its loss or NA.
func (j *Job) writeLosses(ctx context.Context, predictor *fit.Predictor, path, out string) error {
	if sameFile(out, path) {
		return usererr.Errorf("writing %s would replace the data", out)
	}
	if err := errors.Join(j.checkNotInput(out), j.checkNotAnswers(out), j.checkNotRunFile(out), makeRoom(out)); err != nil {
		return err
	}
	losses, err := predictor.Losses(ctx, j.source(config.Path(path)))
	if err != nil {
		return err
	}
	return prediction.WriteFile(out, j.note, func(w io.Writer) error {
		records := prediction.NewWriter(w, prediction.Style{Format: prediction.FormatOf(out)})
		for _, loss := range losses {
			var record data.Answer
			if !math.IsNaN(loss) {
				record.Parts = []data.Part{{Output: "loss", Label: strconv.FormatFloat(loss, 'g', -1, 32), Number: true}}
			}
			if err := records.Write("", record); err != nil {
				return err
			}
		}
		return records.Close()
	})
}
