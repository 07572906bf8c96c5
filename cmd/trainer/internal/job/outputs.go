package job

import (
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

func (j *Job) inRunDir(name string) string { return filepath.Join(string(j.Config.Run.Dir), name) }

// checkNotInput refuses to write over a file that the config reads.
func (j *Job) checkNotInput(output string) error {
	c := j.Config
	for key, path := range map[string]config.Path{
		"model.path": c.Model.Path, "model.gradient": c.Model.Gradient, "model.weights": c.Model.Weights, "the config": config.Path(c.File),
		"the data": c.Data.Train, "data.validation": c.Data.Validation, "stream.replay_data": c.Stream.ReplayData,
	} {
		if sameFile(output, string(path)) {
			return usererr.Errorf("writing %s would replace %s", output, key)
		}
	}
	return nil
}

// checkNotAnswers refuses to write over a stream's answers.
func (j *Job) checkNotAnswers(output string) error {
	if sameFile(output, string(j.Config.Stream.Predictions)) {
		return usererr.Errorf("writing %s would replace stream.predictions", output)
	}
	return nil
}

// checkNotRunFile refuses to put answers where the run keeps its own files.
func (j *Job) checkNotRunFile(output string) error {
	for _, name := range []string{fit.ModelName, runlog.Name} {
		if sameFile(output, j.inRunDir(name)) {
			return usererr.Errorf("writing %s would replace the run's %s", output, name)
		}
	}
	return nil
}

// sameFile reports whether two paths name one regular file.
func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && first.Mode().IsRegular() && os.SameFile(first, second)
}

// makeRoom creates the folder for a file that the user has named.
func makeRoom(output string) error {
	if info, err := os.Stat(output); err == nil && info.IsDir() {
		return usererr.Errorf("%s is a folder: name a file to write", output)
	}
	return usererr.Mark(os.MkdirAll(filepath.Dir(output), 0o777))
}
