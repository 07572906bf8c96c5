package job

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// What a run writes in its folder.
const (
	checkpointsName = "checkpoints"
	bestName        = "best.ckpt"
	modelName       = "model.onnx"
	metricsName     = "metrics.jsonl"
	reportName      = "report.html"
	lockName        = ".lock"
)

// runFiles starts with the checkpoints: once they have moved, the old run cannot be continued by mistake.
var runFiles = []string{checkpointsName, bestName, modelName, modelName + ".data", metricsName, reportName}

// folder is run.dir. It may hold the user's own files too.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// lock keeps other processes out. The operating system drops the lock when its holder dies.
func (f folder) lock() (unlock func() error, err error) {
	if err := os.MkdirAll(string(f), 0o777); err != nil {
		return nil, usererr.Errorf("run.dir: %w", err)
	}
	lock := flock.New(f.path(lockName), flock.SetPermissions(0o666))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking run.dir: %w", err)
	case !locked:
		return nil, fmt.Errorf("%s is locked: another trainer is using it. Wait for it, or choose another run.dir", f)
	}
	return lock.Unlock, nil
}

// checkOurs refuses a folder whose model.onnx no run has written, since the export would replace it.
func (f folder) checkOurs() error {
	if exists(f.path(modelName)) && !exists(f.path(checkpointsName)) && !exists(f.path(metricsName)) {
		return usererr.Errorf("%s is not from a run, and training would replace it: choose another run.dir, "+
			"or add --fresh to move it aside", f.path(modelName))
	}
	return nil
}

// moveAside moves an earlier run's files to a new folder, which it names. It returns "" if there
// were none.
func (f folder) moveAside() (string, error) {
	names := slices.DeleteFunc(slices.Clone(runFiles), func(name string) bool { return !exists(f.path(name)) })
	if len(names) == 0 {
		return "", nil
	}
	absolute, err := filepath.Abs(string(f))
	if err != nil {
		return "", err
	}
	aside := unusedName(absolute + ".old")
	if moved, err := f.move(names, aside); moved > 0 {
		return aside, err
	}
	// The folder is a mounted volume, or its parent is not ours to write in.
	aside = unusedName(f.path("old"))
	_, err = f.move(names, aside)
	return aside, err
}

func (f folder) move(names []string, to string) (moved int, err error) {
	if err := os.Mkdir(to, 0o777); err != nil {
		return 0, err
	}
	for i, name := range names {
		if err := os.Rename(f.path(name), filepath.Join(to, name)); err != nil {
			_ = os.Remove(to) // Succeeds only while it is empty.
			return i, err
		}
	}
	return len(names), nil
}

func unusedName(stem string) string {
	for n := 1; ; n++ {
		if name := fmt.Sprintf("%s-%d", stem, n); !exists(name) {
			return name
		}
	}
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// makeRoom creates the folder for a file that the user has named.
func makeRoom(output string) error {
	if info, err := os.Stat(output); err == nil && info.IsDir() {
		return usererr.Errorf("%s is a folder: name a file to write", output)
	}
	return usererr.Mark(os.MkdirAll(filepath.Dir(output), 0o777))
}

// checkNotInput refuses to write over a file that the config reads.
func checkNotInput(output string, cfg *config.Config) error {
	inputs := map[string]config.Path{
		"model.path": cfg.Model.Path, "model.gradient": cfg.Model.Gradient, "model.weights": cfg.Model.Weights,
		"data.train": cfg.Data.Train, "data.validation": cfg.Data.Validation, "the config": config.Path(cfg.File),
	}
	for key, path := range inputs {
		if sameFile(output, string(path)) {
			return usererr.Errorf("writing %s would replace %s", output, key)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}
